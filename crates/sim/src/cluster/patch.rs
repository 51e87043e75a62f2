//! Applies a merge patch to the fields that the model keeps.

use std::sync::Arc;

use decant_engine::outcome::Refusal;
use decant_model::labels::Labels;
use decant_model::objects::{Kind, Object, Pod};
use decant_model::{Name, keys};
use serde::Deserialize;
use serde_json::Value;

pub(super) fn apply(object: &mut Object, patch: &Value) -> Result<(), Refusal> {
    let metadata = &patch["metadata"];
    let spec = &patch["spec"];
    let meta = object.meta_mut();
    if metadata["resourceVersion"].as_str().is_some_and(|version| meta.version.0 != version) {
        return Err(Refusal::Conflict);
    }
    merge(&mut meta.labels, &metadata["labels"]);
    merge(&mut meta.annotations, &metadata["annotations"]);
    for reference in metadata["ownerReferences"].as_array().into_iter().flatten() {
        let is_removal = reference.get("$patch").is_some();
        meta.controller = if is_removal { None } else { Some(Arc::new(decode(reference)?)) };
    }
    match object {
        Object::Node(node) => {
            let node = Arc::make_mut(node);
            if let Some(unschedulable) = spec.get("unschedulable") {
                node.cordoned = *unschedulable == true;
                node.foreign_cordon = false;
            }
            if let Some(taints) = spec.get("taints") {
                node.taints = decode(taints)?;
            }
        }
        Object::Autoscaler(autoscaler) => {
            if let Some(min) = spec.get(autoscaler.min_field()) {
                Arc::make_mut(autoscaler).min = decode(min)?;
            }
        }
        // A Deployment's annotations count towards its generation.
        Object::Workload(workload) if workload.kind() == Kind::Deployment => {
            Arc::make_mut(workload).observed = false
        }
        _ => {}
    }
    Ok(())
}

/// Decant writes only the Ready condition.
pub(super) fn apply_to_status(pod: &mut Pod, patch: &Value) -> Result<(), Refusal> {
    if patch["metadata"]["resourceVersion"] != pod.meta.version.0.as_str() {
        return Err(Refusal::Conflict);
    }
    pod.is_withdrawn = patch["status"]["conditions"][0]["reason"] == keys::WITHDRAWN_REASON;
    Ok(())
}

fn merge(map: &mut Labels, patch: &Value) {
    for (key, value) in patch.as_object().into_iter().flatten() {
        *map = map.with(key, value.as_str().map(Name::from));
    }
}

fn decode<'v, T: Deserialize<'v>>(value: &'v Value) -> Result<T, Refusal> {
    T::deserialize(value).map_err(|error| Refusal::Denied(error.to_string()))
}
