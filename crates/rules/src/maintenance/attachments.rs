//! Volumes that are still attached to a node that is about to be stopped.

use decant_model::objects::{Attachment, Claim, Kind, Node, Pod, Stored, Volume};
use decant_model::state::{ClusterState, Scope};

use crate::finding::{Code, Finding, Severity};
use crate::view::ClusterView;

/// The volumes attached to an emptied node, other than those of the pods that stay.
pub fn blockers(view: &ClusterView<'_>, node: &Node) -> Vec<Finding> {
    let name = &node.meta.name;
    view.need(Kind::Attachment, Scope::All);
    let mut findings = Vec::new();
    for attachment in view.cluster.attachments_on(name) {
        view.need(Kind::Volume, Scope::All);
        if !view.cluster.pods_on(name).any(|pod| is_for(view.cluster, attachment, pod)) {
            let volume = attachment.volume.as_deref().unwrap_or("a volume");
            let message = format!("spec.nodeName still attaches {volume} to {name}");
            findings.push(Finding::about(
                Code::VolumeAttached,
                Severity::Blocking,
                attachment.reference(),
                message,
            ));
        }
    }
    findings
}

/// Whether the pod mounts the attached volume, by a claim that it names or by an ephemeral one that it owns.
pub fn is_for(cluster: &ClusterState, attachment: &Attachment, pod: &Pod) -> bool {
    let volume = attachment.volume.as_ref().and_then(|name| cluster.get::<Volume>("", name));
    let Some(claim) = volume.and_then(|volume| volume.claim.as_ref()) else { return false };
    let is_its_own = |claim: &Claim| claim.meta.is_controlled_by(&pod.meta.uid);
    pod.meta.namespace == claim.namespace
        && (pod.claims.contains(&claim.name)
            || cluster.get(&claim.namespace, &claim.name).is_some_and(is_its_own))
}
