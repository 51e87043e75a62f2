use serde_json::{Value, json};

use super::admission::{choose_nodes, free_slots};
use super::*;
use crate::model::{DrainSpec, Node, NodeStatus};
use crate::testing::*;

fn spec(json: Value) -> DrainSpec {
    serde_json::from_value(json).unwrap()
}

#[test]
fn no_spec_ever_means_all_nodes() {
    for json in [
        json!({}),
        json!({"nodeSelector": {}}),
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
            &Survey::new(&cluster, NOW),
            &DrainSpec { max_parallel: Some(2), ..spec(extra) },
            &nodes,
        );
        assert_eq!(slots.map_err(|hold| hold.reason), expected, "{phases:?}");
    }
}
