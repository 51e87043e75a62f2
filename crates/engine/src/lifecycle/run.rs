//! A run of the lifecycle over some nodes: from the first cordon to the last mark, and how it stops early.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use decant_model::Name;
use decant_model::marks::NodeStage;
use decant_model::objects::{Node, Stored};
use decant_model::parallel::Parallel;
use decant_model::state::Scope;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, Severity};
use decant_rules::maintenance::going_down::{Objection, Rule};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::view::ClusterView;
use foldhash::HashSet;
use itertools::Itertools;

use super::final_wait::FinalWait;
use super::node::{NodeTurn, Step};
use super::passing::Passing;
use super::queue::Queue;
use super::settings::{Order, Settings, Store, WhenBlocked};
use super::surroundings::{Peers, Surroundings};
use crate::action::Action;
use crate::controller::Context;
use crate::drain::wind_down::WindDown;
use crate::drain::{DrainOptions, DrainPhase, Ended, Moves, NodeState, Outages, Terms, node_writes};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;
use crate::rebalancer::{self, Rebalancer};

/// How long the first moves wait for the queued nodes' taints.
const QUEUE_PATIENCE: Period = Period::seconds(30);

pub(crate) struct Lifecycle {
    pub settings: Settings,
    pub nodes: Vec<NodeTurn>,
    /// No move begins.
    pub is_paused: bool,
    pub(super) names: Arc<BTreeSet<Name>>,
    /// The nodes that count against its limit whenever they are down. They are its own, or all that its policy selects.
    pub pool: Arc<BTreeSet<Name>>,
    terms: Terms,
    pub(super) queue: Queue,
    pub(super) passing: Passing,
    pub(super) state: State,
    started: Timestamp,
    pub(super) timeout: Option<Timestamp>,
    /// Why no further node starts.
    pub(super) stopped: Option<Ended>,
    /// It is to end as soon as no command is running, without waiting for the nodes that are down.
    pub(super) is_interrupted: bool,
    /// Those of the nodes that are drained for good. A move off one can outlast its pod.
    pub(super) namespaces: BTreeSet<Name>,
    pub(super) findings: Vec<Finding>,
    /// As of the last step, once it is closing.
    pub(super) not_back: Vec<NotBack>,
    pub(super) progress: Vec<MoveProgress>,
    /// A plan's scheduler has no preferences, so a plan leaves the spread out.
    pub keeps_spread: bool,
    pub(super) rebalancer: Rebalancer,
    /// As of the last step, once it is closing.
    pub(super) broken_spreads: Vec<Finding>,
    pub(super) outages: Outages,
}

pub(super) enum State {
    /// Each node is being cordoned or queued, so that no replacement is drawn to one.
    Preparing,
    Running,
    AwaitingWorkloads(FinalWait),
    Closing(Ended, WindDown),
}

impl Lifecycle {
    /// `first_started` is when the first process began the work, from which a deadline counts.
    pub fn new(nodes: Vec<NodeTurn>, settings: Settings, first_started: Timestamp, now: Timestamp) -> Self {
        let drain = &settings.drain;
        let has_maintenance = settings.maintenance.is_some();
        let terms = Terms {
            given_filters: drain.filters.clone(),
            deadline: drain.deadline_from(first_started),
            last_resort_at: drain.last_resort_at(now).filter(|_| !has_maintenance),
        };
        // Every node will be gone by the deadline, so none can wait for another.
        let at_once = if terms.deadline.is_some() && !has_maintenance { usize::MAX } else { drain.parallel };
        let needs_first_check = !nodes.iter().any(NodeTurn::is_active);
        let mut rebalancer = Rebalancer::default();
        nodes.iter().for_each(|node| node.resume_spread(&mut rebalancer));
        let names = nodes.iter().filter(|it| it.turn.stage != NodeStage::LeftOut).map(|it| it.name.clone());
        let names = Arc::new(names.collect());
        Self {
            pool: Arc::clone(&names),
            names,
            nodes,
            is_paused: false,
            terms,
            queue: Queue::new(&settings, at_once, needs_first_check),
            passing: Passing::default(),
            state: State::Preparing,
            started: now,
            timeout: drain.timeout.map(|timeout| timeout.after(now)),
            settings,
            stopped: None,
            is_interrupted: false,
            namespaces: BTreeSet::new(),
            findings: Vec::new(),
            not_back: Vec::new(),
            progress: Vec::new(),
            keeps_spread: true,
            rebalancer,
            broken_spreads: Vec::new(),
            outages: Outages::since(now),
        }
    }

