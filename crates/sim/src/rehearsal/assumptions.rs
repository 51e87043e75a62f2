//! The clusters that a rehearsal starts from.

use decant_model::keys;
use decant_model::marks::{RollMark, RollStage};
use decant_model::objects::Node;
use decant_model::state::ClusterState;

use crate::node_copy;

/// The nodes that an earlier run has left in their maintenance are Ready again.
pub(crate) fn nodes_return(cluster: &ClusterState) -> ClusterState {
    let mut start = cluster.overlay();
    for node in cluster.all::<Node>() {
        let mut node = node.clone();
        let stage = RollMark::on(&node).map(|mark| mark.stage);
        node.ready |= matches!(stage, Some(RollStage::Acting | RollStage::Returning | RollStage::Recovering));
        // The simulated cluster has no controller that would lift these.
        if node.ready {
            node.taints.retain(|taint| !keys::LAGGING_TAINTS.contains(&taint.key.as_str()));
        }
        if cluster.node(&node.meta.name) != Some(&node) {
            start.apply(node.into());
        }
    }
    start
}

/// The same, with an empty copy of every node, as a node autoscaler could add.
pub(super) fn nodes_are_added(cluster: &ClusterState) -> ClusterState {
    let mut start = nodes_return(cluster);
    for node in cluster.all::<Node>() {
        start.apply(node_copy::of(cluster, node, format!("(a node like {})", node.meta.name).into()).into());
    }
    start
}
