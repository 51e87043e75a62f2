//! The ways in which a node's turn ends before its maintenance.

use decant_model::marks::NodeStage;
use decant_model::objects::{Held, ObjectRef};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::maintenance::{held, pacing};
use decant_rules::remedy::Remedy;

use super::node::{NodeTurn, Step};
use super::settings::{Maintenance, Settings, WhenBlocked};
use super::surroundings::Surroundings;
use super::{cordon, slot};
use crate::drain::DrainPhase;
use crate::drain::wind_down::WindDown;
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

/// How long a node that nobody watches is left alone, once it has waited in vain to go down.
const REST_AFTER_TIMEOUT: Period = Period::seconds(600);
/// How long a node that is given back keeps its slot, for the scheduler to place the pods that were parked.
const SCHEDULING_PATIENCE: Period = Period::seconds(10);

impl NodeTurn {
    /// It is blocked before its maintenance. The run goes on without it if it can, though no worker may pass a
    /// control-plane node.
    pub(super) fn pass_or_stop(
        &mut self,
        around: &Surroundings<'_, '_>,
        findings: impl IntoIterator<Item = Finding>,
    ) {
        let Surroundings { view, settings, .. } = *around;
        self.is_passed_over = around.peers.may_be_passed
            && !self.is_down
            && !pacing::is_control_plane(view.cluster, &self.name);
        match settings.when_blocked {
            WhenBlocked::GiveUp => self.give_up(settings, DrainPhase::Blocked, findings, view.now),
            WhenBlocked::KeepTrying if self.is_passed_over => {
                self.give_up(settings, DrainPhase::Queued, findings, view.now)
            }
            WhenBlocked::KeepTrying => {}
        }
    }

    /// Ends its turn before any maintenance. A node that was to come back is given back, unless it is down.
    pub(super) fn give_up(
        &mut self,
        settings: &Settings,
        then: DrainPhase,
        findings: impl IntoIterator<Item = Finding>,
        now: Timestamp,
    ) {
        let of_drain = self.drain.as_ref().filter(|_| matches!(self.step, Step::Draining));
        self.findings.extend(of_drain.into_iter().flat_map(|drain| drain.findings.clone()).chain(findings));
        self.blockers.clear();
        if settings.maintenance.is_none() || self.is_down {
            self.halt(then, []);
        } else {
            let wind_down = WindDown::new(vec![self.name.clone()], false, now);
            let was = if let Step::WithoutSlot(why) = self.step { Some(why) } else { None };
            self.go_to(Step::GivingBack { wind_down, was, then }, now);
        }
    }

    pub(super) fn follow_giving_back(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        outbox: &mut Outbox,
    ) {
        let view = around.view;
        let has_begun = self.turn.stage != NodeStage::Queued;
        let node = view.cluster.node(&self.name).filter(|_| has_begun);
        let reopening = view.when_read(|| self.reopening(around, maintenance, node?));
        let Step::GivingBack { wind_down, then, .. } = &mut self.step else { return };
        // The run was stopped before it had seen that an earlier one left the node down.
        if self.is_down {
            let then = if *then == DrainPhase::Queued { DrainPhase::Stopped } else { *then };
            return self.halt(then, []);
        }
        let Some(reopening) = reopening else { return };
        self.progress = wind_down.reconcile(around.context, outbox, |_, _| reopening.clone());
        let Some(leftovers) = wind_down.leftovers() else { return };

        let patience_ends = SCHEDULING_PATIENCE.after(self.since);
        let is_parked = |held: &Held| held.parked && held::awaits_a_node(view, held);
        if has_begun && patience_ends > view.now && self.turn.held.iter().any(is_parked) {
            return outbox.wake_by(patience_ends);
        }
        let (leftovers, then) = (leftovers.to_vec(), *then);
        let keeps_trying = around.settings.when_blocked == WhenBlocked::KeepTrying;
        // The next node must not add to what this one has cost.
        let not_back = if self.is_passed_over && has_begun { self.not_back(view) } else { Vec::new() };
        if !not_back.is_empty() {
            let deadline = around.settings.drain.policy.ready_timeout.after(self.since);
            if deadline > view.now || keeps_trying {
                self.progress.extend(not_back.iter().map(MoveProgress::of_workload));
                self.blockers.extend(not_back.iter().filter(|_| deadline <= view.now).map(NotBack::overdue));
                return outbox.wake_if_due_later(deadline);
            }
            self.is_passed_over = false;
        }
        self.findings.extend(leftovers);
        let step = match then {
            DrainPhase::Queued if self.findings.iter().any(Finding::blocks) => {
                Step::Queued { not_before: REST_AFTER_TIMEOUT.after(view.now) }
            }
            DrainPhase::Queued => Step::Queued { not_before: view.now },
            DrainPhase::Stopped if !has_begun => Step::Queued { not_before: view.now },
            phase => Step::Ended(phase),
        };
        match reopening {
            None if then == DrainPhase::LeftOut => self.enter(NodeStage::LeftOut, step, view.now),
            None => self.enter(NodeStage::Queued, step, view.now),
            // It could not be uncordoned, so the next try takes it up as a node in mid-drain.
            Some(_) if then == DrainPhase::Queued || (then == DrainPhase::LeftOut && keeps_trying) => {
                self.go_to(Step::RESUMING, view.now)
            }
            Some(_) => self.go_to(step, view.now),
        }
    }

    /// Gives the node back for good if, since its turn began, someone has said that it is to have no maintenance.
    pub(super) fn leave_out_if_unwanted(&mut self, around: &Surroundings<'_, '_>, maintenance: &Maintenance) {
        let Surroundings { view, settings, .. } = *around;
        let may_be_left_out = !maintenance.are_nodes_named && !self.is_down && self.is_before_maintenance();
        let Some(node) = view.cluster.node(&self.name).filter(|_| may_be_left_out) else { return };
        // With a slot, it is rolled beside another's drain, and stays cordoned.
        let is_anothers = matches!(self.step, Step::WithoutSlot(_))
            && slot::own(node, maintenance).is_some()
            && cordon::is_wanted_by_another(
                view,
                node,
                &maintenance.declarer,
                settings.drain.drained_by.as_ref(),
            );
        let reason = if node.is_skipped() {
            cordon::SKIPPED
        } else if is_anothers {
            "someone else has begun to drain it"
        } else {
            return;
        };
        self.give_up(settings, DrainPhase::LeftOut, [cordon::left_out(node, reason)], view.now);
    }

    /// A node autoscaler may remove a node at any time.
    pub(super) fn leave_deleted(&mut self, when: &str, now: Timestamp) {
        let remedy = Remedy::advice("see that any node that took its place is up to date");
        let node = ObjectRef::node(&self.name);
        let message = format!("it was deleted {when}");
        self.leave_out(Finding::new(Code::NodeLeftOut, Severity::Warning, node, message, remedy), now);
    }
}
