//! The scheduler. It filters nodes as the real one does, and then scores them or takes the first.

use decant_model::Name;
use decant_model::objects::{Key, Meta, Node, Pod, Stored, Trouble};
use decant_rules::comeback;
use decant_rules::fit::{Old, Placement, Room, SOME_NODE};
use decant_rules::view::ClusterView;

use super::reaction::Reaction;
use super::store::SimCluster;

enum Scheduling {
    On(Name),
    /// Once these pods are deleted. The real scheduler waits for them to go, and keeps their room for the pod.
    Preempting(Name, Vec<Key>),
    /// The pod needs something that is not modelled, such as another scheduler. It is taken to find a node.
    Unpredictable,
    Nowhere {
        objections: String,
    },
}

impl SimCluster {
    pub(super) fn schedule(&mut self, key: &Key) {
        let Some(mut pod) = self.copy_of::<Pod>(key).filter(|pod| pod.is_active() && pod.node.is_none())
        else {
            return;
        };
        let node = match self.find_node(&pod) {
            Scheduling::On(node) => node,
            Scheduling::Preempting(node, victims) => {
                victims.iter().for_each(|victim| self.delete_pod(victim));
                node
            }
            Scheduling::Unpredictable => self.some_node(),
            Scheduling::Nowhere { objections } => {
                self.creations.note_unplaced(&pod, &objections);
                self.turned_away.insert(pod.meta.uid.clone());
                self.awaiting_room.push(Reaction::Schedule(key.clone()));
                pod.trouble = Some(Box::new(Trouble::Unschedulable(objections.into())));
                return self.put(pod);
            }
        };
        self.creations.note_placed(&pod);
        self.put(Pod { node: Some(node), trouble: None, ..pod });
    }

    fn find_node(&mut self, pod: &Pod) -> Scheduling {
        if let Some(node) = self.state.controller_of(&pod.meta).and_then(|owner| owner.template_node.clone())
        {
            return Scheduling::On(node);
        }
        if let Some(objections) = comeback::unusable_claim(&self.state, pod) {
            return Scheduling::Nowhere { objections };
        }
        let view = ClusterView::new(&self.state, self.now);
        if let Some(best) = self.scoring.as_mut().and_then(|scoring| scoring.choose(&view, pod)) {
            return Scheduling::On(best);
        }
        match Placement::as_scheduler(&view).find(pod, Old::Running) {
            Room::None(objections) => Scheduling::Nowhere { objections },
            Room::Preempting(node, victims) => {
                Scheduling::Preempting(node.meta.name.clone(), victims.into_iter().map(Stored::key).collect())
            }
            room => {
                room.node().map_or(Scheduling::Unpredictable, |node| Scheduling::On(node.meta.name.clone()))
            }
        }
    }

    /// It has no allocatable resources, so no pod whose placement can be predicted fits there.
    fn some_node(&mut self) -> Name {
        let meta = Meta { name: SOME_NODE.into(), uid: SOME_NODE.into(), ..Meta::default() };
        self.put(Node { meta, ready: true, ..Node::default() });
        SOME_NODE.into()
    }
}
