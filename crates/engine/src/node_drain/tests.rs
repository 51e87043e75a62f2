use decant_fixtures::*;
use decant_model::keys;
use decant_model::objects::{DrainSpec, DrainStatus, Meta, Node, NodeDrain, NodePhase, NodeStatus, Taint};
use decant_model::policy::Downtime;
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
        let mut drain = node_drain("a", Queued);
        drain.status.nodes = nodes;
        let slots = free_slots(
            &ClusterView::new(&cluster, NOW),
            &drain,
            &DrainSpec { max_parallel: Some(decant_model::parallel::Parallel::Nodes(2)), ..spec(extra) },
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
        status: DrainStatus {
            started_at: Some(String::new()),
            downtime: Some(Downtime::Never),
            nodes,
            ..DrainStatus::default()
        },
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
    assert_eq!(conditions::wanted(&cluster, &[].into()).len(), 1);
    drain.status.nodes[0].reopened = true;
    cluster.put(drain);
    assert!(conditions::wanted(&cluster, &[].into()).is_empty());
}

#[test]
fn demand_that_lands_on_a_released_node_just_before_its_cordon_is_not_moved() {
    for is_release in [false, true] {
        let (mut cluster, mut drain) = (cluster(&["b"]), node_drain("a", NodePhase::Draining));
        let mut cordoned = Node { cordoned: true, ..node("a") };
        cordoned.meta.annotations = [(keys::SCALE_DOWN_DISABLED, "true")].into_iter().collect();
        cluster.put(cordoned);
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

fn queued_node() -> Node {
    Node { taints: vec![Taint::queued()], ..node("a") }
}

#[test]
fn a_deleted_node_drain_stays_until_a_fresh_read_shows_its_node_clear() {
    let mut cluster = cluster(&["a"]);
    cluster.put(deleted(node_drain("a", NodePhase::Queued)));
    let mut engine = engine(drains());
    let outcomes = [Refusal::Contradicted("it has marks").into(), Outcome::Done];
    for (seconds, outcome) in (0..).zip(outcomes) {
        let output = step_at(&mut engine, &cluster, seconds, &[]);
        assert_eq!(kinds(&output), [ActionKind::ConfirmedMarks]);
        answer(&mut engine, &output, seconds, outcome);
    }
    assert_eq!(kinds(&step_at(&mut engine, &cluster, 2, &[])), [ActionKind::Marked]);
}

#[test]
fn the_fresh_read_objects_to_a_taint_or_a_cordon_that_the_watch_has_not_shown() {
    let mut cluster = cluster(&["a"]);
    cluster.put(deleted(node_drain("a", NodePhase::Draining)));
    let output = first_step(drains(), &cluster, &[]);
    let check = actions(&output).find_map(|action| action.check.as_ref()).unwrap();
    let mut cordoned = Node { cordoned: true, ..node("a") };
    cordoned.meta.annotations = [(keys::CORDONED, NOW.to_string())].into_iter().collect();
    for (fresh, objects) in [(node("a"), false), (queued_node(), true), (cordoned, true)] {
        let objection = check.objection(&ClusterView::new(&cluster, NOW), &fresh.into()).is_some();
        assert_eq!(objection, objects);
    }
}

#[test]
fn a_node_is_not_read_again_when_another_has_taken_too_long() {
    let (mut cluster, mut drain) = (cluster(&["a", "b"]), deleted(node_drain("a", NodePhase::Queued)));
    drain.status.nodes.push(NodeStatus { name: "b".into(), ..NodeStatus::default() });
    cluster.put(drain);
    let mut engine = engine(drains());
    let mut first = step_at(&mut engine, &cluster, 0, &[]);
    first.batches.retain(|batch| batch.actions[0].node == "a");
    answer(&mut engine, &first, 0, Outcome::Done);
    for seconds in [1, 30, 31] {
        assert_eq!(kinds(&step_at(&mut engine, &cluster, seconds, &[])), []);
    }
}

#[test]
fn a_taint_is_left_only_to_a_node_drain_that_wants_it_or_will_lift_it() {
    use NodePhase::*;
    let other = |phase| NodeDrain { meta: meta("other", ""), ..node_drain("a", phase) };
    for (other, is_lifted) in [
        (other(Queued), false),
        (other(Draining), false),
        (other(Drained), true),
        (NodeDrain { spec: Err("invalid".into()), ..other(Queued) }, true),
        (NodeDrain { spec: Err("invalid".into()), ..other(Stopped) }, true),
        (NodeDrain { finalizers: Vec::new(), ..deleted(other(Queued)) }, true),
    ] {
        let mut cluster = cluster(&["b"]);
        cluster.put(queued_node());
        cluster.put(deleted(node_drain("a", Queued)));
        cluster.put(other.clone());
        let writes = kinds(&first_step(drains(), &cluster, &[]));
        assert_eq!(writes.contains(&ActionKind::Unmarked), is_lifted, "{other:?}");
    }
}

#[test]
fn a_stopped_node_drain_lifts_its_taints_but_not_those_that_another_wants() {
    for is_wanted in [false, true] {
        let mut cluster = cluster(&["b"]);
        cluster.put(queued_node());
        cluster.put(node_drain("a", NodePhase::Stopped));
        if is_wanted {
            cluster.put(NodeDrain { meta: meta("other", ""), ..node_drain("a", NodePhase::Queued) });
        }
        let writes = kinds(&first_step(drains(), &cluster, &[]));
        assert_eq!(writes.contains(&ActionKind::Unmarked), !is_wanted);
    }
}
