//! `decant drain`: a queue of nodes, each cordoned and emptied in its turn.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::marks::Cause;
use decant_model::policy::Filters;
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_rules::deadline::Deadline;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::not_back::NotBack;
use decant_rules::view::ClusterView;

use super::aftermath::Aftermath;
use super::losses::Losses;
use super::moved::MovedWorkloads;
use super::node_run::{Attendance, Cordon, NodeRun};
use super::task::{Conclusion, DrainOptions, DrainPhase, Ended, NodeState, Task};
use super::wind_down::WindDown;
use super::withholding::Withheld;
use super::{node_writes, preparation};
use crate::action::Action;
use crate::controller::{Context, Controller};
use crate::moves::{MoveProgress, MoveRequest, Orders};
use crate::outbox::Outbox;

pub struct Drain {
    options: DrainOptions,
    /// Without any consent that is only presumed.
    given_filters: Filters,
    attendance: Attendance,
    started: Timestamp,
    timeout: Option<Timestamp>,
    /// When the nodes will be gone.
    deadline: Option<Deadline>,
    nodes: Vec<NodeRun>,
    state: State,
    /// No move begins.
    is_paused: bool,
    /// The workloads whose moves have failed are tried again at the next step.
    retries_failures: bool,
    losses: Losses,
    moved: MovedWorkloads,
    /// As of the last step at which that was worth working out.
    not_back: Vec<NotBack>,
    /// Why `--until replaced` was not met.
    overdue: Vec<Finding>,
    /// Those of the pods that it has asked for. Whatever else it has read is none of its business.
    namespaces: BTreeSet<Name>,
    /// The pods that this step does not ask for.
    withheld: Vec<Withheld>,
    progress: Vec<MoveProgress>,
}

enum State {
    /// Each node is being cordoned or queued, so that no replacement is drawn to one.
    Preparing,
    Moving,
    AwaitingWorkloads(Aftermath),
    WindingDown(Ended, WindDown),
}

impl Drain {
    pub fn new(nodes: Vec<Name>, options: DrainOptions, now: Timestamp) -> Self {
        let nodes = nodes.into_iter().map(|name| NodeState { name, phase: DrainPhase::Queued }).collect();
        Self::of(nodes, options, Attendance::Attended, now, now)
    }

    /// A drain that nobody watches. Its nodes start only when admitted, and a blocked one is never given up.
    pub(crate) fn unattended(
        nodes: Vec<NodeState>,
        moved: MovedWorkloads,
        options: DrainOptions,
        first_started: Timestamp,
        now: Timestamp,
    ) -> Self {
        Self { moved, ..Self::of(nodes, options, Attendance::Unattended, first_started, now) }
    }

    pub(crate) fn in_roll(name: Name, options: DrainOptions, now: Timestamp) -> Self {
        let node = NodeState { name, phase: DrainPhase::Draining };
        Self::of(vec![node], DrainOptions { timeout: None, ..options }, Attendance::InRoll, now, now)
    }

    fn of(
        nodes: Vec<NodeState>,
        options: DrainOptions,
        attendance: Attendance,
        first_started: Timestamp,
        now: Timestamp,
    ) -> Self {
        let deadline = options.deadline_from(first_started);
        Self {
            started: now,
            timeout: options.timeout.map(|timeout| timeout.after(now)),
            deadline,
            given_filters: options.filters.clone(),
            options,
            attendance,
            nodes: nodes.into_iter().map(|node| NodeRun::new(node, attendance, deadline, now)).collect(),
            state: State::Preparing,
            is_paused: false,
            retries_failures: true,
            losses: Losses::default(),
            moved: MovedWorkloads::default(),
            not_back: Vec::new(),
            overdue: Vec::new(),
            namespaces: BTreeSet::new(),
            withheld: Vec::new(),
            progress: Vec::new(),
        }
    }

    /// A real drain does not start until the losses on its nodes are accepted. A plan also tells what comes next.
    pub fn presuming_consent(mut self) -> Self {
        self.options.filters.force = true;
        self.options.filters.delete_emptydir_data = true;
        self
    }

    pub(crate) fn options(&self) -> &DrainOptions {
        &self.options
    }

