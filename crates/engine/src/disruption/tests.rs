use super::RIVAL_SILENCE; // keep
use crate::controller::Controller as _;
use decant_fixtures::*;
use decant_model::objects::{Budget, BudgetCondition, Phase};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use serde_json::{Value, json};

use super::Disruption;
use crate::action::{Outcome, Write};
use crate::moves::Pass;

fn ago(seconds: u64) -> Timestamp {
    NOW - Period::seconds(seconds).0
}

/// Three pods under `maxUnavailable: 1`, with a stored status that is right.
fn settled() -> (ClusterState, Budget) {
    let mut cluster = cluster(&["a"]);
    cluster.deployment("web", &["a", "a", "a"]);
    let condition = Some(BudgetCondition { holds: true, ..BudgetCondition::default() });
    let budget = Budget { condition, ..cluster.budget("web", "max 1") };
    cluster.put(budget.clone());
    (cluster, budget)
}

fn written(pass: &Pass) -> Option<&Value> {
    let Write::Status(patch) = &pass.batches.first()?.actions[0].write else { panic!("{pass:?}") };
    Some(&patch["status"])
}

#[test]
fn a_granted_eviction_counts_for_two_minutes() {
    for (age, allowed, is_dropped) in [(119, 0, false), (120, 1, true)] {
        let (mut cluster, mut budget) = settled();
        budget.disrupted.insert("web-0".into(), ago(age));
        cluster.put(budget.clone());
        let pass = Disruption::default().look(&ClusterView::new(&cluster, NOW), &[budget.into()]);
        let status = written(&pass).unwrap();
        assert_eq!(status["disruptionsAllowed"], allowed);
        assert_eq!(status["disruptedPods"] == json!({"web-0": null}), is_dropped);
        assert_eq!(pass.batches[0].actions[0].events.len(), usize::from(is_dropped));
        assert_eq!(pass.wake_at, (!is_dropped).then(|| Period::seconds(1).after(NOW)));
    }
}

#[test]
fn only_an_old_condition_on_a_pod_that_stays_is_cleared() {
    for (age, phase, is_cleared) in
        [(120, Phase::Running, true), (119, Phase::Running, false), (120, Phase::Finished, false)]
    {
        let mut cluster = cluster(&["a"]);
        cluster.deployment("web", &["a"]);
        cluster.edit_pod("web-0", |pod| (pod.targeted_since, pod.phase) = (Some(ago(age)), phase));
        let pass = Disruption::default()
            .look(&ClusterView::new(&cluster, NOW), &[cluster.pod("web-0").clone().into()]);
        assert_eq!(written(&pass).is_some(), is_cleared, "{age} {phase:?}");
    }
}

#[test]
fn a_stray_write_is_corrected_and_a_persistent_writer_is_left_to_it_until_it_stops() {
    let (mut cluster, mut budget) = settled();
    let mut disruption = Disruption::default();
    budget.other_writer = Some(("predecessor".into(), ago(100)));
    cluster.put(budget.clone());
    let first = disruption.look(&ClusterView::new(&cluster, NOW), &[budget.clone().into()]);
    assert!(first.batches.is_empty() && first.events.is_empty());

    budget.stored.disruptions_allowed = 0;
    for (age, is_corrected, events) in [(3, true, 1), (2, true, 0), (1, false, 1)] {
        budget.other_writer = Some(("rival".into(), ago(age)));
        cluster.put(budget.clone());
        let pass = disruption.look(&ClusterView::new(&cluster, NOW), &[budget.clone().into()]);
        assert_eq!((written(&pass).is_some(), pass.events.len()), (is_corrected, events));
        pass.batches.iter().for_each(|batch| _ = disruption.queue.record(batch, &[Outcome::Done], NOW));
    }
    assert!(written(&disruption.look(&ClusterView::new(&cluster, RIVAL_SILENCE.after(NOW)), &[])).is_some());
    let answer =
        crate::moves::Batch { lane: "poddisruptionbudgets.policy/shop/web".into(), actions: Vec::new() };
    assert!(disruption.queue.record(&answer, &[Outcome::Done], NOW));

    (budget.stored.disruptions_allowed, budget.other_writer) = (3, Some(("rival".into(), NOW)));
    cluster.put(budget.clone());
    assert_eq!(
        written(&disruption.look(&ClusterView::new(&cluster, NOW), &[budget.into()])).unwrap()["disruptionsAllowed"],
        1
    );
}
