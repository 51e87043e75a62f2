//! The step function: what a node does next, by where it stands.

use std::mem::discriminant;

use decant_model::marks::NodeStage;
use decant_model::objects::Node;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;

use super::check::Check;
use super::cordon::CordonState;
use super::node::{Help, NodeTurn, Step};
use super::settings::{Maintenance, Settings, Store};
use super::slot;
use super::surroundings::Surroundings;
use crate::drain::{DrainPhase, Moves};
use crate::moves::Orders;
use crate::outbox::Outbox;

impl NodeTurn {
    pub(super) fn step(&mut self, around: &Surroundings<'_, '_>, outbox: &mut Outbox) {
        let view = around.view;
        let before = (discriminant(&self.step), self.is_edited);
        self.progress.clear();
        self.blockers.clear();
        self.follow_moves(around, outbox);

        match &around.settings.maintenance {
            None => self.drain(around, view.cluster.node(&self.name), outbox),
            Some(maintenance) => self.step_with_maintenance(around, maintenance, outbox),
        }
        if let Step::Starting { check: Some(check), .. } | Step::Drained(check) = &self.step {
            check.keep_running(outbox);
        }
        if (discriminant(&self.step), self.is_edited) != before {
            outbox.wake_by(view.now);
        }
    }

    fn step_with_maintenance(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        outbox: &mut Outbox,
    ) {
        let node = around.view.cluster.node(&self.name);
        self.slot.observe(around, &self.name);
        self.keep_closed(around, maintenance, node, outbox);
        if self.awaits_earlier_command(around, maintenance, outbox) {
            return;
        }
        self.leave_out_if_unwanted(around, maintenance);
        // A node autoscaler deletes a node first, and holds it with a finalizer until it is drained.
        let lasting = node.filter(|node| node.meta.deleted.is_none());
        match (&self.step, lasting) {
            (Step::Queued { .. } | Step::Ended(_), _) => {}
            (Step::GivingBack { .. }, _) => self.follow_giving_back(around, maintenance, outbox),
            (Step::Before(..), _) => self.follow_before(around, outbox),
            (Step::WithoutSlot(_), Some(node)) => self.drain_without_slot(around, maintenance, node, outbox),
            (Step::Starting { .. }, Some(node)) => self.start(around, maintenance, node, outbox),
            (Step::Draining, Some(node)) => self.drain_in_slot(around, maintenance, node, outbox),
            (Step::Drained(_), Some(node)) => self.await_leave(around, maintenance, node, outbox),
            (Step::GoingDown, Some(node)) => self.begin_maintenance(around, maintenance, node, outbox),
            (
                Step::WithoutSlot(_)
                | Step::Starting { .. }
                | Step::Draining
                | Step::Drained(_)
                | Step::GoingDown,
                None,
            ) => self.leave_deleted("before its maintenance", around.view.now),
            (Step::RunningCommand(_), _) => self.follow_command(around, maintenance, node, outbox),
            (Step::InDoubt | Step::Returning(_), _) => self.await_return(around, maintenance, node, outbox),
            (Step::Recovering { .. }, _) => self.recover(around, maintenance, lasting, outbox),
            (Step::Soaking, _) => self.soak(around, maintenance, node, outbox),
            (Step::Checking(_), _) => self.check(around, maintenance, node, outbox),
        }
    }

