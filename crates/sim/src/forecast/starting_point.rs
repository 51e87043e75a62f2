//! The cluster that a play starts from.

use decant_model::marks::{Declaration, Declarer, NodeStage, RollMark};
use decant_model::objects::Node;
use decant_model::state::ClusterState;
use decant_model::{Name, keys};

/// The nodes that are in their maintenance come back: those of `own` for this play to finish, and those that
/// another run is seeing to altogether. One that has been left down stays so.
pub(super) fn of(cluster: &ClusterState, own: &[Name]) -> ClusterState {
    let mut start = cluster.overlay();
    for node in cluster.all::<Node>() {
        let mut node = node.clone();
        let mark = RollMark::on(&node);
        let declarer = Declaration::on(&node).map(|it| it.by);
        let is_in_our_roll = mark.is_some() && own.contains(&node.meta.name);
        let is_seen_to = match &declarer {
            None | Some(Declarer::Nobody) => false,
            Some(Declarer::Roll) => !is_in_our_roll && mark.as_ref().is_some_and(|it| !it.is_stopped),
            Some(Declarer::NodeDrain(_)) => true,
        };
        if is_in_our_roll {
            node.ready |= mark.is_some_and(|it| it.turn.is_down() || it.turn.stage == NodeStage::Recovering);
        }
        if is_seen_to {
            node.ready = true;
            // Whether one of the play's own nodes is left out goes by its cordon.
            node.cordoned &= own.contains(&node.meta.name);
            node.meta.annotations = node.meta.annotations.with(keys::ROLL, None);
        }
        if is_seen_to || is_in_our_roll {
            node.meta.annotations = node.meta.annotations.with(keys::DOWN, None);
        }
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
