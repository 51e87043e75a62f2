//! The writes that a drain makes to a node, and their undoing. Each is `None` if it is already so.

use decant_model::keys;
use decant_model::marks::Surge;
use decant_model::objects::{Attachment, Kind, Node, Stored, Taint, Volume};
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::view::ClusterView;
use serde_json::Value;

use crate::action::{Action, ActionKind, Patch};

const TAINTS: &[&str] = &["spec", "taints"];
const UNSCHEDULABLE: &[&str] = &["spec", "unschedulable"];
const EXCLUSION: &[&str] = &["metadata", "labels", keys::EXCLUDE_FROM_LOAD_BALANCERS];

/// The mark goes in the same write, so that a cordon is never ours without saying so.
pub fn cordon(node: &Node, now: Timestamp) -> Option<Action> {
    let patch = || without_queue_taint(node).set(UNSCHEDULABLE, true).annotate(keys::CORDONED, now);
    (!node.cordoned).then(|| Action::on_node(ActionKind::Cordoned, node, patch(), "cordoned"))
}

/// Steers replacements away from a node that is waiting its turn, so that they move only once.
pub fn queue(node: &Node) -> Option<Action> {
    let patch = || Patch::default().set(TAINTS, [&node.taints[..], &[Taint::queued()]].concat());
    (!node.cordoned && !node.has_taint(keys::QUEUED))
        .then(|| Action::on_node(ActionKind::Queued, node, patch(), "queued"))
}

pub fn exclude_from_load_balancers(node: &Node) -> Option<Action> {
    let patch = || Patch::default().set(EXCLUSION, "true").annotate(keys::EXCLUDED, "true");
    (!node.meta.labels.has(keys::EXCLUDE_FROM_LOAD_BALANCERS))
        .then(|| Action::on_node(ActionKind::Excluded, node, patch(), "excluded from load balancers"))
}

/// Removes the marks that mean nothing once the drain has exited.
pub fn tidy(view: &ClusterView<'_>, node: &Node) -> Option<Action> {
    let mut patch =
        ended_surges(view, node).iter().fold(without_queue_taint(node), |patch, key| patch.unannotate(key));
    if !node.cordoned && node.meta.annotations.has(keys::CORDONED) {
        patch = patch.unannotate(keys::CORDONED);
    }
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Unmarked, node, patch, "marks removed"))
}

/// Undoes what we did, where the value is still our own.
pub fn restore(view: &ClusterView<'_>, node: &Node) -> Option<Action> {
    let mut patch =
        ended_surges(view, node).iter().fold(without_queue_taint(node), |patch, key| patch.unannotate(key));
    for (mark, is_ours, field) in [
        (keys::CORDONED, node.has_our_cordon(), UNSCHEDULABLE),
        (keys::EXCLUDED, node.has_our_exclusion(), EXCLUSION),
    ] {
        if node.meta.annotations.has(mark) {
            patch = patch.unannotate(mark);
        }
        if is_ours {
            patch = patch.set(field, Value::Null);
        }
    }
    let message = if node.has_our_cordon() { "uncordoned" } else { "marks removed" };
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Restored, node, patch, message))
}

/// Asks for the namespaces in which the node's marks point to a surge, and returns the marks whose surge is over.
pub fn ended_surges<'n>(view: &ClusterView<'_>, node: &'n Node) -> Vec<&'n str> {
    let has_ended = |namespace: &str| {
        let kinds = [Kind::Pod, Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::CustomOwner];
        kinds.into_iter().for_each(|kind| _ = view.need(kind, Scope::Namespace(namespace.into())));
        let marked =
            view.cluster.marked().map(|object| object.meta()).filter(|meta| meta.namespace == namespace);
        !marked.filter_map(Surge::on).any(|surge| surge.node == node.meta.name)
    };
    let marks = node.meta.annotations.iter().map(|(key, _)| key.as_str());
    marks.filter(|key| key.strip_prefix(keys::SCALING_IN).is_some_and(has_ended)).collect()
}

fn without_queue_taint(node: &Node) -> Patch {
    let others: Vec<_> = node.taints.iter().filter(|taint| taint.key != keys::QUEUED).collect();
    if others.len() < node.taints.len() { Patch::default().set(TAINTS, others) } else { Patch::default() }
}

/// The volumes still attached to an emptied node, other than those of the pods that stay.
pub fn attachments(view: &ClusterView<'_>, node: &Node) -> Vec<Finding> {
    let cluster = view.cluster;
    view.need(Kind::Attachment, Scope::All);
    let is_in_use = |attachment: &Attachment| {
        view.need(Kind::Volume, Scope::All);
        let volume = attachment.volume.as_ref().and_then(|name| cluster.get::<Volume>("", name));
        volume.and_then(|volume| volume.claim.as_ref()).is_some_and(|claim| {
            cluster
                .pods_on(&node.meta.name)
                .any(|pod| pod.meta.namespace == claim.namespace && pod.claims.contains(&claim.name))
        })
    };
    let finding = |attachment: &Attachment| {
        let (object, volume) = (attachment.reference(), attachment.volume.as_deref().unwrap_or("a volume"));
        let message = format!("spec.nodeName still attaches {volume} to {}", node.meta.name);
        Finding::new(
            Code::VolumeAttached,
            Severity::Blocking,
            object.clone(),
            message,
            object.kubectl("describe"),
        )
    };
    cluster
        .all::<Attachment>()
        .filter(|it| it.node == node.meta.name && !is_in_use(it))
        .map(finding)
        .collect()
}
