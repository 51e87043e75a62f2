//! The scheduler. It filters nodes as the real one does, and takes the first that passes instead of scoring.

use decant_model::Name;
use decant_model::objects::{Key, Meta, Node, Pod, Trouble};
use decant_rules::fit::{Old, Placement, Room};
use decant_rules::view::ClusterView;

use super::chore::Chore;
use super::store::SimCluster;

/// Stands for whichever node takes a pod whose placement cannot be predicted.
const SOME_NODE: &str = "(some node)";

impl SimCluster {
    pub(super) fn schedule(&mut self, key: &Key) {
        let Some(mut pod) = self.copy_of::<Pod>(key).filter(|pod| pod.is_active() && pod.node.is_none())
        else {
            return;
        };
        match self.find_node(&pod) {
            Ok(node) => {
                self.creations.note_placed(&pod);
                pod.node = Some(node.unwrap_or_else(|| self.some_node()));
                pod.trouble = None;
            }
            Err(objections) => {
                self.creations.note_unplaced(&pod, &objections);
                self.awaiting_room.push(Chore::Schedule(key.clone()));
                pod.trouble = Some(Trouble::Unschedulable(objections.into()));
            }
        }
        self.put(pod);
    }

    /// A node, none that can be named, or the objections to every node.
    fn find_node(&self, pod: &Pod) -> Result<Option<Name>, String> {
        if let Some(node) = self.state.controller_of(&pod.meta).and_then(|owner| owner.template_node.clone())
        {
            return Ok(Some(node));
        }
        let view = ClusterView::new(&self.state, self.now);
        match Placement::as_scheduler(&view).find(pod, Old::Running) {
            Room::None(objections) => Err(objections),
            room => Ok(room.node().map(|node| node.meta.name.clone())),
        }
    }

    fn some_node(&mut self) -> Name {
        let meta = Meta { name: SOME_NODE.into(), uid: SOME_NODE.into(), ..Meta::default() };
        self.put(Node { meta, ready: true, ..Node::default() });
        SOME_NODE.into()
    }
}
