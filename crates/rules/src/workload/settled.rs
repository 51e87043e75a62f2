//! Whether a workload is at rest. A move begun in mid-rollout may have nothing to go back to.

use decant_model::objects::{Kind, Pod, Workload};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::workload::WorkloadPods;

/// How long a pod of a rollout may take to start before its workload is taken to be stuck.
const START_PATIENCE: Period = Period::seconds(120);

/// A pod that became Ready later than this has been ready before, and its status no longer says when.
const LONGEST_START: Period = Period::seconds(60 * 60);

/// What keeps the pod's workload from being settled.
pub fn rollout_blocker(replicas: &WorkloadPods<'_>, pod: &Pod) -> Option<Finding> {
    let workload = replicas.workload?;
    let desired = workload.desired();
    let active_sets = active_replica_sets(replicas);
    let holds_all = |set: &&Workload| {
        set.desired() == desired && set.meta.deleted.is_none() && pod.meta.is_controlled_by(&set.meta.uid)
    };
    let is_scaling =
        replicas.has_surplus() || (!replicas.replica_sets.is_empty() && !active_sets.iter().any(holds_all));
    let available = replicas.available();
    let message = if workload.meta.deleted.is_some() {
        "it is being deleted".to_owned()
    } else if let Some(degradation) = workload.degradation {
        format!("{degradation}, so more replicas could start the bad version again")
    } else if !workload.observed {
        "its controller has not seen the latest metadata.generation".to_owned()
    } else if active_sets.len() > 1 {
        format!("a rollout is under way, with {} ReplicaSets active", active_sets.len())
    } else if is_scaling {
        format!("it is scaling to spec.replicas: {desired}")
    } else if available < desired {
        let unavailable = replicas.pods.iter().find(|pod| pod.is_active() && !replicas.is_available(pod));
        let detail = unavailable.map(|pod| format!("; pod {} {}", pod.called(), replicas.describe(pod)));
        format!("only {available} of {desired} pods are available{}", detail.unwrap_or_default())
    } else {
        return None;
    };
    let remedy = match workload.kind() {
        Kind::Deployment | Kind::StatefulSet => Remedy::kubectl("rollout status", &workload.reference()),
        _ => Remedy::describe(&workload.reference()),
    };
    Some(Finding::new(Code::RolloutInProgress, Severity::Waiting, workload.reference(), message, remedy))
}

fn active_replica_sets<'a>(replicas: &WorkloadPods<'a>) -> Vec<&'a Workload> {
    replicas.replica_sets.iter().copied().filter(|set| set.desired() > 0).collect()
}

/// Whether an unsettled workload is visibly on its way to settling, and so worth waiting for.
pub fn is_converging(replicas: &WorkloadPods<'_>, policy: &Policy, now: Timestamp) -> bool {
    let Some(workload) = replicas.workload else { return false };
    let in_replica_sets = replicas.replica_sets.iter().map(|set| set.desired()).reduce(i32::saturating_add);
    let planned = in_replica_sets.unwrap_or(workload.desired());
    let is_about_to_scale = match active_replica_sets(replicas).len() {
        0 | 1 => planned != workload.desired(),
        // With every pod available, a rollout that is not paused is about to take its next step.
        _ => !workload.paused && replicas.available() == replicas.active(),
    };
    let is_creating_pods = replicas.active() < planned && replicas.create_failure().is_none();
    !workload.observed
        || is_about_to_scale
        || replicas.has_surplus()
        || is_creating_pods
        || replicas.pods.iter().any(|pod| is_starting(replicas, pod, start_patience(policy), now))
}

pub fn start_patience(policy: &Policy) -> Period {
    START_PATIENCE.min(policy.ready_timeout)
}

/// Whether the pod is not available yet, but is young enough and well enough to be so soon.
pub fn is_starting(replicas: &WorkloadPods<'_>, pod: &Pod, patience: Period, now: Timestamp) -> bool {
    if !pod.is_active() || replicas.is_available(pod) {
        return false;
    }
    pod.is_ready() || (pod.trouble.is_none() && patience.after(pod.meta.created) > now)
}

/// When the next pod that is not ready stops counting as starting. No change in the cluster marks that moment.
pub fn patience_ends(replicas: &WorkloadPods<'_>, patience: Period, now: Timestamp) -> Option<Timestamp> {
    let unready = replicas.pods.iter().filter(|pod| pod.is_active() && !pod.is_ready());
    unready.map(|pod| patience.after(pod.meta.created)).filter(|time| *time > now).min()
}

/// The median time that these pods took to become Ready. Of an even number it is the lower one, since a wait for
/// a node or a restart only ever adds.
pub fn usual_start(pods: &[&Pod]) -> Option<Period> {
    let start_of = |pod: &&Pod| {
        let ready = pod.ready_since?;
        let is_known = pod.meta.created != Timestamp::default() && ready >= pod.meta.created;
        Some(Period::between(pod.meta.created, ready)).filter(|start| is_known && *start <= LONGEST_START)
    };
    let mut starts: Vec<Period> = pods.iter().filter_map(start_of).collect();
    starts.sort();
    starts.get(starts.len().saturating_sub(1) / 2).copied()
}
