//! The steps that empty a node: its turn begins, it is cordoned, and its drain is followed to the end.

use decant_model::marks::NodeStage;
use decant_model::objects::{Held, Node};
use decant_model::policy::Until;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Severity};
use decant_rules::maintenance::going_down::{self, Rule};
use decant_rules::maintenance::held;

use super::check::Check;
use super::cordon::{self, Cordon, CordonState};
use super::node::{NodeTurn, Slotless, Step};
use super::settings::{Maintenance, Settings, WhenBlocked};
use super::slot::{self, Delay, Standing};
use super::surroundings::Surroundings;
use crate::drain::{Drain, DrainPhase, DrainState};
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl NodeTurn {
    /// Begins its turn in a slot. `found` holds what is on it now, and `is_checked_first` has `--check` run before
    /// anything else.
    pub(super) fn begin(&mut self, around: &Surroundings<'_, '_>, found: Vec<Held>, is_checked_first: bool) {
        let now = around.view.now;
        let node = around.view.cluster.node(&self.name);
        let unmoved = self.note_found(found);
        let maintenance = around.settings.maintenance.as_ref();
        let is_checked_first =
            is_checked_first && maintenance.is_some_and(|it| it.check_between_nodes().is_some());
        let check = (is_checked_first || self.parks_pods()).then(Check::default);
        if let Step::WithoutSlot(was) = self.step {
            return self.go_to(Step::Starting { check, was_cordoned: true, was: Some(was) }, now);
        }
        self.forget_last_try();
        let Some(maintenance) = maintenance else {
            self.create_drain(around, &unmoved);
            return self.enter(NodeStage::Draining, Step::Draining, now);
        };
        let was_cordoned = node.is_some_and(|node| node.cordoned);
        // A NodeDrain's cordon is asked about again at the end, since that NodeDrain may be gone by then.
        let keeps_cordon = node.is_some_and(|node| {
            node.cordoned && node.drain_state.is_none() && slot::own(node, maintenance).is_none()
        });
        self.edit(|turn| turn.keeps_cordon = keeps_cordon);
        self.go_to(Step::Starting { check, was_cordoned, was: None }, now);
    }

    /// Adds what is on it now to its record, and returns what is new.
    pub(super) fn note_found(&mut self, found: Vec<Held>) -> Vec<Held> {
        let is_new = |it: &&Held| self.turn.held.iter().all(|held| held.workload != it.workload);
        let new = found.iter().filter(is_new).cloned().collect();
        let is_parked = |held: &Held| found.iter().any(|it| it.parked && it.workload == held.workload);
        if self.turn.held.iter().any(|held| held.parked != is_parked(held)) {
            self.edit(|turn| turn.held.iter_mut().for_each(|held| held.parked = is_parked(held)));
        }
        self.hold(found);
        new
    }

    pub(super) fn forget_last_try(&mut self) {
        self.findings.retain(|finding| !finding.blocks());
        self.turn.held.iter_mut().for_each(|held| held.spread_moves = 0);
        self.cordon = Cordon::default();
        self.drop_drain();
    }

    /// A pod that is parked is down from its eviction on, so for such a node the check that counts comes first.
    pub(super) fn parks_pods(&self) -> bool {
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
        let drained_by = around.settings.drain.drained_by.as_ref();
        let is_foreign = self.turn.keeps_cordon
            || cordon::is_wanted_by_another(around.view, node, &maintenance.declarer, drained_by);
        node.cordoned && (is_foreign || !node.has_our_cordon())
    }

    pub(super) fn standing(&self) -> Standing {
        if self.is_down { Standing::Down } else { Standing::Declared }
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
            return self.go_to(Step::RESUMING, now);
        }
        // If it cannot be renewed it runs out, and the drain pauses.
        let _ =
            slot::keep(node, &slot::wanted(node, &self.turn, self.standing(), maintenance, now), now, outbox);
        self.drain(around, Some(node), outbox);
        if matches!(self.step, Step::Draining) && self.may_wait_aside(around, node) {
            self.go_to(Step::WithoutSlot(Slotless::Awaiting), now);
        }
    }

    /// Cordons the node, and follows its drain until it is empty.
    pub(super) fn drain(&mut self, around: &Surroundings<'_, '_>, node: Option<&Node>, outbox: &mut Outbox) {
        let now = around.view.now;
        match self.keep_cordoned(around, node, outbox) {
            None => {}
            Some(DrainState::Emptying | DrainState::Detaching) => self.since = now,
            Some(DrainState::Blocked) => {
                self.since = now;
                self.pass_or_stop(around, []);
            }
            Some(DrainState::Empty) => self.end_drain(around, node, outbox),
        }
    }

    /// Returns where its drain stands, once that has begun.
    pub(super) fn keep_cordoned(
        &mut self,
        around: &Surroundings<'_, '_>,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) -> Option<DrainState> {
        let Surroundings { view, settings, .. } = *around;
        let now = view.now;
        if self.is_uncordoned(settings, now) {
            return None;
        }
        if self.drain.is_none() {
            self.create_drain(around, &[]);
            outbox.wake_by(now);
        }
        let maintenance = settings.maintenance.as_ref();
        let keeps_cordon =
            maintenance.zip(node).is_some_and(|(it, node)| self.keeps_cordon(around, it, node));
        if self.cordon.state != CordonState::Seen && !around.store.holds(view, &self.name, &self.turn) {
            self.wait_for_leave(settings, Delay::Busy("recording its progress".to_owned()), now, outbox);
            return None;
        }
        let drain = self.drain.as_mut()?;
        let drained_by = settings.drain.drained_by.as_ref().filter(|_| !keeps_cordon);
        if let Err(failure) = self.cordon.set(view, node, drained_by, settings, outbox) {
            drain.block(failure, now, outbox);
        }
        Some(drain.state)
    }

    /// A node that is down is cordoned again instead.
    pub(super) fn is_uncordoned(&mut self, settings: &Settings, now: Timestamp) -> bool {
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
                (!policy.permits().last_resort || policy.until == Until::Replaced)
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
                if around.terms.deadline.is_some() || !self.awaits_spread(around) {
                    self.enter(NodeStage::Drained, Step::Ended(DrainPhase::Drained), view.now);
                }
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
                self.pass_or_stop(around, [finding.at(Severity::Blocking)])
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
}
