//! The writes that a drain makes to a node, and their undoing. Each is `None` if it is already so.

use decant_model::marks::{self, Surge, Trail};
use decant_model::objects::{Kind, Meta, Node, Object, Stored, Taint};
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;
use serde_json::Value;

use crate::action::{Action, ActionKind, Patch, Write};
use crate::fresh_check::{FreshCheck, Precondition, Query};

const TAINTS: &[&str] = &["spec", "taints"];
const UNSCHEDULABLE: &[&str] = &["spec", "unschedulable"];
const EXCLUSION: &[&str] = &["metadata", "labels", keys::EXCLUDE_FROM_LOAD_BALANCERS];

/// The mark goes in the same write, so that a cordon is never ours without saying so.
pub(super) fn cordon(node: &Node, trail: Option<&Trail>, now: Timestamp) -> Option<Action> {
    if node.cordoned {
        return None;
    }
    let patch = without_queue_taint(node).set(UNSCHEDULABLE, true).annotate(keys::CORDONED, now);
    let patch = match trail {
        Some(trail) => patch.annotate(keys::TRAIL, marks::encode(trail)),
        None if node.meta.annotations.has(keys::TRAIL) => patch.unannotate(keys::TRAIL),
        None => patch,
    };
    Some(Action::on_node(ActionKind::Cordoned, node, patch).with_message("cordoned"))
}

/// For a node that was cordoned before the drain. Without a reason, there is too little to be worth a write.
pub(super) fn leave_trail(node: &Node, trail: &Trail) -> Option<Action> {
    let text = marks::encode(trail);
    let is_due = trail.reason.is_some() && !node.meta.annotations.is(keys::TRAIL, &text);
    is_due.then(|| {
        Action::on_node(ActionKind::Marked, node, Patch::default().annotate(keys::TRAIL, text))
            .with_message("the reason is recorded")
    })
}

/// A cordon like kubectl's. It has no mark, so `restore` leaves it, and the operator helps whoever drains the node.
pub fn plain_cordon(node: &Node) -> Option<Action> {
    let patch = Patch::default().set(UNSCHEDULABLE, true).unannotate(keys::CORDONED);
    (!node.cordoned).then(|| Action::on_node(ActionKind::Cordoned, node, patch))
}

/// Lifts the cordon, whoever set it, and all that a drain set with it.
pub fn uncordon(node: &Node) -> Option<Action> {
    let mut patch = without_lasting_marks(node, without_queue_taint(node));
    if node.cordoned {
        patch = patch.set(UNSCHEDULABLE, Value::Null);
    }
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Restored, node, patch))
}

/// Whether it makes a node schedulable again, rather than only taking marks off it.
pub fn lifts_cordon(action: &Action) -> bool {
    let Write::Patch(patch) = &action.write else { return false };
    let unschedulable = UNSCHEDULABLE.iter().try_fold(patch, |parent, field| parent.get(field));
    unschedulable == Some(&Value::Null)
}

/// Steers replacements away from a node that is waiting its turn, so that they move only once.
pub(crate) fn queue(node: &Node) -> Option<Action> {
    if node.cordoned || node.has_taint(keys::QUEUED) {
        return None;
    }
    let patch = Patch::default().set(TAINTS, [&node.taints[..], &[Taint::queued()]].concat());
    Some(Action::on_node(ActionKind::Queued, node, patch).with_message("queued"))
}

pub(super) fn exclude_from_load_balancers(node: &Node) -> Option<Action> {
    if node.meta.labels.has(keys::EXCLUDE_FROM_LOAD_BALANCERS) {
        return None;
    }
    let patch = Patch::default().set(EXCLUSION, "true").annotate(keys::EXCLUDED, "true");
    Some(Action::on_node(ActionKind::Excluded, node, patch).with_message("excluded from load balancers"))
}

/// A pod can be bound just before the cordon, and reach our watch only after the node has looked empty.
pub(super) fn confirm_empty(view: &ClusterView<'_>, node: &Node) -> Action {
    let name = &node.meta.name;
    let staying = view.cluster.pods_on(name).map(|pod| pod.meta.uid.clone()).collect();
    let check = FreshCheck::default()
        .reading(Query::one(node.key()))
        .reading(Query::all_of((Kind::Pod, Scope::Node(name.clone()))))
        .requiring(Precondition::OnlyPods(staying));
    confirm(ActionKind::Confirmed, node, check)
}

