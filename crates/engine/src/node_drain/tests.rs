use decant_fixtures::*;
use decant_model::keys;
use decant_model::objects::{DrainSpec, DrainStatus, Meta, Node, NodeDrain, NodePhase, NodeStatus, Taint};
use decant_model::state::ClusterState;
use decant_rules::view::ClusterView;
use serde_json::{Value, json};

use super::admission::{choose_nodes, free_slots};
use super::{NodeDrains, conditions};
use crate::action::{ActionKind, Write};
use crate::drain::DrainOptions;
use crate::outcome::{Outcome, Refusal};
use crate::testing::{actions, answer, engine, first_step, kinds, step_at};

fn spec(json: Value) -> DrainSpec {
    serde_json::from_value(json).unwrap()
}

#[test]
fn no_spec_ever_means_all_nodes() {
    for json in [
        json!({}),
        json!({"nodeSelector": {}}),
        json!({"nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "NotIn"}]}}),
        json!({"nodeNames": ["a"], "nodeSelector": {}}),
        json!({"nodeNames": ["x"]}),
    ] {
        assert!(choose_nodes(&cluster(&["a"]), &spec(json)).unwrap_err().needs_a_person);
    }
}

#[test]
fn slots_are_taken_by_its_active_nodes_and_by_others_that_are_unavailable() {
    use NodePhase::*;
    let closed = json!([{"cron": "0 0 1 1 *", "duration": "1h"}]);
    for (phases, others_down, extra, expected) in [
        ([Queued, Queued], 0, json!({}), Ok(2)),
        ([Drained, Queued], 0, json!({}), Ok(2)),
        ([Blocked, Queued], 0, json!({}), Ok(1)),
        ([Blocked, Detaching], 0, json!({}), Ok(0)),
        ([Queued, Queued], 1, json!({}), Ok(1)),
        ([Draining, Queued], 1, json!({}), Err("NodesUnavailable")),
        ([Queued, Queued], 0, json!({"suspend": true}), Err("Suspended")),
        ([Queued, Queued], 0, json!({"by": "zone"}), Ok(2)),
        ([Queued, Queued], 0, json!({"by": "zoen"}), Err("InvalidSpec")),
        ([Queued, Queued], 1, json!({"deadline": "1m", "windows": closed}), Ok(2)),
        ([Queued, Queued], 0, json!({"deadline": "1m", "returnWhen": "Rebooted"}), Err("InvalidSpec")),
        ([Queued, Queued], 0, json!({"windows": closed}), Err("OutsideWindow")),
    ] {
        let mut cluster = cluster(&["staying"]);
        ["a", "b"].iter().for_each(|name| cluster.put(Node { cordoned: true, ..node(name) }));
        (0..others_down).for_each(|_| cluster.put(Node { ready: false, ..node("other") }));
        let nodes: Vec<_> = ["a", "b"]
            .iter()
            .zip(phases)
            .map(|(name, phase)| NodeStatus { name: (*name).into(), phase, ..NodeStatus::default() })
            .collect();
        let slots = free_slots(
            &ClusterView::new(&cluster, NOW),
            &DrainSpec { max_parallel: Some(2), ..spec(extra) },
            &nodes,
        );
        assert_eq!(slots.map_err(|hold| hold.reason), expected, "{phases:?}");
    }
}

fn node_drain(name: &str, phase: NodePhase) -> NodeDrain {
    let nodes = vec![NodeStatus { name: name.into(), phase, ..NodeStatus::default() }];
    NodeDrain {
        meta: Meta { name: name.into(), uid: name.into(), ..Meta::default() },
        generation: 0,
        finalizers: vec![keys::RESTORE.into()],
        spec: Ok(DrainSpec::default()),
        status: DrainStatus { started_at: Some(String::new()), nodes, ..DrainStatus::default() },
    }
}

fn drains() -> NodeDrains {
    NodeDrains::new(DrainOptions { parallel: 1, max_extra_pods: 1, ..DrainOptions::default() })
}

fn status_writes(cluster: &ClusterState) -> String {
    let output = first_step(drains(), cluster, &[]);
    let nodes = actions(&output).filter_map(|action| match &action.write {
        Write::Status(patch) => Some(patch["status"]["nodes"].to_string()),
        _ => None,
    });
    nodes.collect()
}

#[test]
fn two_node_drains_do_not_start_a_node_each_beyond_the_limit() {
    let mut cluster = cluster(&["a", "b"]);
    ["a", "b"].iter().for_each(|name| cluster.put(node_drain(name, NodePhase::Queued)));
    assert_eq!(status_writes(&cluster).matches("Draining").count(), 1);
    cluster.put(node_drain("a", NodePhase::Draining));
    assert_eq!(status_writes(&cluster).matches("Draining").count(), 1);
}

#[test]
fn a_drained_node_that_was_reopened_is_not_called_drained_at_its_next_cordon() {
    let (mut cluster, mut drain) = (cluster(&["a"]), node_drain("a", NodePhase::Drained));
    cluster.put(drain.clone());
    assert!(status_writes(&cluster).contains(r#""reopened":true"#));
    cluster.put(Node { cordoned: true, ..node("a") });
    assert_eq!(conditions::wanted(&cluster).len(), 1);
    drain.status.nodes[0].reopened = true;
    cluster.put(drain);
    assert!(conditions::wanted(&cluster).is_empty());
}

#[test]
fn demand_that_lands_on_a_released_node_just_before_its_cordon_is_not_moved() {
    for is_release in [false, true] {
        let (mut cluster, mut drain) = (cluster(&["b"]), node_drain("a", NodePhase::Draining));
        cluster.put(Node { cordoned: true, ..node("a") });
        cluster.deployment("web", &["a"]);
        drain.meta.labels = is_release.then_some((keys::IDLE, "true")).into_iter().collect();
        cluster.put(drain);
        let mut engine = engine(drains());
        let writes: Vec<_> = (0..3).flat_map(|_| kinds(&step_at(&mut engine, &cluster, 0, &[]))).collect();
        assert_eq!(writes.contains(&ActionKind::HandedOver), !is_release, "{writes:?}");
    }
}

fn deleted(mut drain: NodeDrain) -> NodeDrain {
    drain.meta.deleted = Some(NOW);
    drain
}

#[test]
fn a_deleted_node_drain_stays_until_a_fresh_read_shows_its_node_clear() {
    let mut cluster = cluster(&["a"]);
    cluster.put(deleted(node_drain("a", NodePhase::Queued)));
    let mut engine = engine(drains());
    let outcomes = [Refusal::Contradicted("it has marks").into(), Outcome::Done];
    for (seconds, outcome) in (0..).zip(outcomes) {
        let output = step_at(&mut engine, &cluster, seconds, &[]);
        assert_eq!(kinds(&output), [ActionKind::Confirmed]);
        answer(&mut engine, &output, seconds, outcome);
    }
    assert_eq!(kinds(&step_at(&mut engine, &cluster, 2, &[])), [ActionKind::Marked]);
}

#[test]
fn a_deleted_node_drain_leaves_the_taint_of_a_node_that_another_has_queued() {
    for (phase, is_shared, is_lifted) in [
        (NodePhase::Queued, false, true),
        (NodePhase::Queued, true, false),
        (NodePhase::Drained, false, true),
        (NodePhase::Drained, true, false),
    ] {
        let mut cluster = cluster(&["b"]);
        cluster.put(Node { taints: vec![Taint::queued()], ..node("a") });
        cluster.put(deleted(node_drain("a", phase)));
        if is_shared {
            let suspended = Ok(spec(json!({"suspend": true})));
            cluster.put(NodeDrain {
                meta: meta("other", ""),
                spec: suspended,
                ..node_drain("a", NodePhase::Queued)
            });
        }
        let output = first_step(drains(), &cluster, &[]);
        let lifts = actions(&output).any(|action| format!("{:?}", action.write).contains("taints"));
        assert_eq!(lifts, is_lifted, "{phase:?}, shared: {is_shared}");
    }
}
