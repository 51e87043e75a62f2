//! What the NodeDrains' statuses say about nodes.

use decant_model::Name;
use decant_model::objects::{NodeDrain, NodePhase};
use decant_model::state::ClusterState;

/// Each node's phase in each NodeDrain that is not being deleted.
pub(super) fn phases(cluster: &ClusterState) -> impl Iterator<Item = (&Name, NodePhase, &NodeDrain)> {
    let drains = cluster.all::<NodeDrain>().filter(|drain| drain.meta.deleted.is_none());
    drains.flat_map(|drain| {
        let nodes = drain.status.nodes.iter().filter(|node| !node.reopened);
        nodes.map(move |node| (&node.name, node.phase, drain))
    })
}

/// Whether a NodeDrain is emptying this node.
pub(crate) fn is_draining(cluster: &ClusterState, name: &Name) -> bool {
    let drains = cluster.all::<NodeDrain>().filter(|drain| drain.spec.is_ok());
    drains.flat_map(|drain| &drain.status.nodes).any(|node| node.name == *name && node.phase.is_active())
}