    pub(crate) fn admit(&mut self, name: &Name, now: Timestamp) {
        if let Some(node) = self.nodes.iter_mut().find(|node| node.name == *name) {
            node.start(now);
        }
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    pub(crate) fn retry_failures(&mut self) {
        self.retries_failures = true;
    }

    /// Each node's phase and findings, in order.
    pub fn node_findings(&self) -> impl Iterator<Item = (DrainPhase, &[Finding])> {
        self.nodes.iter().map(|node| (node.phase, &node.findings[..]))
    }

    /// The workloads that it has moved, and that are not back in this view.
    pub fn not_back(&self, view: &ClusterView<'_>) -> Vec<NotBack> {
        self.moved.not_back(view)
    }

    fn stop(&mut self, result: Ended, now: Timestamp) {
        if matches!(self.state, State::WindingDown(..)) {
            return;
        }
        for node in self.nodes.iter_mut().filter(|node| node.is_active()) {
            node.phase = DrainPhase::Stopped;
        }
        let names = self.nodes.iter().map(|node| node.name.clone()).collect();
        let is_last = self.attendance == Attendance::Attended;
        self.state = State::WindingDown(result, WindDown::new(names, is_last, now));
    }

    fn fill_free_slots(&mut self, now: Timestamp) {
        let active = self.nodes.iter().filter(|node| node.is_active()).count();
        let queued = self.nodes.iter_mut().filter(|node| node.phase == DrainPhase::Queued);
        let slots = if self.deadline.is_some() { usize::MAX } else { self.options.parallel };
        for node in queued.take(slots.saturating_sub(active)) {
            node.start(now);
        }
    }

    /// Ends the drain if its time is up or someone has lifted a cordon.
    fn check_for_stop(&mut self, view: &ClusterView<'_>) {
        let is_late = self.timeout.is_some_and(|timeout| timeout <= view.now);
        let mut must_stop = is_late;
        for node in self.nodes.iter_mut().filter(|node| node.is_active()) {
            if node.observe_cordon(view.cluster) == Cordon::Lifted {
                let message = "someone cleared spec.unschedulable during the drain";
                node.findings = vec![node.stop_finding(Code::NodeUncordoned, message)];
                must_stop = true;
            } else if is_late {
                node.findings.push(node.timed_out(&self.progress));
            }
        }
        if must_stop {
            self.stop(Ended::Blocked, view.now);
        }
    }

    fn request_pods<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        let options = &self.options;
        let last_rung_at = options.last_rung_at(self.started);
        for node in self.nodes.iter_mut().filter(|node| node.is_being_emptied()) {
            self.losses.add(&node.note_recreated(view, options));
            for (pod, withheld) in node.turns(view, options, last_rung_at, self.is_paused) {
                self.namespaces.insert(pod.meta.namespace.clone());
                if let Some(withheld) = withheld {
                    if withheld.is_hopeless() {
                        orders.give_up_pod(pod);
                    }
                    self.withheld.push(withheld);
                    continue;
                }
                self.losses.stake(view, pod, options);
                self.moved.note_request(view, pod);
                let DrainOptions { policy, max_extra_pods, .. } = *options;
                orders.request(MoveRequest {
                    pod,
                    cause: Cause::Drain,
                    policy,
                    filters: self.given_filters.clone(),
                    max_extra_pods,
                    deadline: self.deadline,
                    last_rung_at,
                });
            }
        }
    }

    /// Warns of local data as each node starts, whether or not it takes a cordon of ours.
    fn note_unused_volumes(&mut self, view: &ClusterView<'_>) {
        for run in self.nodes.iter().filter(|run| run.is_active() && !run.is_being_emptied()) {
            if let Some(node) = view.cluster.node(&run.name) {
                self.losses.add_unused_volumes(view, node);
            }
        }
    }

    fn advance(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        let is_active = |name: &Name| self.nodes.iter().any(|node| node.is_active() && node.name == *name);
        self.progress = context.moves.iter().filter(|progress| is_active(&progress.node)).cloned().collect();
        for Withheld { progress, until } in self.withheld.drain(..) {
            outbox.wake_if_due_later(until.unwrap_or_default());
            self.progress.push(progress);
        }

        if matches!(self.state, State::Moving) {
            for node in self.nodes.iter_mut().filter(|node| node.is_being_emptied()) {
                node.review(context, &self.options, &self.progress, outbox);
            }
        }
        self.progress.extend(
            self.nodes.iter().filter_map(|node| node.awaited_load_balancers(&self.options, view.now)),
        );
        if preparation::prepare(view, &mut self.nodes, self.options.trail.as_ref(), self.started, outbox)
            && matches!(self.state, State::Preparing)
        {
            self.state = State::Moving;
            outbox.wake_by(view.now);
        }
        if self.nodes.iter().all(|node| node.phase != DrainPhase::Queued && !node.is_active()) {
            let is_done = self.nodes.iter().all(|node| node.phase == DrainPhase::Drained);
            let result = if is_done { Ended::Done } else { Ended::Blocked };
            match self.attendance {
                Attendance::Attended => {
                    self.state = State::AwaitingWorkloads(Aftermath::new(
                        result,
                        &self.options,
                        self.timeout,
                        view.now,
                    ));
                }
                // A roll, or a NodeDrain's status, goes on following the workloads.
                Attendance::InRoll | Attendance::Unattended => self.stop(result, view.now),
            }
            outbox.wake_by(view.now);
        }
        if let Some(timeout) = self.timeout {
            outbox.wake_by(timeout);
        }
    }

