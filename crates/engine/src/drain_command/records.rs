//! Keeps on each node the workloads that have been moved off it, so that a second run still waits for them.

use decant_model::marks::{self, Turn};
use decant_model::objects::{Held, Node};
use decant_model::{Name, keys};
use decant_rules::maintenance::held;
use decant_rules::view::ClusterView;
use foldhash::HashSet;

use crate::action::Action;
use crate::drain::{DrainPhase, node_writes};
use crate::lifecycle::{NodeTurn, Store};
use crate::outbox::Outbox;

#[derive(Default)]
pub(super) struct Records {
    /// Nothing is stored, as in a plan.
    pub is_off: bool,
    /// The nodes that may not be annotated. A drain goes on without the record, as kubectl's does.
    refused: HashSet<Name>,
    drained: HashSet<Name>,
}

impl Records {
    pub fn keep(&mut self, view: &ClusterView<'_>, nodes: &mut [NodeTurn], outbox: &mut Outbox) {
        for turn in nodes.iter_mut().filter(|node| node.is_active() || node.is_edited) {
            turn.is_edited = false;
            if turn.phase() == DrainPhase::Drained {
                self.drained.insert(turn.name.clone());
            }
            let Some(action) = self.write(view, &turn.name, turn.turn()) else { continue };
            let is_denied = outbox.writes.failure_of(&action).is_some_and(|failure| failure.is_denial());
            if is_denied || outbox.write_with_retry(action).is_err() {
                self.refused.insert(turn.name.clone());
                outbox.wake_by(view.now);
            }
        }
    }

    /// It only adds to what is stored, so that two drains of one node do not take turns at it.
    fn write(&self, view: &ClusterView<'_>, name: &Name, turn: &Turn) -> Option<Action> {
        if self.is_off || turn.held.is_empty() || self.refused.contains(name) {
            return None;
        }
        // The record goes with the cordon, and no pod is moved before that.
        let node = view.cluster.node(name).filter(|node| node.cordoned)?;
        let stored = Turn::of_drain_on(node).map(|stored| stored.held).unwrap_or_default();
        let is_new = |held: &&Held| stored.iter().all(|it| it.workload != held.workload);
        let new: Vec<Held> = turn.held.iter().filter(is_new).cloned().collect();
        if new.is_empty() {
            return None;
        }
        note(node, Turn { held: [stored, new].concat(), ..turn.clone() })
    }
}

fn note(node: &Node, turn: Turn) -> Option<Action> {
    let text = (!turn.held.is_empty()).then(|| Name::from(marks::encode(&turn)));
    node_writes::note_turn(node, keys::DRAIN_TURN, text.as_ref())
}

impl Store for Records {
    fn holds(&self, view: &ClusterView<'_>, name: &Name, turn: &Turn) -> bool {
        self.write(view, name, turn).is_none()
    }

    /// What befalls a workload once it has been seen back is no longer this node's concern.
    fn last_write(&self, view: &ClusterView<'_>, node: &Node) -> Option<Action> {
        let name = &node.meta.name;
        let is_prunable = !self.is_off && self.drained.contains(name) && !self.refused.contains(name);
        let mut stored = Turn::of_drain_on(node).filter(|_| is_prunable)?;
        stored.held.retain(|held| held::not_back(view, name, held, &[]).is_some());
        note(node, stored)
    }
}
