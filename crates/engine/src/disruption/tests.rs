use decant_fixtures::*;
use decant_model::objects::{Budget, BudgetCondition, Phase, Version};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use serde_json::{Value, json};

use super::Disruption;
use super::controller::RIVAL_SILENCE;
use crate::action::Write;
use crate::outcome::Outcome;
use crate::testing::{actions, answer, engine, first_step, step_at};
use crate::{Engine, Output};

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

fn written(output: &Output) -> Option<&Value> {
    let Write::Status(patch) = &actions(output).next()?.write else { panic!("{output:?}") };
    Some(&patch["status"])
}

#[test]
fn a_granted_eviction_counts_for_two_minutes() {
    for (age, allowed, is_dropped) in [(119, 0, false), (120, 1, true)] {
        let (mut cluster, mut budget) = settled();
        budget.disrupted.insert("web-0".into(), ago(age));
        cluster.put(budget.clone());
        let output = first_step(Disruption::default(), &cluster, &[budget.into()]);
        let status = written(&output).unwrap();
        assert_eq!(status["disruptionsAllowed"], allowed);
        assert_eq!(status["disruptedPods"] == json!({"web-0": null}), is_dropped);
        assert_eq!(output.batches[0].actions[0].events.len(), usize::from(is_dropped));
        assert_eq!(output.wake_at, (!is_dropped).then(|| Period::seconds(1).after(NOW)));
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
        let output = first_step(Disruption::default(), &cluster, &[cluster.pod("web-0").clone().into()]);
        assert_eq!(written(&output).is_some(), is_cleared, "{age} {phase:?}");
    }
}

/// Stores a rival's write of this allowance, made so many seconds ago, and accepts whatever we write in return.
fn after_rival_write(
    engine: &mut Engine<Disruption>,
    cluster: &mut ClusterState,
    allowed: i32,
    age: u64,
) -> Output {
    let mut budget = cluster.get::<Budget>("shop", "web").unwrap().clone();
    budget.stored.disruptions_allowed = allowed;
    budget.other_writer = Some(("rival".into(), ago(age)));
    // Only a new version shows the engine that its own last write is past.
    budget.meta.version = Version(format!("written {age} s ago").into());
    cluster.put(budget.clone());
    let output = step_at(engine, cluster, 0, &[budget.into()]);
    answer(engine, &output, 0, Outcome::Done);
    output
}

#[test]
fn a_stray_write_is_corrected_and_a_persistent_writer_is_left_to_it_until_it_stops() {
    let (mut cluster, mut budget) = settled();
    let mut engine = engine(Disruption::default());
    budget.other_writer = Some(("predecessor".into(), ago(100)));
    cluster.put(budget.clone());
    let first = step_at(&mut engine, &cluster, 0, &[budget.into()]);
    assert!(first.batches.is_empty() && first.events.is_empty(), "{first:?}");

    for (age, is_corrected, events) in [(4, true, 1), (3, true, 0), (2, false, 1)] {
        let output = after_rival_write(&mut engine, &mut cluster, 0, age);
        assert_eq!((written(&output).is_some(), output.events.len()), (is_corrected, events), "{age}");
    }

    // Too high an allowance is lowered even while we give way.
    let too_high = after_rival_write(&mut engine, &mut cluster, 3, 1);
    assert_eq!(written(&too_high).unwrap()["disruptionsAllowed"], 1);
    assert_eq!(written(&after_rival_write(&mut engine, &mut cluster, 0, 0)), None);

    let silence = RIVAL_SILENCE.0.as_secs();
    assert_eq!(written(&step_at(&mut engine, &cluster, silence - 1, &[])), None);
    assert_eq!(written(&step_at(&mut engine, &cluster, silence, &[])).unwrap()["disruptionsAllowed"], 1);
}
