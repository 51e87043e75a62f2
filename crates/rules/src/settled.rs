//! Whether a workload is at rest. A move begun in mid-rollout may have nothing to go back to.

use decant_model::objects::{Pod, Workload};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};

use crate::finding::{Code, Finding, Severity};
use crate::view::ClusterView;
use crate::workload_pods::{WorkloadPods, not_ready_reason};

/// How long a pod that we did not cause may take to start before its workload is taken to be stuck.
const START_PATIENCE: Period = Period::seconds(120);

/// What keeps the pod's workload from being settled.
pub fn rollout_blocker(view: &ClusterView<'_>, replicas: &WorkloadPods<'_>, pod: &Pod) -> Option<Finding> {
    let workload = replicas.workload?;
    let desired = workload.desired();
    let active: Vec<_> = replicas.replica_sets.iter().filter(|set| set.desired() > 0).collect();
    let holds_all = |set: &Workload| {
        set.desired() == desired
            && set.meta.deleted.is_none()
            && pod.meta.controller.as_ref().is_some_and(|owner| owner.uid == set.meta.uid)
    };
    let message = if workload.meta.deleted.is_some() {
        "it is being deleted".to_owned()
    } else if !workload.observed {
        "its controller has not seen the latest metadata.generation".to_owned()
    } else if active.len() > 1 {
        format!("a rollout is under way, with {} ReplicaSets active", active.len())
    } else if replicas.has_surplus
        || !replicas.replica_sets.is_empty() && !active.iter().any(|set| holds_all(set))
    {
        format!("it is scaling to spec.replicas: {desired}")
    } else if replicas.available < desired {
        let laggard =
            replicas.pods.iter().find(|pod| pod.is_active() && !replicas.is_available(pod, view.now));
        let detail = laggard.map(|pod| match pod.is_ready() {
            true => format!("; pod {} is within minReadySeconds", pod.meta.name),
            false => format!("; pod {} {}", pod.meta.name, not_ready_reason(pod)),
        });
        format!("only {} of {desired} pods are available{}", replicas.available, detail.unwrap_or_default())
    } else {
        return None;
    };
    let remedy = workload.reference().kubectl("rollout status");
    Some(Finding::new(Code::RolloutInProgress, Severity::Waiting, workload.reference(), message, remedy))
}

/// Whether an unsettled workload is visibly on its way to settling, and so worth waiting for.
pub fn is_converging(view: &ClusterView<'_>, replicas: &WorkloadPods<'_>, policy: &Policy) -> bool {
    let Some(workload) = replicas.workload else { return false };
    let planned = replicas
        .replica_sets
        .iter()
        .map(|set| set.desired())
        .reduce(i32::saturating_add)
        .unwrap_or(workload.desired());
    let is_scaling = match replicas.replica_sets.iter().filter(|set| set.desired() > 0).count() {
        0 | 1 => planned != workload.desired(),
        // With every pod available, a rollout that is not paused is about to take its next step.
        _ => !workload.paused && replicas.available == replicas.active,
    };
    !workload.observed
        || is_scaling
        || replicas.has_surplus
        || replicas.active < planned && replicas.create_failure().is_none()
        || replicas.pods.iter().any(|pod| is_starting(view, replicas, pod, policy))
}

/// Whether the pod is not available yet, but can be expected to be soon.
pub fn is_starting(view: &ClusterView<'_>, replicas: &WorkloadPods<'_>, pod: &Pod, policy: &Policy) -> bool {
    let is_young = || gives_up_on(pod, policy.ready_timeout) > view.now;
    pod.is_active()
        && !replicas.is_available(pod, view.now)
        && (pod.is_ready() || pod.trouble.is_none() && is_young())
}

/// When a pod that is still not ready stops counting as starting.
pub fn gives_up_on(pod: &Pod, ready_timeout: Period) -> Timestamp {
    START_PATIENCE.min(ready_timeout).after(pod.meta.created)
}