    /// With no slots, no further node starts.
    pub fn set_slots(&mut self, slots: usize) {
        self.queue.slots = slots;
    }

    /// An earlier process has taken a node through this maintenance, so the next need not go alone.
    pub fn note_proved(&mut self) {
        self.queue.ramp.note_success();
    }

    /// The node that has been waiting longest to start.
    pub fn next_node(&self) -> Option<&Name> {
        let is_running = matches!(self.state, State::Preparing | State::Running) && self.stopped.is_none();
        self.nodes.iter().find(|node| is_running && node.wants_a_slot()).map(|node| &node.name)
    }

    /// What keeps `auto` from taking more nodes now.
    pub fn limited_by(&self) -> Option<String> {
        self.next_node().filter(|_| self.settings.pacing.is_auto).and_then(|_| self.queue.limited_by())
    }

    /// Takes a rule off the list for going down.
    pub fn waive(&mut self, rule: Rule) {
        if let Some(maintenance) = &mut self.settings.maintenance {
            maintenance.waived.push(rule);
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    pub fn retry_failures(&mut self) {
        for drain in self.nodes.iter_mut().filter_map(|node| node.drain.as_mut()) {
            drain.retries_failures = true;
        }
    }

    /// Starts no further node, for these reasons. Those that are out are seen through.
    pub fn refuse(&mut self, findings: Vec<Finding>) {
        self.findings.extend(findings);
        self.stopped.get_or_insert(Ended::Blocked);
    }

    /// The same, and the nodes that are not down yet stop too.
    pub fn stop(&mut self, now: Timestamp) {
        self.stopped.get_or_insert(Ended::Blocked);
        self.stop_drains(DrainPhase::Stopped, now);
    }

    pub(super) fn stop_drains(&mut self, then: DrainPhase, now: Timestamp) {
        for node in self.nodes.iter_mut().filter(|node| node.is_before_maintenance() && !node.is_down) {
            node.give_up(&self.settings, then, [], now);
        }
    }

    /// Ends the run as soon as the commands that have begun have ended.
    pub fn interrupt(&mut self, result: Ended, now: Timestamp) {
        if matches!(self.state, State::Closing(..)) {
            return;
        }
        self.stopped = Some(result);
        self.is_interrupted = true;
        self.nodes.iter_mut().for_each(|node| node.interrupt(&self.settings, now));
        if !self.nodes.iter().any(NodeTurn::is_active) {
            self.close(result, now);
        }
    }

    /// What keeps the next node from starting. It is `blocking` once it has outlasted the node's timeout.
    pub fn hold(&self, now: Timestamp) -> Option<Finding> {
        let hold = self.queue.hold.as_ref()?;
        let is_overdue = self.settings.node_timeout().after(hold.since) <= now;
        Some(hold.objection.finding.clone().at(if is_overdue {
            Severity::Blocking
        } else {
            Severity::Waiting
        }))
    }

    /// An objection that has outlasted the node's timeout, before a drain or after one, in a run that keeps trying.
    pub fn take_overdue_objection(&mut self, now: Timestamp) -> Option<Objection> {
        if self.settings.when_blocked == WhenBlocked::GiveUp {
            return None;
        }
        if self.hold(now).is_some_and(|finding| finding.blocks()) {
            return self.queue.hold.take().map(|hold| hold.objection);
        }
        let node = self.nodes.iter_mut().find(|node| node.overdue.is_some())?;
        node.findings.retain(|finding| !finding.blocks());
        node.overdue.take()
    }

    pub fn order_moves<'a>(&mut self, view: &ClusterView<'a>, store: &dyn Store, orders: &mut Orders<'a>) {
        if matches!(self.state, State::Preparing | State::Running) {
            self.stop_if_late(view.now);
        }
        let moves = match &self.state {
            State::Closing(_, wind_down) if wind_down.leftovers().is_some() => return,
            State::Closing(_, wind_down) => {
                wind_down.order_moves(view, orders);
                None
            }
            State::Running if self.is_paused => Some(Moves::Paused),
            State::Running => Some(Moves::All),
            State::Preparing | State::AwaitingWorkloads(_) => None,
        };
        for node in self.nodes.iter_mut().filter(|node| node.is_active()) {
            node.order_moves(view, &self.settings, store, moves, orders);
        }
        for namespace in &self.namespaces {
            orders.watch(Scope::Namespace(namespace.clone()));
        }
        if matches!(self.state, State::Preparing) {
            self.rebalancer.adopt(view.cluster, &self.names.iter().cloned().collect_vec());
        }
        if matches!(self.state, State::Preparing | State::Running) && self.keeps_spread {
            let DrainOptions { policy, filters, max_extra_pods, .. } = &self.settings.drain;
            let may_start = !self.is_paused && !self.is_interrupted;
            let terms = rebalancer::Terms { policy, filters, max_extra_pods: *max_extra_pods, may_start };
            self.rebalancer.order_moves(view, &terms, orders);
        }
    }

    pub fn reconcile(&mut self, context: &Context<'_, '_>, store: &dyn Store, outbox: &mut Outbox) {
        let view = context.view;
        self.outages.follow(context, &self.names, &self.settings.drain.filters, &outbox.writes);
        match self.state {
            State::Preparing | State::Running => {
                self.progress.clear();
                self.follow_rebalancing(context, outbox);
                self.step_nodes(context, store, outbox);
                self.heed_trouble(view.now, outbox);
                self.keep_idle_nodes(context, store, outbox);
                self.end_if_idle(view.now, outbox);
                outbox.wake_if_due_later(self.timeout.unwrap_or_default());
            }
            State::AwaitingWorkloads(_) => self.await_workloads(view, outbox),
            State::Closing(..) => self.wind_down(context, store, outbox),
        }
        // What a drain has begun can still cost a pod after the drain has stopped.
        for node in self
            .nodes
            .iter_mut()
            .filter(|node| matches!(node.step, Step::Ended(DrainPhase::Blocked | DrainPhase::Stopped)))
        {
            node.observe_moves(view, outbox);
        }
    }

    fn follow_rebalancing(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        self.rebalancer.note_progress(context.moves);
        outbox.wake_if_due_later(self.rebalancer.wake_at.unwrap_or_default());
        let has_its_turn = |name: &Name| self.nodes.iter().any(|node| node.is_active() && node.name == *name);
        self.rebalancer.forget_restored(context.view, |name| !has_its_turn(name));
        let busy = self.rebalancer.busy_with();
        let is_rebalancing = |it: &&MoveProgress| busy.contains(&it.workload) && !has_its_turn(&it.node);
        self.progress.extend(context.moves.iter().filter(is_rebalancing).cloned());
    }

    fn peers(&self) -> Peers {
        let out = || self.nodes.iter().filter(|node| node.is_active());
        let maintenance = self.settings.maintenance.as_ref();
        let goes_on = maintenance.is_some_and(|it| it.order != Order::Fixed)
            && self.stopped.is_none()
            && self.nodes.iter().any(|node| node.wants_a_slot());
        // A forecast helps a blocked node on instead.
        let expects_help = self.settings.when_blocked == WhenBlocked::KeepTrying
            && maintenance.is_some_and(|it| it.is_alone);
        let awaiting = out().filter(|node| node.place().is_none()).count();
        Peers {
            all: Arc::clone(&self.pool),
            out: out().map(|node| node.name.clone()).collect(),
            resumed: out()
                .filter(|it| it.is_down && it.is_before_maintenance())
                .map(|it| it.name.clone())
                .collect(),
            may_be_passed: goes_on && !expects_help && self.passing.allows_another(),
            may_wait_aside: goes_on && awaiting < Parallel::Auto.of(self.nodes.len()),
        }
    }

    fn step_nodes(&mut self, context: &Context<'_, '_>, store: &dyn Store, outbox: &mut Outbox) {
        let peers = self.peers();
        let (view, settings) = (context.view, &self.settings);
        let (terms, rebalancing) = (&self.terms, self.rebalancer.busy_with());
        let around =
            Surroundings { context, view, settings, terms, store, peers, rebalancing, down: OnceCell::new() };

        let mut stepped: Vec<usize> = self.nodes.iter().positions(NodeTurn::is_active).collect();
        for &place in &stepped {
            let node = &mut self.nodes[place];
            let was_passed_over = node.is_passed_over;
            node.step(&around, outbox);
            self.queue.needs_first_check &= node.turn.stage == NodeStage::Queued;
            if node.is_passed_over && !was_passed_over {
                self.passing.note_passed(place);
            }
            if node.is_passed_over || node.is_blocked() {
                self.queue.ramp.note_trouble();
            } else if matches!(node.step, Step::Ended(DrainPhase::Rolled | DrainPhase::Drained)) {
                self.queue.ramp.note_success();
                self.passing.note_rolled();
            }
        }
        let has_trouble = stepped.iter().any(|&place| self.nodes[place].stops_the_run(settings));
        if self.stopped.is_none() && !has_trouble {
            self.passing.try_again(&mut self.nodes, view.now);
            for place in self.queue.start_nodes(&around, &mut self.nodes, outbox) {
                if self.keeps_spread {
                    self.nodes[place].note_spread(view, settings, &mut self.rebalancer);
                }
                self.nodes[place].step(&around, outbox);
                stepped.push(place);
                outbox.wake_by(view.now);
            }
        } else {
            self.queue.hold = None;
        }
        for node in stepped.into_iter().unique().map(|place| &self.nodes[place]) {
            self.progress.extend_from_slice(&node.progress);
            if let Some(drain) =
                node.drain.as_ref().filter(|_| settings.maintenance.is_none() && !node.is_active())
            {
                self.namespaces.extend(drain.namespaces.iter().cloned());
            }
        }
    }

    /// Keeps the taint on the nodes that are queued, and the marks of a turn off all that have none.
    fn keep_idle_nodes(&mut self, context: &Context<'_, '_>, store: &dyn Store, outbox: &mut Outbox) {
        let view = context.view;
        let changed: HashSet<&Name> =
            context.changed.iter().filter_map(Node::within).map(|it| &it.meta.name).collect();
        let mut awaits_taints = false;
        for idle in self.nodes.iter_mut().filter(|node| !node.is_active() && !node.is_lost) {
            // A finished node that another run has taken since is none of ours.
            if idle.is_tidy && !(idle.is_queued() && changed.contains(&idle.name)) {
                continue;
            }
            let Some(node) = view.cluster.node(&idle.name) else { continue };
            let is_recorded = store.holds(view, &idle.name, &idle.turn);
            // A queued node that is cordoned is in another drain's hands.
            let release =
                || node_writes::release(node, view.now).filter(|_| !(idle.is_queued() && node.cordoned));
            let undeclare = undeclare(idle, node, &self.settings).or_else(release).filter(|_| is_recorded);
            let taint = node_writes::queue(node)
                .filter(|_| (idle.is_queued() || idle.is_passed_over) && self.stopped.is_none());
            idle.is_tidy = is_recorded && undeclare.is_none() && taint.is_none();
            if let Some(action) = undeclare {
                // A declaration runs out by itself, and the run's last writes try again.
                idle.is_tidy = outbox.write_with_retry(action).is_err();
            } else if let Some(action) = taint {
                // The taint is only a preference, so a node that cannot be given it holds nothing up.
                awaits_taints |= outbox.write_unless_forbidden(action).is_ok();
            }
            if idle.is_tidy && !idle.is_queued() {
                outbox.wake_by(view.now);
            }
        }

        let patience_ends = QUEUE_PATIENCE.after(self.started);
        let awaits_cordon = |node: &NodeTurn| {
            self.settings.maintenance.is_none()
                && node.phase() == DrainPhase::Draining
                && !node.cordon.is_complete()
        };
        if !matches!(self.state, State::Preparing) {
            return;
        }
        if awaits_taints && patience_ends > view.now {
            outbox.wake_by(patience_ends);
        } else if !self.nodes.iter().any(awaits_cordon) {
            self.state = State::Running;
            outbox.wake_by(view.now);
        }
    }

    pub fn states(&self) -> Vec<NodeState> {
        self.nodes.iter().map(NodeTurn::state).collect()
    }

    pub fn progress(&self) -> &[MoveProgress] {
        &self.progress
    }
}

pub(super) fn undeclare(turn: &NodeTurn, node: &Node, settings: &Settings) -> Option<Action> {
    let maintenance = settings.maintenance.as_ref().filter(|_| !turn.turn.is_under_way())?;
    node_writes::undeclare(node, &maintenance.declarer)
}
