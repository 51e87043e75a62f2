//! The moves in flight, as their marks show them, whichever process began them.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::objects::{Key, Object, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::leaving::flight::Flight;
use decant_rules::workload::WorkloadPods;

/// Tells of moves by how they are seen to end, since the eviction is often someone else's.
#[derive(Default)]
pub struct FlightTracker(BTreeMap<Key, Tracked>);

struct Tracked {
    uid: Name,
    flight: Flight,
    budgets: Vec<Name>,
}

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
        let track = |(pod, flight): (&Pod, Flight)| {
            let budgets = cluster.budgets_of(pod).iter().map(|budget| budget.meta.name.clone()).collect();
            (pod.key(), Tracked { uid: pod.meta.uid.clone(), flight, budgets })
        };
        let mut earlier = std::mem::replace(&mut self.0, flights(cluster).into_iter().map(track).collect());
        earlier.retain(|key, tracked| self.0.get(key).is_none_or(|current| current.uid != tracked.uid));
        let ended = |(key, Tracked { uid, flight, budgets }): (Key, Tracked)| {
            let pod = cluster.get::<Pod>(&key.namespace, &key.name);
            let has_left = pod.is_none_or(|pod| pod.meta.uid != uid || !pod.is_active());
            let duration = has_left.then(|| Period::between(flight.started(), now));
            EndedMove { pod: key, method: flight.method(), duration, budgets }
        };
        earlier.into_iter().map(ended).collect()
    }
}

/// The move that this pod is in, unless it has been given up.
pub(super) fn flight(cluster: &ClusterState, pod: &Pod) -> Option<Flight> {
    Flight::of(cluster, pod).filter(|flight| !flight.is_handed_back())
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
