//! What a NodeDrain takes back when it is stopped or deleted, and what it leaves to other NodeDrains.

use decant_model::Name;
use decant_model::objects::{NodeDrain, NodePhase, NodeStatus};
use decant_rules::view::ClusterView;

use super::phases::phases;
use crate::drain::Restore;

/// Ends the moves, and keeps every cordon.
pub(super) fn on_stop(view: &ClusterView<'_>, drain: &NodeDrain) -> Restore {
    let names: Vec<_> = drain.status.nodes.iter().map(|node| node.name.clone()).collect();
    Restore::for_node_drain(&drain.meta.name, names.clone(), names, view.now)
}

/// Restores the nodes that no other NodeDrain holds.
pub(super) fn on_deletion(view: &ClusterView<'_>, drain: &NodeDrain) -> Restore {
    let own: Vec<_> =
        drain.status.nodes.iter().filter(|node| !node.reopened && !is_held(view, node)).collect();
    // A node that was left out can still have the queue's taint.
    let is_taken_elsewhere = |name: &Name| phases(view.cluster).any(|(other, ..)| other == name);
    let left_out =
        drain.status.left_out.iter().map(|it| it.object.name.clone()).filter(|it| !is_taken_elsewhere(it));
    let names = own.iter().map(|node| node.name.clone()).chain(left_out.clone()).collect();
    // Whoever cordoned a node that we never started, it was not this NodeDrain.
    let unstarted = own.iter().filter(|node| node.phase == NodePhase::Queued).map(|node| node.name.clone());
    Restore::for_node_drain(&drain.meta.name, names, unstarted.chain(left_out).collect(), view.now)
}

fn is_held(view: &ClusterView<'_>, node: &NodeStatus) -> bool {
    let mut elsewhere = phases(view.cluster).filter(|(name, ..)| **name == node.name);
    match node.phase {
        // It has only a taint of ours, which another NodeDrain lifts only while it is at work on the node.
        NodePhase::Queued => elsewhere.any(|(_, phase, _)| phase.is_active()),
        _ => elsewhere.any(|(_, phase, _)| phase != NodePhase::Queued),
    }
}
