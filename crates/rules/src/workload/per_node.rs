//! Pods that an operator runs for one node, as a DaemonSet would. Nothing marks them, so these are signs.

use decant_model::objects::{Budget, Kind, Phase, Pod, SecurityLevel};
use decant_model::state::ClusterState;

use crate::workload::colocated;

/// Whether the pod gets no replacement elsewhere, and others on its node may need it, as for a volume.
pub fn may_serve_its_node(cluster: &ClusterState, pod: &Pod) -> bool {
    let is_bare = pod.meta.controller.is_none();
    let reaches_into_its_node = pod.needs.security_level == Some(SecurityLevel::Privileged);
    // A pod that others can only leave with must not wait for them.
    pod.phase == Phase::Running
        && (is_bare || (reaches_into_its_node && is_no_replica(cluster, pod)))
        && colocated::of(cluster, pod).is_empty()
}

/// Whether a pod like this one, if it appears on a cordoned node, was meant to be there.
pub fn may_be_put_back(cluster: &ClusterState, pod: &Pod) -> bool {
    let has_custom_owner =
        cluster.top_owner(pod).is_some_and(|owner| owner.workload_kind() == Some(Kind::CustomOwner));
    is_no_replica(cluster, pod) || (has_custom_owner && !pod.tolerates_cordon())
}

/// Whether it is one of a set with a pod on each node, as Longhorn's instance managers are. Its eviction is then no
/// outage, since it serves only the node that is being emptied. The budgets tell these from a workflow's pods and
/// from virtual machines: their operator keeps one for each pod, and opens it when that pod may go.
pub fn is_a_nodes_agent<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> bool {
    let kind_of = |pod| cluster.top_owner(pod).map(|owner| &owner.kind);
    let is_alike = |other: &'a Pod| {
        kind_of(other) == kind_of(pod)
            && is_no_replica(cluster, other)
            && other.claims.is_empty()
            && cluster.services_of(other).is_empty()
    };
    let guards_one_alike =
        |budget: &Budget| matches!(cluster.pods_covered_by(budget)[..], [only] if is_alike(only));
    let namespace = &pod.meta.namespace;
    let is_alike_elsewhere = |other: &'a Pod| is_alike(other) && other.node != pod.node;
    pod.meta.controller.is_some()
        && is_alike(pod)
        && cluster.all_in::<Budget>(namespace).filter(|it| it.owner.is_none()).any(guards_one_alike)
        && cluster.all_in::<Pod>(namespace).any(is_alike_elsewhere)
}

/// It has no owner, or one that is neither a Job nor has a replica count.
fn is_no_replica(cluster: &ClusterState, pod: &Pod) -> bool {
    let Some(owner) = cluster.top_owner(pod) else { return true };
    match owner.workload_kind() {
        None => !owner.is_job(),
        Some(Kind::CustomOwner) => {
            cluster.workload_of(pod).is_none_or(|workload| workload.replicas.is_none())
        }
        Some(_) => false,
    }
}