    /// `moves` is `None` while other nodes have yet to be cordoned or tainted, and would draw the replacements.
    pub(super) fn order_moves<'a>(
        &mut self,
        view: &ClusterView<'a>,
        settings: &Settings,
        store: &dyn Store,
        moves: Option<Moves>,
        orders: &mut Orders<'a>,
    ) {
        self.has_ordered_moves = false;
        let node = view.cluster.node(&self.name);
        let moves =
            moves.map(|moves| if moves == Moves::All { self.own_moves(view, settings, node) } else { moves });
        let Some(drain) = self.drain.as_mut().filter(|_| !self.is_lost) else { return };
        match &self.step {
            Step::GivingBack { wind_down, .. } => wind_down.order_moves(view, orders),
            // A pod that landed while it was down need not leave any more.
            Step::Recovering { .. } | Step::Soaking | Step::Checking(_) if drain.progress.is_empty() => {}
            Step::Recovering { .. } | Step::Soaking | Step::Checking(_) => orders.give_up_node(&self.name),
            _ => {
                drain.watch_moves(orders);
                self.cordon.observe(node);
                // Once pods have been asked for, a workload that is added to the record does not hold them up.
                let is_recorded = !drain.namespaces.is_empty() || store.holds(view, &self.name, &self.turn);
                if self.cordon.state == CordonState::Seen
                    && is_recorded
                    && let Some(moves) = moves
                {
                    drain.request_pods(view, moves, orders);
                    self.has_ordered_moves = true;
                }
            }
        }
    }

    /// Those that its declaration allows.
    fn own_moves(&self, view: &ClusterView<'_>, settings: &Settings, node: Option<&Node>) -> Moves {
        let Some(maintenance) = &settings.maintenance else { return Moves::All };
        let Some(node) = node else { return Moves::Paused };
        let has_no_slot_yet = matches!(self.step, Step::WithoutSlot(_) | Step::Starting { was: Some(_), .. });
        if has_no_slot_yet && slot::own(node, maintenance).is_some_and(|it| it.is_live(view.now)) {
            Moves::Free(maintenance.free_moves)
        } else if self.is_down || self.slot.is_granted(node, maintenance, view.now) {
            Moves::All
        } else {
            Moves::Paused
        }
    }

    fn follow_moves(&mut self, around: &Surroundings<'_, '_>, outbox: &mut Outbox) {
        self.observe_moves(around.view, outbox);
        if let Some(drain) = self.drain.as_mut().filter(|_| std::mem::take(&mut self.has_ordered_moves)) {
            drain.review(around.context, outbox);
            self.progress.extend_from_slice(&drain.progress);
        }
    }

    /// Shows the drain what has become of its pods, and adds the workloads that it has met to the record.
    pub(super) fn observe_moves(&mut self, view: &ClusterView<'_>, outbox: &Outbox) {
        let Some(drain) = &mut self.drain else { return };
        drain.observe(view, outbox);
        let news = drain.moved.take_news();
        self.hold(news);
    }

    /// The run is stopping. A node that is not down is given back, and a command that has begun is waited for.
    pub(super) fn interrupt(&mut self, settings: &Settings, now: Timestamp) {
        self.is_passed_over = false;
        match self.step {
            Step::Queued { .. } | Step::Ended(_) | Step::Before(..) | Step::RunningCommand(_) => {}
            Step::GivingBack { ref mut then, .. } if *then == DrainPhase::Queued => {
                *then = DrainPhase::Stopped
            }
            Step::GivingBack { .. } => {}
            _ if self.is_before_maintenance() => self.give_up(settings, DrainPhase::Stopped, [], now),
            _ => self.halt(DrainPhase::Stopped, []),
        }
    }

    /// Another process has taken the node.
    pub fn lose(&mut self) {
        self.is_lost = true;
        if self.is_active() && !matches!(self.step, Step::Before(..) | Step::RunningCommand(_)) {
            self.halt(DrainPhase::Stopped, []);
        }
    }

    /// Helps a blocked node on. `help` is shown why it is blocked.
    pub fn carry_on(&mut self, now: Timestamp, help: impl FnOnce(Vec<Finding>) -> Help) {
        let help = help(self.findings().filter(|finding| finding.blocks()).cloned().collect());
        self.blockers.clear();
        if !matches!(self.step, Step::Draining) {
            return self.finish(now);
        }
        self.drop_drain();
        match help {
            Help::SetAside(workloads) => self.retain_held(|workload| !workloads.contains(workload)),
            Help::StepDone => {
                self.edit(|turn| turn.held.iter_mut().for_each(|held| held.tolerates_cordon = false));
                self.enter(NodeStage::Drained, Step::Drained(Check::default()), now);
            }
        }
    }

    /// Whether only a person can take it further.
    pub fn is_blocked(&self) -> bool {
        self.is_active() && (self.phase() == DrainPhase::Blocked || !self.blockers.is_empty())
    }
}
