//! A pod's companions: the pods that a shared claim or a pod affinity keeps on the same node.

use decant_model::Name;
use decant_model::objects::{Claim, Phase, Pod, PodTerm};
use decant_model::state::ClusterState;

/// The other pods on its node that keep the pod's replacement from starting anywhere else.
pub fn of<'a>(cluster: &'a ClusterState, pod: &Pod) -> Vec<&'a Pod> {
    let Some(node) = &pod.node else { return Vec::new() };
    let claims = exclusive_claims(cluster, pod);
    let terms = binding_terms(cluster, pod);
    if claims.is_empty() && terms.is_empty() {
        return Vec::new();
    }
    let is_companion = |other: &&Pod| {
        let shares_a_claim = other.claims.iter().any(|claim| claims.contains(&claim));
        let attracts = terms.iter().any(|term| selects(term, other));
        other.meta.uid != pod.meta.uid
            && other.meta.namespace == pod.meta.namespace
            && other.phase != Phase::Finished
            && (shares_a_claim || attracts)
    };
    cluster.pods_on(node).filter(is_companion).collect()
}

/// Whether no pod like it can start on another node for as long as it runs.
pub fn ties_its_siblings(cluster: &ClusterState, pod: &Pod) -> bool {
    !exclusive_claims(cluster, pod).is_empty() || !binding_terms(cluster, pod).is_empty()
}

/// The claims that other pods may name too, and that no other node can mount while this pod runs.
pub fn exclusive_claims<'p>(cluster: &ClusterState, pod: &'p Pod) -> Vec<&'p Name> {
    let namespace = &pod.meta.namespace;
    // Some drivers, such as NFS, do not enforce the access mode.
    let is_mounted_elsewhere = |name: &Name| {
        let mut pods = cluster.all_in::<Pod>(namespace);
        pods.any(|other| {
            other.phase == Phase::Running && other.node != pod.node && other.claims.contains(name)
        })
    };
    let is_exclusive = |name: &&Name| {
        cluster.claim_owner(pod, name).is_none()
            && cluster.get::<Claim>(namespace, name).is_some_and(|claim| claim.exclusive_mode().is_some())
            && !is_mounted_elsewhere(name)
    };
    pod.claims.iter().filter(is_exclusive).collect()
}

/// The terms by which the pod must run beside pods like itself, where all of those are on its own node.
fn binding_terms<'p>(cluster: &ClusterState, pod: &'p Pod) -> Vec<&'p PodTerm> {
    let is_binding = |term: &&PodTerm| {
        let Some(selector) = term.label_selector.as_ref().filter(|_| term.is_local()) else { return false };
        let key = &term.topology_key;
        let domain = cluster.node_of(pod).and_then(|node| node.meta.labels.get(key));
        let is_elsewhere = |other: &&Pod| other.is_active() && other.node.is_some() && other.node != pod.node;
        selects(term, pod)
            && domain.is_some_and(|domain| cluster.nodes_labelled(key, domain).nth(1).is_none())
            && !cluster.pods_matching(&pod.meta.namespace, selector).iter().any(is_elsewhere)
    };
    pod.neighbours.iter().flat_map(|rules| &rules.affinity).filter(is_binding).collect()
}

fn selects(term: &PodTerm, pod: &Pod) -> bool {
    term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
}
