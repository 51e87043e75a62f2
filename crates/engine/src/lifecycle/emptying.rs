//! The steps before a node goes down: it gets a slot, is drained, and waits for leave. Until then it can be given back.

use decant_model::marks::NodeStage;
use decant_model::objects::{Held, Node, ObjectRef};
use decant_model::policy::{Downtime, Until};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::going_down::{self, Candidate, Moment, Objection, Rule};
use decant_rules::held;
use decant_rules::remedy::Remedy;

use super::check::{Check, Checked};
use super::cordon::{self, Cordon, CordonState};
use super::node::{NodeTurn, Step};
use super::settings::{Maintenance, Settings, WhenBlocked};
use super::slot::{self, Delay, Standing};
use super::surroundings::Surroundings;
use crate::drain::wind_down::WindDown;
use crate::drain::{Drain, DrainPhase, DrainState};
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

/// How long a node that nobody watches is left alone, once it has waited in vain to go down.
const REST_AFTER_TIMEOUT: Period = Period::seconds(600);
/// How long a node that is given back keeps its slot, for the scheduler to place the pods that were parked.
const SCHEDULING_PATIENCE: Period = Period::seconds(10);

impl NodeTurn {
    /// Begins its turn. `found` holds what is on it now, and `is_checked_first` has `--check` run before anything else.
    pub(super) fn begin(&mut self, around: &Surroundings<'_, '_>, found: Vec<Held>, is_checked_first: bool) {
        let now = around.view.now;
        let node = around.view.cluster.node(&self.name);
        let unmoved: Vec<Held> = found
            .iter()
            .filter(|it| self.turn.held.iter().all(|held| held.workload != it.workload))
            .cloned()
            .collect();
        for held in &mut self.turn.held {
            held.parked = found.iter().any(|it| it.parked && it.workload == held.workload);
        }
        self.hold(found);
        self.findings.retain(|finding| !finding.blocks());
        self.cordon = Cordon::default();
        let Some(maintenance) = &around.settings.maintenance else {
            self.create_drain(around, &unmoved);
            return self.enter(NodeStage::Draining, Step::Draining, now);
        };
        let was_cordoned = node.is_some_and(|node| node.cordoned);
        // A NodeDrain's cordon is asked about again at the end, since that NodeDrain may be gone by then.
        let keeps_cordon = node.is_some_and(|node| {
            node.cordoned && node.drain_state.is_none() && slot::own(node, maintenance).is_none()
        });
        self.edit(|turn| turn.keeps_cordon = keeps_cordon);
        self.drop_drain();
        let check = (is_checked_first || self.parks_pods()).then(Check::default);
        self.go_to(Step::Starting { check, was_cordoned }, now);
    }

    /// A pod that is parked is down from its eviction on, so for such a node the check that counts comes first.
    fn parks_pods(&self) -> bool {
        self.turn.held.iter().any(|held| held.parked)
    }

    pub(super) fn create_drain(&mut self, around: &Surroundings<'_, '_>, unmoved: &[Held]) {
        let mut options = around.settings.drain.clone();
        let mut terms = around.terms.clone();
        if let Some(maintenance) = &around.settings.maintenance {
            let node = around.view.cluster.node(&self.name);
            options.policy.node_returns =
                !node.is_some_and(|node| self.keeps_cordon(around, maintenance, node));
            terms.deadline = options.deadline_from(around.view.now);
        }
        self.drain = Some(Box::new(Drain::new(around.view, self.name.clone(), options, terms, unmoved)));
    }

    pub(super) fn keeps_cordon(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
    ) -> bool {
        let trail = around.settings.drain.trail.as_ref();
        let is_foreign = self.turn.keeps_cordon
            || cordon::is_wanted_by_another(around.view, node, &maintenance.declarer, trail);
        node.cordoned && (is_foreign || !node.has_our_cordon())
    }

    pub(super) fn candidate(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        moment: Moment,
    ) -> Candidate {
        Candidate { is_down: self.is_down, ..around.candidate(maintenance, &self.name, &self.turn, moment) }
    }