/// A node can look unmarked only because our watch has yet to show what the last leader wrote.
pub(super) fn confirm_marks(node: &Node) -> Action {
    let marks = Precondition::OnlyMarks {
        annotations: node.meta.annotations.clone(),
        is_queued: node.has_taint(keys::QUEUED),
    };
    let check = FreshCheck::default().reading(Query::one(node.key())).requiring(marks);
    confirm(ActionKind::ConfirmedMarks, node, check)
}

fn confirm(kind: ActionKind, node: &Node, check: FreshCheck) -> Action {
    Action::on(kind, Kind::Node, &node.meta, Write::Nothing).for_node(&node.meta.name).checked_by(check)
}

/// Removes the marks that mean nothing once the drain has exited.
pub(crate) fn tidy(view: &ClusterView<'_>, node: &Node) -> Option<Action> {
    let mut patch = without_passing_marks(view, node);
    for mark in [keys::CORDONED, keys::TRAIL] {
        if !node.cordoned && node.meta.annotations.has(mark) {
            patch = patch.unannotate(mark);
        }
    }
    let message = if node.has_taint(keys::QUEUED) { "no longer queued" } else { "marks removed" };
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Unmarked, node, patch).with_message(message))
}

/// Undoes what we did, where the value is still our own.
pub(crate) fn restore(view: &ClusterView<'_>, node: &Node) -> Option<Action> {
    let mut patch = without_lasting_marks(node, without_passing_marks(view, node));
    if node.has_our_cordon() {
        patch = patch.set(UNSCHEDULABLE, Value::Null);
    }
    let message = if node.has_our_cordon() { "uncordoned" } else { "marks removed" };
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Restored, node, patch).with_message(message))
}

/// Records how far a roll has got with the node. `None` removes the record.
pub(crate) fn note_roll(node: &Node, record: Option<&Name>) -> Option<Action> {
    if node.meta.annotations.get(keys::ROLL) == record {
        return None;
    }
    Some(Action::on_node(ActionKind::Noted, node, Patch::default().annotate(keys::ROLL, record)))
}

fn without_lasting_marks(node: &Node, mut patch: Patch) -> Patch {
    for mark in [keys::CORDONED, keys::EXCLUDED, keys::TRAIL]
        .into_iter()
        .filter(|mark| node.meta.annotations.has(mark))
    {
        patch = patch.unannotate(mark);
    }
    if node.has_our_exclusion() {
        patch = patch.set(EXCLUSION, Value::Null);
    }
    patch
}

/// Each of the node's marks that points to a surge, with the namespace that it names.
fn surge_pointers(node: &Node) -> impl Iterator<Item = (&str, &str)> {
    node.meta
        .annotations
        .iter()
        .filter_map(|(key, _)| Some((key.as_str(), key.strip_prefix(keys::SCALING_IN)?)))
}

pub(super) fn need_surge_namespaces(view: &ClusterView<'_>, node: &Node) {
    for (_, namespace) in surge_pointers(node) {
        for kind in [Kind::Pod, Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::CustomOwner] {
            view.need(kind, Scope::Namespace(namespace.into()));
        }
    }
}

/// The node's marks that point to a surge that is over.
fn ended_surges<'n>(view: &ClusterView<'_>, node: &'n Node) -> Vec<&'n str> {
    need_surge_namespaces(view, node);
    let may_be_its_surge = |meta: &Meta| match Surge::on(meta) {
        Some(surge) => surge.node == node.meta.name,
        None => meta.annotations.has(keys::SCALE),
    };
    let has_ended = |namespace: &str| {
        let marked = view.cluster.marked().map(Object::meta);
        !marked.filter(|meta| meta.namespace == namespace).any(may_be_its_surge)
    };
    surge_pointers(node).filter(|(_, namespace)| has_ended(namespace)).map(|(key, _)| key).collect()
}

fn without_passing_marks(view: &ClusterView<'_>, node: &Node) -> Patch {
    ended_surges(view, node).into_iter().fold(without_queue_taint(node), Patch::unannotate)
}

fn without_queue_taint(node: &Node) -> Patch {
    let others: Vec<_> = node.taints.iter().filter(|taint| taint.key != keys::QUEUED).collect();
    if others.len() < node.taints.len() { Patch::default().set(TAINTS, others) } else { Patch::default() }
}
