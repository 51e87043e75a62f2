//! The writes that a drain makes to a node, and their undoing. Each is `None` if it is already so.

use std::borrow::Cow;

use decant_model::marks::{self, Declaration, Declarer, DrainedBy, RebootOrder, Surge};
use decant_model::objects::{Kind, Meta, Node, Object, Stored, Taint};
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;
use itertools::Itertools;
use serde_json::Value;

use crate::action::{Action, ActionKind, Patch, Write};
use crate::fresh_check::{FreshCheck, Precondition, Query};

const TAINTS: &[&str] = &["spec", "taints"];
const UNSCHEDULABLE: &[&str] = &["spec", "unschedulable"];
const EXCLUSION: &[&str] = &["metadata", "labels", keys::EXCLUDE_FROM_LOAD_BALANCERS];

/// The mark goes in the same write, so that a cordon is never ours without saying so.
pub(crate) fn cordon(node: &Node, drained_by: Option<&DrainedBy>, now: Timestamp) -> Option<Action> {
    if node.cordoned {
        return None;
    }
    let patch = without_queue_taint(node).set(UNSCHEDULABLE, true).annotate(keys::CORDONED, now);
    let patch = kept_from_autoscalers(node, without(node, keys::DRAIN_TURN, patch));
    // A pod may have landed since the order was given.
    let patch = if RebootOrder::is_taken_on(node) { patch } else { without_order(node, patch) };
    let patch = match drained_by {
        Some(drained_by) => patch.annotate(keys::DRAINED_BY, marks::encode(drained_by)),
        None => without(node, keys::DRAINED_BY, patch),
    };
    Some(Action::on_node(ActionKind::Cordoned, node, patch).with_message("cordoned"))
}

/// What [`cordon`] would have left, for a node that was cordoned before the drain.
pub(crate) fn mark_cordoned(
    view: &ClusterView<'_>,
    node: &Node,
    drained_by: Option<&DrainedBy>,
) -> Option<Action> {
    let has_pods = view.cluster.pods_on(&node.meta.name).any(|pod| !pod.belongs_to_node());
    let patch = if has_pods { kept_from_autoscalers(node, Patch::default()) } else { Patch::default() };
    let Some(text) =
        drained_by.map(marks::encode).filter(|text| !node.meta.annotations.is(keys::DRAINED_BY, text))
    else {
        return (!patch.is_empty()).then(|| Action::on_node(ActionKind::Noted, node, patch));
    };
    let patch = patch.annotate(keys::DRAINED_BY, text);
    Some(Action::on_node(ActionKind::Marked, node, patch).with_message("the drain is recorded"))
}

/// An autoscaler would take the node for underused in mid-drain, or for empty in mid-maintenance.
fn kept_from_autoscalers(node: &Node, patch: Patch) -> Patch {
    let missing = node.scale_down_switches().filter(|key| !node.meta.annotations.has(key)).collect_vec();
    if missing.is_empty() {
        return patch;
    }
    let ours = node.our_switches().chain(missing.iter().copied()).join(",");
    missing.into_iter().fold(patch, |patch, key| patch.annotate(key, "true")).annotate(keys::KEPT, ours)
}

fn left_to_autoscalers(node: &Node, patch: Patch) -> Patch {
    node.our_switches().fold(without(node, keys::KEPT, patch), Patch::unannotate)
}

/// Lets autoscalers have the node again, unless it is in some run's maintenance.
pub(crate) fn release(node: &Node, now: Timestamp) -> Option<Action> {
    let patch = released(node, now, Patch::default());
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Noted, node, patch))
}

fn released(node: &Node, now: Timestamp, patch: Patch) -> Patch {
    let is_in_maintenance = Declaration::on(node).is_some_and(|it| it.is_live(now));
    if is_in_maintenance { patch } else { left_to_autoscalers(node, patch) }
}

/// A cordon like kubectl's. It has no mark, so `restore` leaves it, and the operator helps whoever drains the node.
pub fn plain_cordon(node: &Node) -> Option<Action> {
    let patch = Patch::default().set(UNSCHEDULABLE, true).unannotate(keys::CORDONED);
    (!node.cordoned).then(|| Action::on_node(ActionKind::Cordoned, node, patch))
}

/// Lifts the cordon, whoever set it, and all that a drain set with it. It is a person's word that the node is not down.
pub fn uncordon(node: &Node) -> Option<Action> {
    let mut patch = without(node, keys::DOWN, without_lasting_marks(node, without_queue_taint(node)));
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

/// Steers pods away from a node that a policy is going to drain, or stops doing so.
pub(crate) fn mark_unhealthy(node: &Node, is_unhealthy: bool) -> Option<Action> {
    if node.has_taint(keys::UNHEALTHY) == is_unhealthy {
        return None;
    }
    let others = node.taints.iter().filter(|taint| taint.key != keys::UNHEALTHY).cloned();
    let taints = others.chain(is_unhealthy.then(Taint::unhealthy)).collect_vec();
    let kind = if is_unhealthy { ActionKind::Queued } else { ActionKind::Unmarked };
    Some(Action::on_node(kind, node, Patch::default().set(TAINTS, taints)))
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

pub(crate) fn confirm(kind: ActionKind, node: &Node, check: FreshCheck) -> Action {
    Action::on(kind, Kind::Node, &node.meta, Write::Nothing).for_node(&node.meta.name).checked_by(check)
}

/// Removes the marks that mean nothing once the drain has exited.
pub(crate) fn tidy(view: &ClusterView<'_>, node: &Node) -> Option<Action> {
    let mut patch = released(node, view.now, without_passing_marks(view, node));
    if !node.cordoned {
        let marks = [keys::CORDONED, keys::DRAINED_BY, keys::DRAIN_TURN];
        patch = marks.into_iter().fold(patch, |patch, mark| without(node, mark, patch));
    }
    let message = if node.has_taint(keys::QUEUED) { "no longer queued" } else { "annotations removed" };
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Unmarked, node, patch).with_message(message))
}

