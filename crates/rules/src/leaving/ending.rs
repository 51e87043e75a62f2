//! How a handover ends: the one choice that can cost a ready pod if it is made wrongly.

use decant_model::marks::Handover;
use decant_model::objects::{Pod, Workload, head_count};
use decant_model::quantity::tally;

use crate::workload::WorkloadPods;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Evict,
    HandBack,
    /// Either would lose a ready pod.
    Hold,
}

impl Ending {
    /// `None` for a pod that is not handed over.
    ///
    /// This goes by readiness and not by serving, since readiness is what a ReplicaSet chooses its surplus by.
    pub fn of(replicas: &WorkloadPods<'_>, pod: &Pod) -> Option<Self> {
        let mut from_this_one =
            replicas.handovers().iter().skip_while(|(other, _)| other.meta.uid != pod.meta.uid);
        let (_, mark) = from_this_one.next()?;
        // The oldest moves go forward and the youngest go back, so two processes choose alike.
        let younger: Vec<&Pod> = from_this_one.map(|(pod, _)| *pod).collect();
        let Some(desired) = replicas.desired() else { return Some(Self::Hold) };
        let home = former_replica_set(replicas, pod, mark);
        let ready_at_home: Vec<&Pod> =
            home.iter().flat_map(|set| replicas.pods_of(set)).filter(|pod| pod.is_ready()).collect();

        // Handing back beside a Ready replacement could have the ReplicaSet delete that one instead.
        let is_replaced = ready_at_home.iter().any(|pod| !mark.preexisting.include(pod));
        let ready_younger = tally(younger.iter().filter(|pod| pod.is_ready()));
        // A pod on a deleted node keeps this one's place in the ReplicaSet, but cannot stand in for it.
        let is_up = |pod: &Pod| pod.is_ready() && !replicas.is_on_deleted_node(pod);
        if is_replaced && replicas.count_in_replica_sets(is_up).saturating_add(ready_younger) >= desired {
            return Some(Self::Evict);
        }
        let is_wanted_at_home =
            home.is_some_and(|set| set.desired() - head_count(ready_at_home) > tally(&younger));
        if is_wanted_at_home {
            return Some(Self::HandBack);
        }
        let is_surplus =
            replicas.count_in_replica_sets(|pod| is_up(pod) && replicas.is_available(pod)) >= desired;
        Some(match (is_surplus, home) {
            // Its ReplicaSet removes it, even where a budget would refuse an eviction.
            (true, Some(_)) => Self::HandBack,
            (true, None) => Self::Evict,
            (false, _) => Self::Hold,
        })
    }
}

/// The ReplicaSet that the pod came from. One recreated under the same name is not it.
pub fn former_replica_set<'a>(
    replicas: &WorkloadPods<'a>,
    pod: &Pod,
    mark: &Handover,
) -> Option<&'a Workload> {
    let is_it = |set: &&Workload| match mark.replica_set.uid.as_str() {
        "" => set.selector.matches(&pod.meta.labels),
        uid => set.meta.uid == uid,
    };
    replicas.replica_sets.iter().copied().filter(|set| set.meta.deleted.is_none()).find(is_it)
}

#[cfg(test)]
mod tests;
