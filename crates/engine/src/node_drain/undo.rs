//! What a NodeDrain takes back when it is stopped or deleted, and what it leaves to other NodeDrains.

use decant_model::Name;
use decant_model::objects::{NodeDrain, NodePhase};
use decant_rules::view::ClusterView;

use super::phases::{is_stopped, phases};
use crate::drain::Restore;

/// Ends the moves, and keeps every cordon.
pub(super) fn on_stop(view: &ClusterView<'_>, drain: &NodeDrain) -> Restore {
    let names: Vec<_> = drain.status.nodes.iter().map(|node| node.name.clone()).collect();
    Restore::in_operator(names.clone(), names, queued_by_others(view, drain), view.now)
}

/// Restores the nodes that no other NodeDrain holds.
pub(super) fn on_deletion(view: &ClusterView<'_>, drain: &NodeDrain) -> Restore {
    let is_held =
        |name: &Name| phases(view.cluster).any(|(held, phase, _)| held == name && phase != NodePhase::Queued);
    let own: Vec<_> =
        drain.status.nodes.iter().filter(|node| !is_held(&node.name) && !node.reopened).collect();
    let names = own.iter().map(|node| node.name.clone()).collect();
    // Whoever cordoned a node that we never started, it was not this NodeDrain.
    let unstarted =
        own.iter().filter(|node| node.phase == NodePhase::Queued).map(|node| node.name.clone()).collect();
    Restore::in_operator(names, unstarted, queued_by_others(view, drain), view.now)
}

/// The nodes that wait their turn in another NodeDrain, which is still going.
fn queued_by_others(view: &ClusterView<'_>, drain: &NodeDrain) -> Vec<Name> {
    let others = view.cluster.all::<NodeDrain>().filter(|other| other.meta.uid != drain.meta.uid);
    let going = others.filter(|other| other.meta.deleted.is_none() && !is_stopped(other));
    let queued = going.flat_map(|other| &other.status.nodes).filter(|node| node.phase == NodePhase::Queued);
    queued.map(|node| node.name.clone()).collect()
}
