//! Applies a merge patch to the fields that the model keeps.

use std::sync::Arc;

use decant_engine::outcome::Refusal;
use decant_model::labels::Labels;
use decant_model::objects::{AgentReport, DrainState, Kind, NodeCondition, Object};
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
        Object::NodeDrain(drain) => {
            if let Some(finalizers) = metadata.get("finalizers") {
                Arc::make_mut(drain).finalizers = decode(finalizers)?;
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

pub(super) fn apply_to_status(object: &mut Object, patch: &Value) -> Result<(), Refusal> {
    if patch["metadata"]["resourceVersion"] != object.meta().version.0.as_str() {
        return Err(Refusal::Conflict);
    }
    let conditions = &patch["status"]["conditions"];
    match object {
        // Decant writes only a pod's Ready condition.
        Object::Pod(pod) => {
            Arc::make_mut(pod).is_withdrawn = conditions[0]["reason"] == keys::WITHDRAWN_REASON
        }
        Object::Node(node) if conditions[0]["type"] == keys::REBOOT_REQUIRED => {
            let (node, written) = (Arc::make_mut(node), &conditions[0]);
            let (status, since) = (decode(&written["status"])?, decode(&written["lastTransitionTime"])?);
            node.conditions.retain(|condition| condition.name != keys::REBOOT_REQUIRED);
            node.conditions.push(NodeCondition { name: keys::REBOOT_REQUIRED.into(), status, since });
            node.agent = AgentReport::in_condition(decode(&written["reason"])?, decode(&written["message"])?);
        }
        Object::MaintenancePolicy(policy) => Arc::make_mut(policy).status = decode(&patch["status"])?,
        Object::Node(node) => {
            let holding = conditions.as_array().into_iter().flatten().find(|it| it["status"] == "True");
            let state = |it: &Value| {
                if it["type"] == "Drained" { DrainState::Drained } else { DrainState::InProgress }
            };
            Arc::make_mut(node).drain_state = holding.map(state);
        }
        Object::NodeDrain(drain) => {
            let mut status = patch["status"].as_object().cloned().unwrap_or_default();
            status.retain(|_, value| !value.is_null());
            Arc::make_mut(drain).status = decode(&status.into())?;
        }
        _ => return Err(Refusal::Denied("the simulator does not model this status".to_owned())),
    }
    Ok(())
}

fn merge(map: &mut Labels, patch: &Value) {
    for (key, value) in patch.as_object().into_iter().flatten() {
        *map = map.with(key, value.as_str().map(Name::from));
    }
}

pub(super) fn decode<'v, T: Deserialize<'v>>(value: &'v Value) -> Result<T, Refusal> {
    T::deserialize(value).map_err(|error| Refusal::Denied(error.to_string()))
}
