//! The two steps at which a node waits for leave: before its drain, and again before its maintenance.

use decant_model::marks::NodeStage;
use decant_model::objects::Node;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::maintenance::going_down::{Candidate, Moment, Objection, Rule};

use super::check::{Check, Checked};
use super::cordon::CordonState;
use super::node::{NodeTurn, Slotless, Step};
use super::settings::{Maintenance, Settings, WhenBlocked};
use super::slot::{self, Delay, Standing};
use super::surroundings::Surroundings;
use crate::drain::{DrainPhase, DrainState};
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl NodeTurn {
    pub(super) fn start(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) {
        let now = around.view.now;
        let is_new = self.turn.stage == NodeStage::Queued;
        // Someone has cordoned or uncordoned it since it was chosen, so the queue thinks again.
        if is_new && matches!(self.step, Step::Starting { was_cordoned, .. } if was_cordoned != node.cordoned)
        {
            return self.go_to(Step::Queued { not_before: now }, now);
        }
        let Step::Starting { was, .. } = self.step else { return };
        // An earlier process was emptying it ahead.
        let had_no_slot = slot::own(node, maintenance).is_some_and(|it| it.has_no_slot);
        if had_no_slot && !is_new && was.is_none() && !self.is_down {
            return self.go_to(Step::WithoutSlot(Slotless::Ahead), now);
        }
        if !self.passes_check(around, maintenance, outbox) {
            return;
        }
        let candidate = self.candidate(around, maintenance, Moment::BeforeDrain);
        let declaration = slot::wanted(node, &self.turn, self.standing(), maintenance, now);
        let leave = self
            .slot
            .contend(around, node, &candidate, &declaration, outbox)
            .and_then(|()| self.slot.confirm(around, node, &candidate, &declaration, outbox));
        match leave {
            Ok(()) => {
                if self.drain.is_none() {
                    let unmoved = if is_new { self.turn.held.clone() } else { Vec::new() };
                    self.create_drain(around, &unmoved);
                }
                self.slot.forget_clearance();
                self.enter(NodeStage::Draining, Step::Draining, now);
            }
            Err(Delay::Objected { has_given_way: true, .. }) if is_new => {
                self.go_to(Step::Queued { not_before: now }, now)
            }
            Err(Delay::Objected { has_given_way: true, .. }) if let Some(was) = was => {
                self.go_to(Step::WithoutSlot(was), now)
            }
            Err(delay) => self.wait_for_leave(around.settings, delay, now, outbox),
        }
    }

    pub(super) fn await_leave(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) {
        let now = around.view.now;
        if self.is_uncordoned(around.settings, now) {
            return;
        }
        if self.has_filled_again(maintenance) || self.cordon.state == CordonState::NotYetSeen {
            return self.enter(NodeStage::Draining, Step::Draining, now);
        }
        if let Err(doing) = self.clear_release(maintenance, node, outbox) {
            return self.wait_for_leave(around.settings, Delay::Busy(doing), now, outbox);
        }
        let candidate = self.before_maintenance(around, maintenance);
        let standing =
            if self.slot.may_be_declared_down(node, maintenance) { Standing::Down } else { self.standing() };
        let declaration = slot::wanted(node, &self.turn, standing, maintenance, now);
        if let Err(delay) = self.slot.contend(around, node, &candidate, &declaration, outbox) {
            return self.give_way(around.settings, delay, now, outbox);
        }
        if !self.passes_check(around, maintenance, outbox) {
            return self.slot.forget_clearance();
        }
        match self.slot.confirm(around, node, &candidate, &declaration, outbox) {
            Ok(()) => {
                self.edit(|turn| turn.boot_id = node.boot_id.clone());
                self.enter(NodeStage::Down, Step::GoingDown, now);
            }
            Err(delay) => self.wait_for_leave(around.settings, delay, now, outbox),
        }
    }

    pub(super) fn candidate(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        moment: Moment,
    ) -> Candidate {
        Candidate { is_down: self.is_down, ..around.candidate(maintenance, &self.name, &self.turn, moment) }
    }

    pub(super) fn before_maintenance(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
    ) -> Candidate {
        let left = around.view.cluster.pods_on(&self.name).map(|pod| pod.meta.uid.clone()).collect();
        self.candidate(around, maintenance, Moment::BeforeMaintenance(left))
    }

    /// Whether a pod has landed since the drain found the node empty.
    pub(super) fn has_filled_again(&self, maintenance: &Maintenance) -> bool {
        maintenance.obeys(Rule::Empty)
            && self.drain.as_ref().is_some_and(|drain| drain.state != DrainState::Empty)
    }

    /// Whether the check of this step, if it has one, has passed.
    fn passes_check(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        outbox: &mut Outbox,
    ) -> bool {
        let now = around.view.now;
        let parks_pods = self.parks_pods();
        // A roll's check may fail just because its command has broken this very node.
        let may_be_broken = self.is_down && !maintenance.work.is_delegated();
        let check = match &mut self.step {
            Step::Starting { check, .. } => check.as_mut(),
            Step::Drained(check) if !parks_pods && !may_be_broken && maintenance.obeys(Rule::Check) => {
                Some(check)
            }
            _ => None,
        };
        let Some((check, script)) = check.zip(maintenance.check.as_ref()) else { return true };
        match check.review(&self.name, script, maintenance.node_timeout.after(self.since), now, outbox) {
            Checked::Passed => return true,
            Checked::NotYet(doing) => self.progress.push(MoveProgress::of_node(&self.name, doing)),
            Checked::Failed(why) => {
                let finding = around.settings.blocker(&self.name, Code::CommandFailed, why);
                self.give_up_waiting(around.settings, finding, now);
            }
        }
        false
    }

    fn give_way(&mut self, settings: &Settings, delay: Delay, now: Timestamp, outbox: &mut Outbox) {
        match &delay {
            Delay::Objected { objection: Objection { needs_the_node_back: true, .. }, .. } => {
                return self.give_up(settings, DrainPhase::Queued, [], now);
            }
            // What was checked before the wait says nothing of the time after it.
            Delay::Objected { .. } => self.step = Step::Drained(Check::default()),
            Delay::Busy(_) => {}
        }
        self.wait_for_leave(settings, delay, now, outbox);
    }

    /// A wait that the node's timeout ends, by giving the node back.
    pub(super) fn wait_for_leave(
        &mut self,
        settings: &Settings,
        delay: Delay,
        now: Timestamp,
        outbox: &mut Outbox,
    ) {
        let deadline = settings.node_timeout().after(self.since);
        let (finding, objection) = match delay {
            Delay::Busy(doing) if deadline > now => {
                self.progress.push(MoveProgress::of_node(&self.name, doing));
                return outbox.wake_by(deadline);
            }
            Delay::Objected { objection, .. } if deadline > now => {
                self.progress.push(MoveProgress::held_by(&self.name, objection.finding));
                return outbox.wake_by(deadline);
            }
            Delay::Busy(doing) => {
                let message = format!("{} of {doing}", settings.node_timeout_ran_out());
                (settings.blocker(&self.name, Code::WriteFailed, message), None)
            }
            Delay::Objected { objection, .. } => {
                (objection.finding.clone().at(Severity::Blocking), Some(objection))
            }
        };
        self.overdue = objection;
        self.give_up_waiting(settings, finding, now);
    }

    fn give_up_waiting(&mut self, settings: &Settings, finding: Finding, now: Timestamp) {
        match settings.when_blocked {
            WhenBlocked::GiveUp => self.give_up(settings, DrainPhase::Blocked, [finding], now),
            WhenBlocked::KeepTrying if self.is_down => self.blockers.push(finding),
            WhenBlocked::KeepTrying => self.give_up(settings, DrainPhase::Queued, [finding], now),
        }
    }
}
