//! The moves in flight, as their marks show them, whichever process began them.

use decant_model::Name;
use decant_model::marks::{Cause, Handover, Surge};
use decant_model::objects::{Object, Pod};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::workload_pods::WorkloadPods;

/// A pod's move, while it lasts.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Flight {
    pub uid: Name,
    /// As metrics and statuses name it.
    pub method: &'static str,
    pub cause: Cause,
    pub started: Timestamp,
    pub deadline: Timestamp,
    pub budgets: Vec<Name>,
}

/// The move that this pod is in, if any.
pub(super) fn flight(cluster: &ClusterState, pod: &Pod) -> Option<Flight> {
    if !pod.is_active() {
        return None;
    }
    let flight = |method, cause, started, deadline| {
        let budgets = cluster.budgets_of(pod).iter().map(|budget| budget.meta.name.clone()).collect();
        Flight { uid: pod.meta.uid.clone(), method, cause, started, deadline, budgets }
    };
    if let Some(mark) = Handover::on(pod).filter(|mark| mark.returned.is_none()) {
        return Some(flight("handover", mark.cause, mark.started, mark.deadline));
    }
    let surge =
        Surge::on(&cluster.workload_of(pod)?.meta).filter(|surge| surge.pods.contains(&pod.meta.uid))?;
    Some(flight("scale", surge.cause, surge.started, surge.deadline))
}

/// Every move in flight, with its pod.
pub(super) fn flights(cluster: &ClusterState) -> Vec<(&Pod, Flight)> {
    let pods = cluster.marked().flat_map(|object| match object {
        Object::Pod(pod) => vec![&**pod],
        Object::Workload(workload) => {
            WorkloadPods::under(cluster, &workload.meta.namespace, &workload.as_owner(), Timestamp::MIN).pods
        }
        _ => Vec::new(),
    });
    pods.filter_map(|pod| Some((pod, flight(cluster, pod)?))).collect()
}
