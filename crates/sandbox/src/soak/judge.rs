//! What a round may cost and leave, worked out from its script alone.

use serde_json::Value;

use super::script::{Budget, Drainer, Fault, Kind, Script};

/// The count that the app's owner last asked for.
pub fn final_replicas(script: &Script, app: usize) -> usize {
    let scaled = script.faults.iter().find_map(|(_, fault)| match fault {
        Fault::Scale(position, count) if *position == app => Some(*count),
        _ => None,
    });
    scaled.unwrap_or(script.apps[app].replicas)
}

/// The fewest ready pods that the app may have had, and the promise that says so. `lost` went with a node.
pub fn floor(script: &Script, app: usize, lost: usize) -> (usize, &'static str) {
    let workload = &script.apps[app];
    let replicas = workload.replicas.min(final_replicas(script, app));
    let by_budget = match workload.budget {
        Budget::None => 0,
        Budget::MinAvailable(count) => count.min(replicas),
        Budget::MinPercent(percent) => (replicas * percent).div_ceil(100),
        Budget::MaxUnavailable(count) => replicas.saturating_sub(count),
    };
    // A Deployment that is stuck is not settled, and its pods may go as far as their budget allows.
    let has = |fault| script.faults.iter().any(|(_, it)| *it == fault);
    let is_stuck = has(Fault::BadRollout(app)) || has(Fault::NeverStart(app)) && lost > 0;
    match script.drainer != Drainer::Kubectl && workload.kind == Kind::Deployment && !is_stuck {
        true => (replicas.saturating_sub(lost), "a settled Deployment never loses a ready pod"),
        false => (by_budget.saturating_sub(lost), "its budget has the last word"),
    }
}

/// A mark of Decant's on the object, if it has any.
pub fn trace(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let annotations = metadata["annotations"].as_object().into_iter().flatten().map(|(key, _)| key.clone());
    let listed = [&metadata["finalizers"], &object["spec"]["taints"], &object["status"]["conditions"]]
        .map(Value::to_string);
    let is_ours = |text: &String| {
        text != "decant.dev/surge"
            && ["decant", "Decant", "deletion-cost", "safe-to-evict"].iter().any(|word| text.contains(word))
    };
    let mark = annotations.chain(listed).find(is_ours);
    let state = [
        (object["spec"]["unschedulable"] == true, "a cordon"),
        (
            object["spec"]["nodeName"].is_string() && metadata["ownerReferences"][0]["kind"] == "Deployment",
            "a handover",
        ),
    ];
    mark.or_else(|| Some(state.iter().find(|(holds, _)| *holds)?.1.to_owned()))
        .map(|trace| format!("{} has {trace}", metadata["name"]))
}