    fn await_workloads(&mut self, view: &ClusterView<'_>, outbox: &mut Outbox) {
        let State::AwaitingWorkloads(aftermath) = &self.state else { return };
        let not_back = self.moved.not_back(view);
        self.progress = aftermath.progress(&not_back);
        match aftermath.ending(&not_back, view.now) {
            None => outbox.wake_by(aftermath.deadline),
            Some(result) => {
                self.overdue = aftermath.blockers(&not_back);
                self.stop(result, view.now);
                outbox.wake_by(view.now);
            }
        }
    }

    fn follow_workloads(&mut self, view: &ClusterView<'_>, outbox: &Outbox) {
        let is_own = |action: &&Action| self.nodes.iter().any(|node| node.name == action.node);
        for action in outbox.writes.pending().filter(|action| !action.warnings.is_empty()).filter(is_own) {
            self.moved.note_write(view, action);
        }
        self.moved.observe(view.cluster);
    }
}

impl Controller for Drain {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.withheld.clear();
        if matches!(self.state, State::Preparing | State::Moving) {
            if self.attendance == Attendance::Attended {
                self.fill_free_slots(view.now);
            }
            self.note_unused_volumes(view);
            self.check_for_stop(view);
        }
        match &self.state {
            State::Preparing | State::AwaitingWorkloads(_) => {}
            State::Moving => self.request_pods(view, orders),
            State::WindingDown(..) if self.is_finished() => return,
            State::WindingDown(_, wind_down) => wind_down.order_moves(orders),
        }
        let retries_failures = std::mem::take(&mut self.retries_failures);
        for node in &self.nodes {
            if node.is_active() {
                orders.watch(Scope::Node(node.name.clone()));
            }
            if retries_failures {
                orders.retry_failed_on(&node.name);
            }
        }
        for namespace in &self.namespaces {
            orders.watch(Scope::Namespace(namespace.clone()));
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        self.losses.observe(context.view.cluster);
        self.follow_workloads(context.view, outbox);
        match &mut self.state {
            State::Preparing | State::Moving => self.advance(context, outbox),
            State::AwaitingWorkloads(_) => self.await_workloads(context.view, outbox),
            State::WindingDown(_, wind_down) => {
                self.progress = wind_down.reconcile(context, outbox, node_writes::tidy);
                self.not_back = self.moved.not_back(context.view);
                if self.attendance == Attendance::Unattended {
                    self.moved.keep_only(&self.not_back);
                }
            }
        }
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.stop(Ended::Interrupted, now);
    }

    fn is_finished(&self) -> bool {
        matches!(&self.state, State::WindingDown(_, wind_down) if wind_down.leftovers().is_some())
    }
}

impl Task for Drain {
    fn nodes(&self) -> Vec<NodeState> {
        self.nodes.iter().map(|node| NodeState { name: node.name.clone(), phase: node.phase }).collect()
    }

    fn progress(&self) -> &[MoveProgress] {
        &self.progress
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let State::WindingDown(result, wind_down) = &self.state else { return None };
        let leftovers = wind_down.leftovers()?;
        let of_nodes = self.nodes.iter().flat_map(|node| &node.findings);
        // In a roll it is too early to tell, since they may be waiting for the node.
        let not_back = self.not_back.iter().filter(|_| self.attendance != Attendance::InRoll);
        let of_workloads = not_back.flat_map(|it| &it.findings).filter(|it| it.severity > Severity::Info);
        let findings = ranked(
            of_nodes.chain(&self.overdue).chain(leftovers).chain(of_workloads).chain(self.losses.incurred()),
        );
        let result = if *result == Ended::Done && !leftovers.is_empty() { Ended::Blocked } else { *result };
        Some(Conclusion { result, findings, not_back: self.not_back.clone() })
    }
}
