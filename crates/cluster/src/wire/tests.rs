use decant_model::objects::{Kind, Node, Object, Pod, Stored, Trouble};
use decant_model::quantity::Quantity;
use decant_model::time::Timestamp;
use serde_json::{Value, json};

use super::codec::Codec;

fn decode(kind: Kind, object: &Value) -> Object {
    (Codec::of(kind).object)(kind, &object.to_string()).unwrap()
}

fn pod(object: Value) -> Pod {
    Pod::within(&decode(Kind::Pod, &object)).unwrap().clone()
}

#[test]
fn a_pod_needs_the_most_that_it_ever_uses_at_once() {
    let asks = |cpu: i32| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}});
    for (spec, cpus) in [
        (json!({"containers": [asks(1), asks(2)]}), 3),
        (json!({"containers": [asks(1)], "initContainers": [asks(4), asks(2)]}), 4),
        (json!({"containers": [asks(1)], "initContainers": [sidecar, asks(4)]}), 5),
        (json!({"containers": [asks(1)], "initContainers": [asks(4), sidecar]}), 4),
        (json!({"containers": [asks(4)], "initContainers": [sidecar], "overhead": {"cpu": "1000m"}}), 6),
        (json!({"containers": [asks(1)], "resources": {"requests": {"cpu": 8}}, "overhead": {"cpu": 1}}), 9),
    ] {
        assert_eq!(pod(json!({"spec": spec})).needs.requests.get("cpu"), Quantity(cpus * 1000), "{spec}");
    }
}

#[test]
fn nulls_unknown_values_and_far_times_decode() {
    let metadata = json!({"labels": null, "creationTimestamp": null, "deletionTimestamp": "292277026596-12-04T15:30:07Z"});
    let term = json!({"matchExpressions": [{"key": "a", "operator": "Resembles"}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let pod =
        pod(json!({"metadata": metadata, "spec": {"affinity": affinity, "volumes": null}, "status": null}));
    assert_eq!(pod.meta.deleted, Some(Timestamp::MAX));
    assert!(pod.needs.node_affinity.is_some());
}

#[test]
fn a_crash_loop_is_failing_even_between_crashes() {
    let container = json!({"state": {"running": {}}, "lastState": {"terminated": {"reason": "OOMKilled"}}});
    assert_eq!(
        pod(json!({"status": {"containerStatuses": [container]}})).trouble.map(|it| *it),
        Some(Trouble::Failing("OOMKilled".into()))
    );
}

#[test]
fn a_nodes_heartbeat_changes_nothing() {
    let node = |time: &str| {
        let managers = json!([{"manager": "kubelet", "time": time, "fieldsV1": {"f:status": {}}}]);
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": time});
        let metadata = json!({"name": "a", "resourceVersion": time, "managedFields": managers});
        decode(Kind::Node, &json!({"metadata": metadata, "status": {"conditions": [ready]}}))
    };
    assert_eq!(node("2026-01-01T00:00:00Z"), node("2026-01-01T00:05:00Z"));
}

#[test]
fn a_node_is_joining_only_until_it_has_first_been_ready() {
    let (registered, later) = ("2026-01-01T00:00:00Z", "2026-01-01T00:05:00Z");
    let ready = |status, time| json!([{"type": "Ready", "status": status, "lastTransitionTime": time}]);
    for (conditions, is_joining) in [
        (json!([]), true),
        (ready("False", registered), true),
        (ready("True", registered), false),
        (ready("False", later), false),
        (ready("Unknown", registered), false),
    ] {
        let metadata = json!({"name": "a", "creationTimestamp": registered});
        let node = decode(Kind::Node, &json!({"metadata": metadata, "status": {"conditions": conditions}}));
        assert_eq!(Node::within(&node).unwrap().is_joining, is_joining, "{conditions}");
    }
}

#[test]
fn the_slim_form_decodes_to_the_same_and_holds_no_secrets() {
    let container = json!({
        "name": "main", "command": ["secret"], "env": [{"name": "KEY", "value": "secret"}], "ports": [{"hostPort": 80}],
        "lifecycle": {"preStop": {"exec": {"command": ["secret"]}}}, "resources": {"limits": {"memory": "1Gi"}},
    });
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "secret", "decant.dev/move": "{}"});
    let ended = json!({"lastState": {"terminated": {"reason": "Error", "message": "secret"}}});
    let full = json!({
        "metadata": {"name": "web", "labels": {"blank": ""}, "annotations": annotations},
        "spec": {"containers": [container], "volumes": [{"emptyDir": {}}, {"secret": {"secretName": "secret"}}]},
        "status": {"phase": "Running", "containerStatuses": [ended], "conditions": [{"type": "Custom", "message": "secret"}]},
    });
    let slim = (Codec::of(Kind::Pod).slim)(Kind::Pod, &full.to_string()).unwrap();
    assert_eq!(decode(Kind::Pod, &slim), decode(Kind::Pod, &full));
    assert!(!slim.to_string().contains("secret"), "{slim}");
}
