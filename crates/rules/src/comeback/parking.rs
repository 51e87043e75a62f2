//! Pods that are tied to their node. Evicting one parks it: it is down until that node is back.

use decant_model::objects::{Node, Pod, Stored, Volume};

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::next_pod;

const MOVE_THE_DATA: &str = "move the data if the node will not return";

/// A volume of the pod's that only its present node can reach.
pub fn by_volume(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let others = || view.cluster.all::<Node>().filter(|node| Some(&node.meta.name) != pod.node.as_ref());
    let next = next_pod::of(view.cluster, pod);
    let suitable = || others().filter(|node| next.needs.selects(node));
    view.cluster.volumes_of(pod).find_map(|volume| {
        let field = volume.restriction()?;
        let reaches_another = match suitable().next() {
            Some(_) => suitable().any(|node| volume.reaches(node)),
            // Then it is not the volume that keeps the pod from the nodes that it reaches.
            None => others().any(|node| volume.reaches(node)),
        };
        if !volume.node_local && reaches_another {
            return None;
        }
        let message =
            format!("{field} matches no other node, so pod {} is down until its node is back", pod.called());
        Some(pinned(volume, message))
    })
}

/// A node selector or an affinity that names the pod's present node, and that no node autoscaler could meet.
pub fn by_template<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let cluster = view.cluster;
    let next = next_pod::of(cluster, pod);
    let own = cluster.node_of(pod).filter(|node| next.needs.names_one_node() && next.needs.selects(node))?;
    if cluster.all::<Node>().any(|node| node.meta.name != own.meta.name && next.needs.selects(node)) {
        return None;
    }
    let workload = view.workload_pods(pod).object.clone();
    let message = format!(
        "its node selector or affinity names node {}, so pod {} is down until that node is back",
        own.meta.name,
        pod.called()
    );
    let remedy =
        Remedy::edit_template(&workload, "let it choose other nodes, unless its data is on this one");
    Some(Finding::new(Code::PodPinned, Severity::Warning, workload, message, remedy))
}

/// The node's local volumes that no pod on it uses, and which no pod's own findings would mention.
pub fn unused_local_volumes(view: &ClusterView<'_>, node: &Node) -> Vec<Finding> {
    let cluster = view.cluster;
    let warn = |volume: &Volume| {
        let claim = volume.claim.as_ref()?;
        let uses = |pod: &Pod| {
            pod.is_active() && pod.meta.namespace == claim.namespace && pod.claims.contains(&claim.name)
        };
        if cluster.pods_on(&node.meta.name).any(uses) {
            return None;
        }
        let message = format!(
            "it keeps the data of {claim} on the disk of {}, and is lost with that node",
            node.meta.name
        );
        Some(pinned(volume, message))
    };
    cluster.local_volumes_on(node).into_iter().filter_map(warn).collect()
}

fn pinned(volume: &Volume, message: String) -> Finding {
    let remedy = Remedy::describe(&volume.reference()).note(MOVE_THE_DATA);
    Finding::new(Code::VolumePinned, Severity::Warning, volume.reference(), message, remedy)
}
