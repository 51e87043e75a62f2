//! Findings about where a replacement would go.

use decant_model::objects::{Node, Pod, Stored, Volume};

use crate::finding::{Code, Finding, Severity};
use crate::fit::{Old, Placement, Room};
use crate::quota;
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// What keeps a replacement from starting for as long as the old pod runs, and no longer.
pub fn own_obstacle<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    quota::exceeded(view, pod, Old::Running, &[]).or_else(|| own_neighbour_rules(view, pod))
}

pub fn own_neighbour_rules<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    pod.neighbours.as_ref()?;
    let placement = Placement::new(view, &pod.node);
    let Room::None(objections) = placement.find(pod, Old::Running) else { return None };
    if let Room::None(_) = placement.find(pod, Old::Gone) {
        return None;
    }
    let object = view.workload_pods(pod).object.clone();
    let message =
        format!("its own anti-affinity or spread leaves no node while the old pod runs ({objections})");
    let remedy = Remedy::run(object.kubectl("edit")).note("make the rule a preference");
    Some(Finding::new(Code::NoSecondCopy, Severity::Warning, object, message, remedy))
}

/// Why a replacement has nowhere to go even once the pod is gone.
pub fn nowhere<'a>(view: &ClusterView<'a>, pod: &'a Pod, room: &Room<'a>) -> Option<Finding> {
    let Room::None(objections) = room else { return quota::exceeded(view, pod, Old::Gone, &[]) };
    Some(pinned(view, pod).unwrap_or_else(|| no_room(view, pod, objections)))
}

pub fn no_room<'a>(view: &ClusterView<'a>, pod: &'a Pod, objections: &str) -> Finding {
    let message = format!("no node can take a replacement ({objections})");
    let remedy = Remedy::advice("add a node that suits it; a node autoscaler may do so by itself");
    Finding::new(Code::NoRoom, Severity::Warning, view.workload_pods(pod).object.clone(), message, remedy)
}

/// A volume of the pod's that only its present node can reach.
pub fn pinned(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let others = || view.cluster.all::<Node>().filter(|node| Some(&node.meta.name) != pod.node.as_ref());
    let is_pinned =
        |it: &&Volume| it.affinity.is_some() && (it.node_local || !others().any(|node| it.reaches(node)));
    let volume = view.cluster.volumes_of(pod).find(is_pinned)?.reference();
    let message = format!(
        "spec.nodeAffinity matches no other node, so pod {} is down until its node is back",
        pod.meta.name
    );
    let remedy = Remedy::run(volume.kubectl("describe")).note("move the data if the node will not return");
    Some(Finding::new(Code::VolumePinned, Severity::Warning, volume, message, remedy))
}

/// The node's local volumes that no pod on it uses, and which no pod's own findings would mention.
pub fn unused_local_volumes(view: &ClusterView<'_>, node: &Node) -> Vec<Finding> {
    let cluster = view.cluster;
    let warn = |volume: &Volume| {
        let claim = volume.claim.as_ref()?;
        let uses = |pod: &Pod| {
            pod.is_active() && pod.meta.namespace == claim.namespace && pod.claims.contains(&claim.name)
        };
        let message = format!(
            "it keeps the data of {claim} on the disk of {}, and is lost with that node",
            node.meta.name
        );
        let remedy = Remedy::run(volume.reference().kubectl("describe"))
            .note("move the data if the node will not return");
        (!cluster.pods_on(&node.meta.name).any(uses))
            .then(|| Finding::new(Code::VolumePinned, Severity::Warning, volume.reference(), message, remedy))
    };
    cluster.local_volumes_on(node).into_iter().filter_map(warn).collect()
}

pub fn unknown<'a>(view: &ClusterView<'a>, pod: &'a Pod, reason: &str) -> Finding {
    let message = format!("whether a replacement finds a node cannot be told: {reason}");
    Finding::new(
        Code::FitUnknown,
        Severity::Info,
        view.workload_pods(pod).object.clone(),
        message,
        Remedy::advice("the scheduler decides"),
    )
}
