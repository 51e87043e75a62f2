//! The requests that a batch leads to, against an API server that is a cluster and a clock.

use std::sync::Arc;

use decant_engine::action::{Action, ActionKind, Patch};
use decant_engine::batch::{Batch, BatchRun, Lane, NextRequest};
use decant_engine::fresh_check::{FreshCheck, Precondition, Query};
use decant_engine::outcome::{Outcome, Refusal};
use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{self, Intent};
use decant_model::objects::{Pod, Stored, Version};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::workload::Quorum;

type Edit = fn(&mut ClusterState);

fn intent() -> Intent {
    Intent::new(&"us".into(), NOW)
}

fn declare(pod: &mut Pod, intent: &Intent) {
    pod.meta.annotations = Labels::from_iter([(keys::EVICTING, marks::encode(intent))]);
}

/// Three ready pods, of which the first two carry our intent.
fn declared() -> ClusterState {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a", "a", "b"]);
    for name in ["web-0", "web-1"] {
        cluster.edit_pod(name, |pod| declare(pod, &intent()));
    }
    cluster
}

/// An eviction that needs our intent to stand, and one pod to go on serving.
fn eviction(name: &str) -> Action {
    let cluster = declared();
    let pod = cluster.pod(name);
    let check = FreshCheck::default()
        .reading(Query::one(pod.key()))
        .requiring(Precondition::Declared(intent()))
        .requiring(Precondition::Slack {
            quorum: Quorum::Serving(1),
            budget: None,
            leaving_without_intent: Vec::new(),
        });
    Action::evict(pod, &Policy::default(), None).checked_by(check)
}

fn unchecked_patch(name: &str, follows: bool) -> Action {
    Action { follows, ..Action::on_pod(ActionKind::Marked, declared().pod(name), Patch::default()) }
}

fn batch_run(actions: impl IntoIterator<Item = Action>) -> BatchRun {
    let actions = actions.into_iter().map(Arc::new).collect();
    BatchRun::new(Batch { lane: Lane::Workload("web".into()), actions })
}

struct Server {
    /// What every list returns.
    fresh: Result<ClusterState, String>,
    now: Timestamp,
    list_takes: Period,
    write_takes: Period,
    /// The answer to the first write. The others succeed.
    first_answer: Option<Outcome>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            fresh: Ok(declared()),
            now: NOW,
            list_takes: Period::ZERO,
            write_takes: Period::ZERO,
            first_answer: None,
        }
    }
}

impl Server {
    /// Runs a batch to its end, and returns the requests that arrived and the outcomes.
    fn serve(mut self, actions: impl IntoIterator<Item = Action>) -> (Vec<String>, Vec<Outcome>) {
        let mut run = batch_run(actions);
        let mut requests = Vec::new();
        while let Some(request) = run.next(self.now, |_| None) {
            assert!(requests.len() < 20, "the batch does not end: {requests:?}");
            match request {
                NextRequest::List(queries) => {
                    let names: Vec<_> = queries.iter().filter_map(|query| query.name.as_deref()).collect();
                    requests.push(format!("list {}", names.join(" ")));
                    self.now = self.list_takes.after(self.now);
                    run.listed(self.fresh.as_ref().map_err(String::clone), self.now);
                }
                NextRequest::Write { action, .. } => {
                    requests.push(format!("write {}", action.key.name));
                    self.now = self.write_takes.after(self.now);
                    run.answered(self.first_answer.take().unwrap_or(Outcome::Done));
                }
            }
        }
        (requests, run.outcomes().to_vec())
    }
}

#[test]
fn one_read_serves_the_whole_batch_until_it_is_stale() {
    let both = "list web-0 web-1";
    let cases: [(&str, u64, u64, &[&str]); 5] = [
        ("all at once", 0, 0, &[both, "write web-0", "write web-1"]),
        ("just fresh enough", 0, 2000, &[both, "write web-0", "write web-1"]),
        ("a slow write", 0, 2001, &[both, "write web-0", "list web-1", "write web-1"]),
        // Its age counts from the request, and the second try is given longer.
        ("slow lists", 3000, 0, &[both, both, "write web-0", "write web-1"]),
        ("very slow lists", 6000, 0, &[both, both, "write web-0", "write web-1"]),
    ];
    for (situation, list_millis, write_millis, expected) in cases {
        let server = Server {
            list_takes: Period::millis(list_millis),
            write_takes: Period::millis(write_millis),
            ..Server::default()
        };
        let (requests, outcomes) = server.serve([eviction("web-0"), eviction("web-1")]);
        assert_eq!(requests, expected, "{situation}");
        assert_eq!(outcomes, [Outcome::Done, Outcome::Done], "{situation}");
    }
}

#[test]
fn a_follower_is_skipped_unless_the_write_before_it_is_known_to_be_made() {
    let skipped = Outcome::from(Refusal::Skipped);
    for (answer, are_skipped) in [
        (Outcome::Done, false),
        (Refusal::Conflict.into(), true),
        (Refusal::Denied("forbidden".to_owned()).into(), true),
        (Outcome::Unknown("timed out".to_owned()), true),
    ] {
        let (requests, outcomes) =
            Server { first_answer: Some(answer.clone()), ..Server::default() }.serve([
                unchecked_patch("web-0", false),
                unchecked_patch("web-1", true),
                unchecked_patch("web-1", true),
                unchecked_patch("web-2", false),
            ]);
        if are_skipped {
            assert_eq!(requests, ["write web-0", "write web-2"], "{answer:?}");
            assert_eq!(outcomes, [answer, skipped.clone(), skipped.clone(), Outcome::Done]);
        } else {
            assert_eq!(requests, ["write web-0", "write web-1", "write web-1", "write web-2"]);
            assert_eq!(outcomes, vec![Outcome::Done; 4]);
        }
    }
}

