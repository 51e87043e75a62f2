//! The moves in flight, as their marks show them, whichever process began them.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::marks::{Cause, Handover, Surge};
use decant_model::objects::{Key, Object, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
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

/// Tells of moves by how they are seen to end, since the eviction is often someone else's.
#[derive(Default)]
pub struct FlightTracker(BTreeMap<Key, Flight>);

pub struct EndedMove {
    pub pod: Key,
    pub method: &'static str,
    /// `None` for a move that was given up.
    pub duration: Option<Period>,
    pub budgets: Vec<Name>,
}

impl FlightTracker {
    /// The moves that have ended since the last call.
    pub fn observe(&mut self, cluster: &ClusterState, now: Timestamp) -> Vec<EndedMove> {
        let current = flights(cluster).into_iter().map(|(pod, flight)| (pod.key(), flight)).collect();
        let mut earlier = std::mem::replace(&mut self.0, current);
        earlier.retain(|key, flight| self.0.get(key).is_none_or(|current| current.uid != flight.uid));
        let ended = |(key, flight): (Key, Flight)| {
            let pod = cluster.get::<Pod>(&key.namespace, &key.name);
            let has_left = pod.is_none_or(|pod| pod.meta.uid != flight.uid || !pod.is_active());
            let duration = has_left.then(|| Period::between(flight.started, now));
            EndedMove { pod: key, method: flight.method, duration, budgets: flight.budgets }
        };
        earlier.into_iter().map(ended).collect()
    }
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
