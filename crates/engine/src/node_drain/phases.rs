//! What the NodeDrains' statuses say about nodes.

use decant_model::Name;
use decant_model::objects::{NodeDrain, NodePhase, NodeStatus};
use decant_model::state::ClusterState;
use decant_rules::remedy::Reader;

/// Each node that is still the concern of a NodeDrain that is not being deleted.
pub(super) fn statuses(cluster: &ClusterState) -> impl Iterator<Item = (&NodeStatus, &NodeDrain)> {
    let drains = cluster.all::<NodeDrain>().filter(|drain| drain.meta.deleted.is_none());
    drains.flat_map(|drain| {
        drain.status.nodes.iter().filter(|node| !node.reopened).map(move |node| (node, drain))
    })
}

/// The same, with only each node's name and phase.
pub(super) fn phases(cluster: &ClusterState) -> impl Iterator<Item = (&Name, NodePhase, &NodeDrain)> {
    statuses(cluster).map(|(node, drain)| (&node.name, node.phase, drain))
}

/// Whether a NodeDrain is emptying this node.
pub(crate) fn is_draining(cluster: &ClusterState, name: &Name) -> bool {
    let drains = cluster.all::<NodeDrain>().filter(|drain| drain.spec.is_ok());
    drains.flat_map(|drain| &drain.status.nodes).any(|node| node.name == *name && node.phase.is_active())
}

/// Who reads what the operator says about a move off this node.
pub fn reader_for(cluster: &ClusterState, node: &Name) -> Reader {
    let mut drains = phases(cluster).filter(|(name, phase, _)| *name == node && *phase != NodePhase::Queued);
    drains.next().map_or(Reader::Operator, |(.., drain)| Reader::of_node_drain(drain))
}
