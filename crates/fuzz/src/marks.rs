//! Puts annotations on the objects of a small cluster, and plans it.

use decant_model::keys;
use serde_json::{Value, json};

use crate::dumps;

const CLUSTER: &str = include_str!("../../cli/tests/data/snapshot-v1alpha1.json");

/// Each line is `KIND/NAME KEY VALUE`.
pub fn read_and_use(lines: &str) {
    let mut snapshot: Value = serde_json::from_str(CLUSTER).expect("the snapshot is JSON");
    snapshot["takenAt"] = Value::Null;
    let objects = snapshot["items"].as_array_mut().expect("the snapshot is a list");

    for line in lines.lines() {
        let words: Vec<_> = line.splitn(3, ' ').collect();
        let [reference, key, value] = words[..] else { continue };
        let Some((kind, name)) = reference.split_once('/') else { continue };
        let named = objects.iter_mut().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        if let Some(object) = named {
            annotate(&mut object["metadata"], key, value);
        }
    }
    dumps::read_and_use(snapshot.to_string().as_bytes());
}

fn annotate(metadata: &mut Value, key: &str, value: &str) {
    metadata["annotations"][key] = json!(value);

    // The write that marks a handover also takes the pod from its ReplicaSet.
    if key == keys::MOVE && !value.contains("returned") {
        metadata["ownerReferences"] = json!([]);
        metadata["labels"] = json!({"app": "web"});
    }
}
