//! When a node starts: as soon as there is a slot for it or, while another is down, ahead of that.

use decant_model::Name;
use decant_model::marks::NodeStage;
use decant_model::text::count;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_rules::maintenance::going_down::{Objection, Rule};

use super::choice::{self, Choice, found_on};
use super::failed_search::FailedSearch;
use super::node::{NodeTurn, Place, Step};
use super::ramp::Ramp;
use super::settings::{Maintenance, Settings};
use super::surroundings::Surroundings;
use crate::outbox::Outbox;

/// How long nodes stay emptied ahead while none has a slot. They may be the very reason why none gets one.
const AHEAD_PATIENCE: Period = Period::seconds(10);
/// A pod that goes ahead may find only queued nodes, and then moves twice. One node in this many is worth that.
const NODES_FOR_ONE_MOVED_TWICE: usize = 5;

pub(super) struct Queue {
    /// How many nodes may have a slot. With none, no further node starts.
    pub slots: usize,
    pub ramp: Ramp,
    /// `--check` has to pass before the first node, unless a node is out, with which it would not.
    pub needs_first_check: bool,
    pub hold: Option<Hold>,
    /// Since when no node has had a slot.
    idle_since: Option<Timestamp>,
    /// The last search for a node to empty ahead, if it found none.
    failed_look_ahead: Option<FailedSearch>,
    /// How many nodes have been emptied ahead onto nodes that are queued.
    moved_twice: usize,
    /// The last search for a slot's node, if it found no room.
    failed_search: Option<FailedSearch>,
}

/// Why no node starts, though there is a slot for one.
pub(crate) struct Hold {
    pub node: Name,
    pub objection: Objection,
    /// Since when the run has had nothing else to do.
    pub since: Timestamp,
}

fn count_in(nodes: &[NodeTurn], place: Place) -> usize {
    nodes.iter().filter(|node| node.place() == Some(place)).count()
}

impl Queue {
    pub fn new(settings: &Settings, slots: usize, needs_first_check: bool) -> Self {
        let ramp = Ramp::new(settings);
        Self {
            slots,
            ramp,
            needs_first_check,
            hold: None,
            idle_since: None,
            failed_look_ahead: None,
            moved_twice: 0,
            failed_search: None,
        }
    }

    fn limit(&self) -> usize {
        self.slots.min(self.ramp.limit)
    }

    /// What keeps `auto` from taking more nodes now.
    pub fn limited_by(&self) -> Option<String> {
        // A record that is being written holds the next node only for a moment.
        match self.hold.as_ref().filter(|hold| hold.objection.finding.code != Code::WriteFailed) {
            _ if self.slots == 0 => None,
            Some(hold) => Some(hold.objection.finding.message.clone()),
            None if self.ramp.limit < self.slots => {
                Some(format!("the limit has grown to {} so far", count(self.ramp.limit, "node")))
            }
            None => Some(format!(
                "at most {} may be down, since auto stops at a third of the nodes",
                count(self.slots, "node")
            )),
        }
    }

    /// Begins the turns of as many nodes as may start now, and returns their places in the run.
    pub fn start_nodes(
        &mut self,
        around: &Surroundings<'_, '_>,
        nodes: &mut [NodeTurn],
        outbox: &mut Outbox,
    ) -> Vec<usize> {
        for search in self.failed_search.iter_mut().chain(&mut self.failed_look_ahead) {
            search.note(around.context.changed);
        }
        let mut started = self.fill_slots(around, nodes, outbox);
        if let Some(maintenance) = &around.settings.maintenance {
            started.extend(self.look_ahead(around, maintenance, nodes, outbox));
            self.give_back_if_idle(around, nodes, outbox);
        }
        started
    }

    fn fill_slots(
        &mut self,
        around: &Surroundings<'_, '_>,
        nodes: &mut [NodeTurn],
        outbox: &mut Outbox,
    ) -> Vec<usize> {
        let view = around.view;
        if self.failed_search.as_ref().is_some_and(|search| search.still_stands(nodes, view.now, outbox)) {
            return Vec::new();
        }
        self.failed_search = None;
        let earlier_hold = self.hold.take();
        let mut started = Vec::new();
        while count_in(nodes, Place::Slot) < self.limit() {
            match view.when_read(|| choice::for_a_slot(around, nodes, outbox)).unwrap_or(Choice::Nobody) {
                Choice::Nobody => break,
                Choice::Held(node, objection) => {
                    let is_idle = nodes.iter().all(|node| !node.is_active() || node.wants_a_slot());
                    let since = earlier_hold.filter(|_| is_idle).map_or(view.now, |hold| hold.since);
                    let lacks_room = objection.rule == Rule::Room && !is_idle;
                    self.failed_search = lacks_room.then(|| FailedSearch::at(nodes, view.now));
                    self.hold = Some(Hold { node, objection, since });
                    break;
                }
                Choice::LeaveOut(place, finding) => nodes[place].leave_out(finding, view.now),
                Choice::Start(place) if self.start(around, &mut nodes[place], Place::Slot, outbox) => {
                    started.push(place)
                }
                Choice::Start(_) => break,
            }
        }
        started
    }

