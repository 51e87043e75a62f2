//! The step of a node that is cordoned and has no slot: it is emptied ahead, or it waits for pods to finish.

use decant_model::marks::{Declaration, NodeStage};
use decant_model::objects::{Held, Node};
use decant_model::time::Timestamp;
use decant_rules::maintenance::ahead;

use super::node::{NodeTurn, Slotless, Step};
use super::settings::{Maintenance, Settings};
use super::slot::{self, Delay, Standing};
use super::surroundings::Surroundings;
use crate::drain::DrainPhase;
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl NodeTurn {
    /// `found` holds what is on it now.
    pub(super) fn begin_ahead(&mut self, found: Vec<Held>, now: Timestamp) {
        self.note_found(found);
        self.forget_last_try();
        self.go_to(Step::WithoutSlot(Slotless::Ahead), now);
    }

    pub(super) fn drain_without_slot(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) {
        let Surroundings { view, settings, .. } = *around;
        let now = view.now;
        let is_new = self.turn.stage == NodeStage::Queued;
        let is_anothers =
            Declaration::on(node).is_some_and(|it| it.is_live(now) && !it.is_open_to(&maintenance.declarer));
        if is_new && (is_anothers || node.cordoned) {
            return self.go_to(Step::Queued { not_before: now }, now);
        }
        // Its declaration has run out, and another run has taken the node. Ours is the cordon that it will leave.
        if is_anothers || self.is_down {
            return self.go_to(Step::RESUMING, now);
        }
        let declaration = slot::wanted(node, &self.turn, Standing::WithoutSlot, maintenance, now);
        match slot::keep(node, &declaration, now, outbox) {
            Err(doing) if is_new => return self.wait_for_leave(settings, Delay::Busy(doing), now, outbox),
            Ok(()) if is_new => {
                self.create_drain(around, &self.turn.held.clone());
                self.edit(|turn| turn.keeps_cordon = false);
                return self.enter(NodeStage::Draining, Step::WithoutSlot(Slotless::Ahead), now);
            }
            // If it cannot be renewed it runs out, and the drain pauses.
            Ok(()) | Err(_) => {}
        }
        if matches!(self.step, Step::WithoutSlot(Slotless::Ahead)) && ahead::is_missed(view, node) {
            self.is_never_ahead = true;
            return self.give_back_unslotted(settings, now);
        }
        // Whatever blocks its drain is looked at again once it has a slot.
        if self.keep_cordoned(around, Some(node), outbox).is_some() && self.progress.is_empty() {
            self.progress
                .push(MoveProgress::of_node(&self.name, "it is empty, and waits for a slot".to_owned()));
        }
    }

    pub(super) fn give_back_unslotted(&mut self, settings: &Settings, now: Timestamp) {
        if matches!(self.step, Step::WithoutSlot(_)) {
            self.give_up(settings, DrainPhase::Queued, [], now);
        }
    }

    /// Whether it may give up its slot. A pod that is parked on it, or is not back yet, still needs that.
    pub(super) fn may_wait_aside(&self, around: &Surroundings<'_, '_>, node: &Node) -> bool {
        let view = around.view;
        around.peers.may_wait_aside
            && self.only_awaits_pods()
            && !self.is_down
            && !node.is_control_plane()
            && !self.parks_pods()
            && ahead::leaves_two_nodes(view, node, &[])
            && view.when_read(|| self.not_back(view)).is_some_and(|not_back| not_back.is_empty())
    }
}
