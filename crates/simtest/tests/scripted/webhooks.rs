//! Admission that never lets a move finish. The drain must still end, and must not flood the API server.

use decant_engine::action::{Action, ActionKind};
use decant_engine::drain::Ended;
use decant_engine::outcome::{Outcome, Refusal};
use decant_model::time::Period;
use decant_rules::finding::Code;
use decant_simtest::apps::{App, Shape};
use decant_simtest::occurrence::Occurrence;
use decant_simtest::scenario::{Scenario, Webhook};

use crate::support::*;

fn deny(action: &Action, kinds: &[ActionKind]) -> Option<Outcome> {
    kinds.contains(&action.kind).then(|| Refusal::Denied("no".to_owned()).into())
}

fn draining_a(app: App, webhook: Webhook) -> Scenario {
    Scenario { script: vec![drain(0, "a")], webhook: Some(webhook), ..Scenario::calm(0, vec![app]) }
}

#[track_caller]
fn assert_blocked_by(scenario: &Scenario, code: Code, most_writes: usize) {
    for report in play(scenario, None) {
        let trace = report.trace.join("\n");
        assert_eq!((&report.broken, &report.drains[..]), (&None, &[Ended::Blocked][..]), "{trace}");
        assert!(report.occurrences.contains(&Occurrence::Blocker(code)), "{trace}");
        assert!(trace.matches(": wrote ").count() <= most_writes, "{trace}");
    }
}

#[test]
fn an_intent_that_cannot_be_removed_is_reported() {
    let webhook = |action: &Action| deny(action, &[ActionKind::Evicted, ActionKind::Undeclared]);
    assert_blocked_by(&draining_a(database(&["a", "b"]), webhook), Code::WriteFailed, 60);
}

#[test]
fn an_eviction_that_is_accepted_and_deletes_nothing_is_made_once() {
    let webhook = |action: &Action| (action.kind == ActionKind::Evicted).then_some(Outcome::Done);
    let mut scenario = draining_a(database(&["a", "b"]), webhook);
    scenario.options.policy.ready_timeout = Period::seconds(600);
    // The cordon, the record of its workloads, the intent, the eviction, the intent's removal, the node's release
    // to autoscalers, and the restore.
    assert_blocked_by(&scenario, Code::PodStuckTerminating, 7);
}

#[test]
fn a_handover_whose_eviction_is_always_refused_is_held_and_asked_for_at_a_steady_pace() {
    let web = App::new("web", Shape::RollingDeployment, &["a"]);
    assert_blocked_by(&draining_a(web, |action| deny(action, &[ActionKind::Evicted])), Code::PodHeld, 60);
}