    fn look_ahead(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        nodes: &mut [NodeTurn],
        outbox: &mut Outbox,
    ) -> Vec<usize> {
        let Surroundings { view, settings, .. } = *around;
        let is_going_well =
            |node: &NodeTurn| node.is_active() && node.turn.stage >= NodeStage::Down && !node.is_blocked();
        // Such a node may be about to be without a slot again, or still is.
        let is_in_between = |node: &NodeTurn| {
            node.turn.is_under_way() && matches!(node.step, Step::Starting { .. } | Step::GivingBack { .. })
        };
        let lacks_room = self.hold.as_ref().is_some_and(|hold| hold.objection.rule == Rule::Room);
        let is_due = self.slots > 0
            && !lacks_room
            && !nodes.iter().any(is_in_between)
            && settings.drain.deadline.is_none()
            && nodes.iter().any(is_going_well);
        // As many as the ramp is about to allow.
        let limit = settings.pacing.ahead.unwrap_or(self.slots.min(self.ramp.limit.saturating_mul(2)));
        let mut started = Vec::new();
        while is_due && count_in(nodes, Place::Ahead) < limit {
            if self
                .failed_look_ahead
                .as_ref()
                .is_some_and(|search| search.still_stands(nodes, view.now, outbox))
            {
                break;
            }
            let due = limit - count_in(nodes, Place::Ahead);
            let Some(chosen) =
                view.when_read(|| choice::to_empty_ahead(around, maintenance, nodes, due, outbox))
            else {
                break;
            };
            let moves_twice =
                chosen.is_some_and(|place| choice::would_move_twice(around, nodes, &nodes[place]));
            let is_too_dear =
                moves_twice && self.moved_twice >= nodes.len().div_ceil(NODES_FOR_ONE_MOVED_TWICE);
            let Some(place) = chosen.filter(|_| !is_too_dear) else {
                self.failed_look_ahead = Some(FailedSearch::at(nodes, view.now));
                break;
            };
            if !self.start(around, &mut nodes[place], Place::Ahead, outbox) {
                break;
            }
            self.moved_twice += usize::from(moves_twice && nodes[place].is_before_maintenance());
            started.push(place);
        }
        started
    }

    /// Returns false if something has yet to be read.
    fn start(
        &self,
        around: &Surroundings<'_, '_>,
        node: &mut NodeTurn,
        place: Place,
        outbox: &mut Outbox,
    ) -> bool {
        let view = around.view;
        let before = around.settings.maintenance.as_ref().and_then(|it| it.before.as_ref());
        if let Some(script) = before.filter(|_| node.is_queued() && !node.has_run_before) {
            node.run_before(script, place, view.now, outbox);
            return true;
        }
        let Some(found) = view.when_read(|| found_on(around, &node.name, place == Place::Slot)) else {
            return false;
        };
        node.is_passed_over = false;
        match place {
            Place::Slot => node.begin(around, found, self.needs_first_check),
            Place::Ahead => node.begin_ahead(found, view.now),
        }
        true
    }

    fn give_back_if_idle(
        &mut self,
        around: &Surroundings<'_, '_>,
        nodes: &mut [NodeTurn],
        outbox: &mut Outbox,
    ) {
        let now = around.view.now;
        let is_stranded = |node: &NodeTurn| matches!(node.step, Step::WithoutSlot(_)) && node.wants_a_slot();
        let is_idle = count_in(nodes, Place::Slot) == 0 && nodes.iter().any(is_stranded);
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or(now));
        let Some(deadline) = self.idle_since.map(|since| AHEAD_PATIENCE.after(since)) else { return };
        if deadline <= now {
            for node in nodes.iter_mut().filter(|node| is_stranded(node)) {
                node.is_never_ahead = true;
                node.give_back_unslotted(around.settings, now);
            }
        }
        outbox.wake_by(deadline.max(now));
    }
}