/// Undoes what we did, where the value is still our own. A node that is down keeps its cordon.
pub(super) fn restore(view: &ClusterView<'_>, node: &Node, declarer: &Declarer) -> Option<Action> {
    let patch = match Declaration::on(node).filter(|it| it.is_live(view.now)) {
        Some(it) if it.is_down() && node.cordoned => {
            return abandon(node, declarer).or_else(|| tidy(view, node));
        }
        // A person may stop a NodeDrain's drain, but one NodeDrain does not stop another's, or a roll's.
        Some(it) if !it.is_open_to(declarer) && *declarer != Declarer::Roll => return tidy(view, node),
        Some(it) if !it.is_open_to(declarer) => without_passing_marks(view, node),
        _ => without(node, keys::DOWN, without_passing_marks(view, node)),
    };
    reopening(node, patch)
}

/// Lifts our cordon and its marks, along with this patch. The queue's taint may be another run's, and stays.
pub(crate) fn reopen(view: &ClusterView<'_>, node: &Node, patch: Patch) -> Option<Action> {
    reopening(node, ended_surges(view, node).into_iter().fold(patch, Patch::unannotate))
}

fn reopening(node: &Node, patch: Patch) -> Option<Action> {
    let mut patch = without_lasting_marks(node, patch);
    if node.has_our_cordon() {
        patch = patch.set(UNSCHEDULABLE, Value::Null);
    }
    let message = if node.has_our_cordon() { "uncordoned" } else { "annotations removed" };
    (!patch.is_empty()).then(|| Action::on_node(ActionKind::Restored, node, patch).with_message(message))
}

/// Says that nobody is seeing to a node that this declarer has taken down.
fn abandon(node: &Node, declarer: &Declarer) -> Option<Action> {
    let declaration = Declaration::on(node).filter(|it| it.is_down() && it.by == *declarer)?;
    Some(declare(node, Some(&Declaration { by: Declarer::Nobody, ..declaration })))
}

/// Removes a roll's record, which stops that roll if it is running. A node that is down stays so.
pub(super) fn abandon_roll(node: &Node) -> Option<Action> {
    node.meta.annotations.get(keys::ROLL)?;
    let mut patch = Patch::default().unannotate(keys::ROLL);
    if let Some(declaration) = Declaration::on(node).filter(|it| it.is_down() && it.by == Declarer::Roll) {
        patch =
            patch.annotate(keys::DOWN, marks::encode(&Declaration { by: Declarer::Nobody, ..declaration }));
    }
    Some(Action::on_node(ActionKind::Unmarked, node, patch).with_message("its roll is abandoned"))
}

/// `None` removes the declaration.
pub(crate) fn declare(node: &Node, declaration: Option<&Declaration>) -> Action {
    let mut patch = Patch::default().annotate(keys::DOWN, declaration.map(marks::encode));
    if declaration.is_some() {
        patch = kept_from_autoscalers(node, patch);
    }
    Action::on_node(ActionKind::NodeDeclared, node, patch)
}

/// Removes this declarer's declaration, unless the node is down.
pub(crate) fn undeclare(node: &Node, declarer: &Declarer) -> Option<Action> {
    let is_due = Declaration::on(node).is_some_and(|it| !it.is_down() && it.by == *declarer);
    is_due.then(|| declare(node, None))
}

/// Stores the record of a node's turn under this key. `None` removes the record.
pub(crate) fn note_turn(node: &Node, key: &str, record: Option<&Name>) -> Option<Action> {
    if node.meta.annotations.get(key) == record {
        return None;
    }
    Some(Action::on_node(ActionKind::Noted, node, Patch::default().annotate(key, record)))
}

/// Whether the write takes the queue's taint off its node.
pub(super) fn lifts_taint(action: &Action) -> bool {
    action.kind != ActionKind::Queued
        && matches!(&action.write, Write::Patch(it) if it["spec"].get("taints").is_some())
}

/// The node as it is shown to a write that must leave the queue's taint alone.
pub(crate) fn as_if_unqueued(node: &Node) -> Cow<'_, Node> {
    let mut node = Cow::Borrowed(node);
    if node.has_taint(keys::QUEUED) {
        node.to_mut().taints.retain(|taint| taint.key != keys::QUEUED);
    }
    node
}

fn without(node: &Node, mark: &str, patch: Patch) -> Patch {
    if node.meta.annotations.has(mark) { patch.unannotate(mark) } else { patch }
}

/// One that has been followed stays, until the `policies` controller has put it into the node's history.
fn without_order(node: &Node, patch: Patch) -> Patch {
    if RebootOrder::pending_on(node).is_some() { patch.unannotate(keys::REBOOT) } else { patch }
}

fn without_lasting_marks(node: &Node, patch: Patch) -> Patch {
    let patch = without_order(node, patch);
    let marks = [keys::CORDONED, keys::EXCLUDED, keys::DRAINED_BY, keys::DRAIN_TURN];
    let patch =
        marks.into_iter().fold(left_to_autoscalers(node, patch), |patch, mark| without(node, mark, patch));
    if node.has_our_exclusion() { patch.set(EXCLUSION, Value::Null) } else { patch }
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