    fn standing(&self) -> Standing {
        if self.is_down { Standing::Down } else { Standing::Declared }
    }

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
            Err(delay) => self.wait_for_leave(around.settings, delay, now, outbox),
        }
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
        let check = match &mut self.step {
            Step::Starting { check, .. } => check.as_mut(),
            Step::Drained(check) if !parks_pods && !self.is_down && maintenance.obeys(Rule::Check) => {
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
                self.give_up(around.settings, DrainPhase::Blocked, [finding], now);
            }
        }
        false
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
        match settings.when_blocked {
            WhenBlocked::GiveUp => self.give_up(settings, DrainPhase::Blocked, [finding], now),
            WhenBlocked::KeepTrying if self.is_down => self.blockers.push(finding),
            WhenBlocked::KeepTrying => self.give_up(settings, DrainPhase::Queued, [finding], now),
        }
    }

    pub(super) fn drain_in_slot(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) {
        let now = around.view.now;
        if self.cordon.state != CordonState::Lifted && !self.slot.is_granted(node, maintenance, now) {
            return self.go_to(Step::Starting { check: None, was_cordoned: true }, now);
        }
        // If it cannot be renewed it runs out, and the drain pauses.
        let _ =
            slot::keep(node, &slot::wanted(node, &self.turn, self.standing(), maintenance, now), now, outbox);
        self.drain(around, Some(node), outbox);
    }

    /// Cordons the node, and follows its drain until it is empty.
    pub(super) fn drain(&mut self, around: &Surroundings<'_, '_>, node: Option<&Node>, outbox: &mut Outbox) {
        let Surroundings { view, settings, .. } = *around;
        let now = view.now;
        if self.is_uncordoned(settings, now) {
            return;
        }
        if self.drain.is_none() {
            self.create_drain(around, &[]);
            outbox.wake_by(now);
        }
        let Some(drain) = &mut self.drain else { return };
        if self.cordon.state != CordonState::Seen && !around.store.holds(view, &self.name, &self.turn) {
            return self.wait_for_leave(
                settings,
                Delay::Busy("recording its progress".to_owned()),
                now,
                outbox,
            );
        }
        let trail = settings.drain.trail.as_ref().filter(|_| !self.turn.keeps_cordon);
        if let Err(failure) = self.cordon.set(view, node, trail, settings, outbox) {
            drain.block(failure, now, outbox);
        }
        match drain.state {
            DrainState::Emptying | DrainState::Detaching => self.since = now,
            DrainState::Blocked if settings.when_blocked == WhenBlocked::KeepTrying => self.since = now,
            DrainState::Blocked => self.give_up(settings, DrainPhase::Blocked, [], now),
            DrainState::Empty => self.end_drain(around, node, outbox),
        }
    }

    /// A node that is down is cordoned again instead.
    fn is_uncordoned(&mut self, settings: &Settings, now: Timestamp) -> bool {
        let is_uncordoned = self.cordon.state == CordonState::Lifted && !self.is_down;
        if is_uncordoned {
            let message = "someone cleared spec.unschedulable during the drain";
            self.drain.iter_mut().for_each(|drain| drain.findings.clear());
            self.give_up(
                settings,
                DrainPhase::Stopped,
                [settings.blocker(&self.name, Code::NodeUncordoned, message)],
                now,
            );
        }
        is_uncordoned
    }

    /// An empty node is drained once no pod that has left it can come back in its successor.
    fn end_drain(&mut self, around: &Surroundings<'_, '_>, node: Option<&Node>, outbox: &mut Outbox) {
        let Surroundings { view, settings, .. } = *around;
        let policy = &settings.drain.policy;
        let awaits_successors = match &settings.maintenance {
            Some(maintenance) => maintenance.obeys(Rule::NoSuccessor),
            // Such a drain has to end wherever kubectl's would.
            None => {
                (policy.downtime != Downtime::Any || policy.until == Until::Replaced)
                    && around.terms.deadline.is_none()
            }
        };
        let node = node.filter(|_| awaits_successors);
        let Some(awaited) = view.when_read(|| going_down::awaited_successor(view, node?, &self.turn.held))
        else {
            return;
        };
        let deadline = policy.ready_timeout.after(self.since);
        match (awaited, settings.when_blocked) {
            (None, _) if settings.maintenance.is_none() => {
                self.enter(NodeStage::Drained, Step::Ended(DrainPhase::Drained), view.now)
            }
            (None, _) => {
                self.note_parked_pods(around);
                self.enter(NodeStage::Drained, Step::Drained(Check::default()), view.now);
            }
            (Some(finding), _) if deadline > view.now => {
                self.progress.push(MoveProgress::held_by(&self.name, finding));
                outbox.wake_by(deadline);
            }
            (Some(finding), WhenBlocked::KeepTrying) => self.blockers.push(finding.at(Severity::Blocking)),
            (Some(finding), WhenBlocked::GiveUp) => {
                self.give_up(settings, DrainPhase::Blocked, [finding.at(Severity::Blocking)], view.now)
            }
        }
    }

    /// A pod can find no node for reasons that were not foreseen.
    fn note_parked_pods(&mut self, around: &Surroundings<'_, '_>) {
        let is_parked = |held: &Held| !held.parked && held::is_turned_away(around.view, held);
        if self.turn.held.iter().any(is_parked) {
            self.edit(|turn| turn.held.iter_mut().for_each(|held| held.parked |= is_parked(held)));
        }
    }

    /// Whether a pod has landed since the drain found the node empty.
    pub(super) fn has_filled_again(&self, maintenance: &Maintenance) -> bool {
        maintenance.obeys(Rule::Empty)
            && self.drain.as_ref().is_some_and(|drain| drain.state != DrainState::Empty)
    }

    pub(super) fn before_maintenance(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
    ) -> Candidate {
        let left = around.view.cluster.pods_on(&self.name).map(|pod| pod.meta.uid.clone()).collect();
        self.candidate(around, maintenance, Moment::BeforeMaintenance(left))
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
            self.go_to(Step::GivingBack(WindDown::new(vec![self.name.clone()], false, now), then), now);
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
        let Step::GivingBack(wind_down, then) = &mut self.step else { return };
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
            None => self.enter(NodeStage::Queued, step, view.now),
            // It could not be uncordoned, so the next try takes it up as a node in mid-drain.
            Some(_) if then == DrainPhase::Queued => {
                self.go_to(Step::Starting { check: None, was_cordoned: true }, view.now)
            }
            Some(_) => self.go_to(step, view.now),
        }
    }

    /// A node autoscaler may remove a node at any time.
    pub(super) fn leave_deleted(&mut self, when: &str, now: Timestamp) {
        let remedy = Remedy::advice("see that any node that took its place is up to date");
        let node = ObjectRef::node(&self.name);
        let message = format!("it was deleted {when}");
        self.leave_out(Finding::new(Code::NodeLeftOut, Severity::Warning, node, message, remedy), now);
    }
}
