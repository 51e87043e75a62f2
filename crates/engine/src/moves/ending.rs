//! How a handover ends: the one choice that can cost a ready pod if it is made wrongly.

use decant_model::marks::Handover;
use decant_model::objects::{Key, Pod, Stored, Workload};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::workload_pods::WorkloadPods;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Evict,
    HandBack,
    /// Either would lose a ready pod.
    Hold,
}

impl Ending {
    /// The ending for one pod, from a cluster that need hold only its Deployment and what that owns.
    pub fn in_cluster(cluster: &ClusterState, pod: &Key, now: Timestamp) -> Option<Self> {
        let pod = Pod::within(cluster.object(pod)?)?;
        let replicas = WorkloadPods::of(cluster, pod, now);
        Self::of(&replicas, &handed_over(&replicas), pod, now)
    }

    pub(super) fn of(
        replicas: &WorkloadPods<'_>,
        handed_over: &[(&Pod, Handover)],
        pod: &Pod,
        now: Timestamp,
    ) -> Option<Self> {
        let position = handed_over.iter().position(|(other, _)| other.meta.uid == pod.meta.uid)?;
        let ((_, mark), later) = handed_over.get(position..)?.split_first()?;
        let Some(desired) = replicas.desired() else { return Some(Self::Hold) };
        let home = home(replicas, pod, mark);
        let ready_at_home =
            || home.iter().flat_map(|set| replicas.own_pods(set)).filter(|pod| pod.is_ready());
        let is_replaced = ready_at_home().any(|pod| !mark.preexisting.include(pod));
        let own_ready = replicas.count_own(Pod::is_ready);
        // The oldest moves go forward and the youngest go back, so two processes choose alike.
        let staying = tally(later.iter().filter(|(pod, _)| pod.is_ready()));
        // Handing back beside a Ready replacement could have the ReplicaSet delete that one instead.
        Some(if is_replaced && own_ready.saturating_add(staying) >= desired {
            Self::Evict
        } else if home.is_some_and(|set| set.desired() - tally(ready_at_home()) > tally(later)) {
            Self::HandBack
        } else if replicas.count_own(|pod| replicas.is_available(pod, now)) >= desired {
            // It is surplus now. Its ReplicaSet removes it, even where a budget would refuse an eviction.
            if home.is_some() { Self::HandBack } else { Self::Evict }
        } else {
            Self::Hold
        })
    }
}

/// The ReplicaSet that the pod came from. One recreated under the same name is not it.
pub(super) fn home<'a>(replicas: &WorkloadPods<'a>, pod: &Pod, mark: &Handover) -> Option<&'a Workload> {
    let is_home = |set: &&Workload| match mark.replica_set.uid.as_str() {
        "" => set.selector.matches(&pod.meta.labels),
        uid => set.meta.uid == uid,
    };
    replicas.replica_sets.iter().copied().filter(|set| set.meta.deleted.is_none()).find(is_home)
}

pub(super) fn is_handed_over(pod: &Pod) -> bool {
    pod.meta.controller.as_ref().is_some_and(|owner| owner.is("apps", "Deployment"))
}

/// The family's active pods that are out of their ReplicaSet's hands, oldest move first.
pub(super) fn handed_over<'a>(replicas: &WorkloadPods<'a>) -> Vec<(&'a Pod, Handover)> {
    let pods = replicas.pods.iter().copied().filter(|pod| pod.is_active() && is_handed_over(pod));
    let mut moves: Vec<_> = pods.filter_map(|pod| Some((pod, Handover::on(pod)?))).collect();
    moves.sort_by_key(|(pod, mark)| (mark.started, &pod.meta.name));
    moves
}