#[test]
fn nothing_is_sent_that_a_fresh_read_contradicts() {
    let intent_is_gone = Refusal::Contradicted("Decant's intent to evict it is gone");
    let no_slack = Refusal::Contradicted("too few of its siblings serve");
    let cases: [(&str, Edit, Refusal); 7] = [
        (
            "our intent was removed",
            |it| it.edit_pod("web-0", |pod| pod.meta.annotations = Labels::default()),
            intent_is_gone.clone(),
        ),
        (
            "another's intent took its place",
            |it| it.edit_pod("web-0", |pod| declare(pod, &Intent::new(&"them".into(), NOW))),
            intent_is_gone,
        ),
        (
            "the last sibling is unready",
            |it| it.edit_pod("web-2", |pod| pod.ready_since = None),
            no_slack.clone(),
        ),
        (
            "another process is evicting the last sibling",
            |it| it.edit_pod("web-2", |pod| declare(pod, &Intent::new(&"them".into(), NOW))),
            no_slack,
        ),
        ("the pod is gone", |it| _ = it.remove(&it.pod("web-0").key()), Refusal::Conflict),
        (
            "it is terminating",
            |it| it.edit_pod("web-0", |pod| pod.meta.deleted = Some(NOW)),
            Refusal::Conflict,
        ),
        (
            "another has its name",
            |it| it.edit_pod("web-0", |pod| pod.meta.uid = "x".into()),
            Refusal::Conflict,
        ),
    ];
    for (situation, edit, refusal) in cases {
        let mut fresh = declared();
        edit(&mut fresh);
        let (requests, outcomes) =
            Server { fresh: Ok(fresh), ..Server::default() }.serve([eviction("web-0")]);
        assert_eq!(requests, ["list web-0"], "{situation}");
        assert_eq!(outcomes, [refusal.into()], "{situation}");
    }
}

#[test]
fn a_failed_read_is_not_repeated_and_holds_back_only_the_checked_writes() {
    let server =
        Server { fresh: Err("timed out".to_owned()), list_takes: Period::seconds(3), ..Server::default() };
    let (requests, outcomes) =
        server.serve([eviction("web-0"), eviction("web-1"), unchecked_patch("web-2", false)]);
    let behind = Outcome::from(Refusal::ViewBehind("timed out".to_owned()));
    assert_eq!(requests, ["list web-0 web-1", "write web-2"]);
    assert_eq!(outcomes, [behind.clone(), behind, Outcome::Done]);
}

#[test]
fn nothing_is_sent_in_the_last_five_seconds_of_an_intent() {
    let run_out = Outcome::from(Refusal::Contradicted("Decant's intent to evict it has expired"));
    let cases: [(&str, u64, u64, &[&str], Outcome); 4] = [
        ("time is left", 14, 0, &["list web-0", "write web-0"], Outcome::Done),
        ("too close to its end", 15, 0, &[], run_out.clone()),
        ("expired", 21, 0, &[], run_out.clone()),
        ("the read took the time that was left", 14, 1, &["list web-0"], run_out),
    ];
    for (situation, age, list_seconds, expected, outcome) in cases {
        let server = Server {
            now: Period::seconds(age).after(NOW),
            list_takes: Period::seconds(list_seconds),
            ..Server::default()
        };
        let (requests, outcomes) = server.serve([eviction("web-0")]);
        assert_eq!(requests, expected, "{situation}");
        assert_eq!(outcomes, [outcome], "{situation}");
    }
}

#[test]
fn a_write_that_was_decided_on_a_lagging_view_is_not_sent() {
    let mut run = batch_run([unchecked_patch("web-0", false), unchecked_patch("web-1", false)]);
    let request = run.next(NOW, |action| (action.key.name == "web-0").then(|| "pods lag".to_owned()));
    assert!(matches!(request, Some(NextRequest::Write { action, .. }) if action.key.name == "web-1"));
    assert_eq!(run.outcomes(), [Refusal::ViewBehind("pods lag".to_owned()).into()]);
}

#[test]
fn only_an_eviction_without_a_budget_is_fenced_by_the_fresh_version() {
    let mut fresh = declared();
    let budget = fresh.budget("web", "min 1");
    fresh.edit_pod("web-0", |pod| pod.meta.version = Version("fresh".into()));
    for (budget, expected) in [(None, Some("fresh")), (Some(&budget), None)] {
        let write = Action::evict(fresh.pod("web-0"), &Policy::default(), budget).write;
        let mut run = batch_run([Action { write, ..eviction("web-0") }]);
        assert!(matches!(run.next(NOW, |_| None), Some(NextRequest::List(_))));
        run.listed(Ok(&fresh), NOW);
        let Some(NextRequest::Write { version, .. }) = run.next(NOW, |_| None) else {
            panic!("no write: {:?}", run.outcomes())
        };
        assert_eq!(version.as_deref(), expected);
    }
}
