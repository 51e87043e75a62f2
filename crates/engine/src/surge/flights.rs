//! The moves in flight, as their marks show them, whichever process began them.

use std::collections::HashMap;

use decant_model::Name;
use decant_model::marks::{Handover, Surge};
use decant_model::objects::{Key, Kind, Object, Pod};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::workload_pods::WorkloadPods;

/// A pod's move, while it lasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Flight {
    pub uid: Name,
    pub method: &'static str,
    pub started: Timestamp,
    pub deadline: Timestamp,
    pub budgets: Vec<Name>,
}

/// The move that this pod is in, if any.
pub(super) fn flight(cluster: &ClusterState, pod: &Pod) -> Option<Flight> {
    let handover = Handover::on(pod)
        .filter(|mark| mark.returned.is_none())
        .map(|it| ("handover", it.started, it.deadline));
    let surge = || {
        let surge = Surge::on(&cluster.owner(&pod.meta.namespace, cluster.top_owner(pod)?)?.meta)?;
        surge.pods.contains(&pod.meta.uid).then_some(("scale", surge.started, surge.deadline))
    };
    let (method, started, deadline) = handover.or_else(surge).filter(|_| pod.is_active())?;
    let budgets = cluster.budgets_of(pod).iter().map(|budget| budget.meta.name.clone()).collect();
    Some(Flight { uid: pod.meta.uid.clone(), method, started, deadline, budgets })
}

/// Every move in flight, by its pod.
pub fn flights(cluster: &ClusterState) -> HashMap<Key, Flight> {
    let pods = cluster.marked().flat_map(|object| match object {
        Object::Pod(pod) => vec![&**pod],
        Object::Workload(it) => {
            WorkloadPods::under(cluster, &it.meta.namespace, &it.as_owner(), Timestamp::MIN).pods
        }
        _ => Vec::new(),
    });
    pods.filter_map(|pod| Some((Key::new(Kind::Pod, &pod.meta), flight(cluster, pod)?))).collect()
}
