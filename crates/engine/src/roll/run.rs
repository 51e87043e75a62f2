//! A whole roll: its marks, which node starts when, and how it ends.

use decant_model::Name;
use decant_model::objects::{Node, ObjectRef};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::held;
use decant_rules::not_back::NotBack;
use decant_rules::pacing::{self, Next, Pacing, Place, Turn};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use itertools::Itertools;

use super::check::Check;
use super::command::{Command, CommandEnd, Purpose};
use super::marking::{self, Marking};
use super::node::{Help, NodeRoll};
use super::options::RollOptions;
use super::resume::{self, Resumption};
use super::verdict::Verdict;
use crate::controller::{Context, Controller};
use crate::drain::wind_down::WindDown;
use crate::drain::{Conclusion, DrainPhase, Ended, NodeState, Task, node_writes};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;

pub struct Roll {
    options: RollOptions,
    resumption: Resumption,
    started: Timestamp,
    nodes: Vec<NodeRoll>,
    state: State,
    /// Why no further node starts. Those that are out are still seen to.
    stopped: Option<Ended>,
    is_taken_over: bool,
    /// A blocked node does not stop it, since its caller will [carry on](Self::carry_on).
    expects_help: bool,
    /// Since when something other than a lack of slots has kept the next node from starting.
    held_since: Option<Timestamp>,
    findings: Vec<Finding>,
    not_back: Vec<NotBack>,
    progress: Vec<MoveProgress>,
}

enum State {
    /// Every node is given this run's mark, and those to come their taint.
    Marking,
    FirstCheck(Check),
    Rolling,
    Closing(WindDown),
}

impl Roll {
    /// `identity` tells this run from any other.
    pub fn new(
        cluster: &ClusterState,
        mut names: Vec<Name>,
        options: RollOptions,
        identity: &Name,
        now: Timestamp,
    ) -> Self {
        pacing::sort(cluster, &mut names, options.by.as_deref());
        let (marks, resumption) = resume::marks(cluster, &names, &options, identity);
        Self {
            nodes: names
                .into_iter()
                .zip(marks)
                .map(|(name, mark)| NodeRoll::new(name, mark, &options, now))
                .collect(),
            options,
            resumption,
            started: now,
            state: State::Marking,
            stopped: None,
            is_taken_over: false,
            expects_help: false,
            held_since: None,
            findings: Vec::new(),
            not_back: Vec::new(),
            progress: Vec::new(),
        }
    }

    /// A roll in which each node is back as soon as it is empty, and what earlier runs moved is back already.
    pub fn rehearsing(mut self) -> Self {
        self.options = RollOptions { exec: None, check: None, reboots: false, ..self.options };
        self.options.drain.timeout = None;
        for node in &mut self.nodes {
            node.record.edit(|mark| mark.held.clear());
        }
        self
    }

    /// A roll in which a blocked node keeps its slot until it is helped on. A forecast wants every blocker.
    pub fn expecting_help(self) -> Self {
        Self { expects_help: true, ..self }
    }

    /// Helps a blocked node on. `help` is shown why it is blocked.
    pub fn carry_on(&mut self, name: &Name, now: Timestamp, help: impl FnOnce(Vec<Finding>) -> Help) {
        if let Some(node) = self.nodes.iter_mut().find(|node| node.name == *name) {
            let blockers = node.findings.extract_if(.., |finding| finding.blocks()).collect();
            node.carry_on(&help(blockers), now);
        }
    }

    /// The nodes whose turn has begun and not ended.
    pub fn out(&self) -> Vec<NodeState> {
        self.nodes.iter().filter(|node| node.turn() == Turn::Out).map(NodeRoll::state).collect()
    }

    pub fn resumption(&self) -> &Resumption {
        &self.resumption
    }

    /// Starts no further node, for these reasons.
    pub fn refuse(&mut self, findings: Vec<Finding>) {
        self.findings.extend(findings);
        self.stopped.get_or_insert(Ended::Blocked);
    }

    /// Those that should be running now. Any other is to be ended.
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        let first_check = if let State::FirstCheck(check) = &self.state { check.running() } else { None };
        first_check.into_iter().chain(self.nodes.iter().filter_map(NodeRoll::command))
    }

    pub fn note_end(&mut self, command: &Command, end: &CommandEnd, now: Timestamp) {
        if let State::FirstCheck(check) = &mut self.state {
            check.note_end(command, end, now);
        }
        for node in &mut self.nodes {
            node.note_end(command, end, now);
        }
    }

    fn stop_all(&mut self, result: Ended, now: Timestamp) {
        self.stopped = Some(result);
        for node in &mut self.nodes {
            node.interrupt(now);
        }
    }

    fn stop_if_late(&mut self, now: Timestamp, outbox: &mut Outbox) {
        let Some(timeout) = self.options.drain.timeout else { return };
        if timeout.after(self.started) > now {
            return outbox.wake_by(timeout.after(self.started));
        }
        self.options.drain.timeout = None;
        if let Some(node) = self.nodes.iter().find(|node| node.turn() != Turn::Finished) {
            let message = format!("--timeout ran out after {timeout}, before this node was rolled");
            let remedy = Remedy::drain_again(&node.name);
            self.findings.push(Finding::new(
                Code::TimedOut,
                Severity::Blocking,
                ObjectRef::node(&node.name),
                message,
                remedy,
            ));
            self.stop_all(Ended::Blocked, now);
        }
    }

    /// A check would not pass with a node out, so a resumed roll checks once that node is back.
    fn first_check(&self, now: Timestamp) -> Option<Check> {
        let first = self.nodes.iter().find(|node| node.turn() == Turn::Queued)?;
        let is_whole = self.nodes.iter().all(|node| node.turn() != Turn::Out);
        Check::new(&first.name, Purpose::FirstCheck, &self.options, now).filter(|_| is_whole)
    }

    fn start_next(&mut self, view: &ClusterView<'_>, outbox: &mut Outbox) {
        let finished = self.nodes.iter().filter(|node| node.turn() == Turn::Finished).count();
        // The first node goes alone, so that a bad command costs only one.
        let slots = if finished > self.resumption.finished.len() { self.options.drain.parallel } else { 1 };
        if self.nodes.iter().filter(|node| node.turn() == Turn::Out).count() >= slots {
            self.held_since = None;
            return;
        }

        let places: Vec<_> = self
            .nodes
            .iter()
            .map(|it| Place { name: &it.name, turn: it.turn(), held: &it.record.mark().held })
            .collect();
        let next =
            pacing::next(view, &places, &Pacing { slots, by: self.options.by.as_deref(), is_roll: true });

        match next {
            Next::Held(finding) => return self.hold(finding, view.now, outbox),
            Next::Nobody => {}
            Next::Start(index) => {
                if let Some(node) = self.nodes.get_mut(index)
                    && let Some(held) = view.when_read(|| held::besides(view, &node.name, &[]))
                {
                    node.start(held, view.now);
                    outbox.wake_by(view.now);
                }
            }
        }
        self.held_since = None;
    }

    /// No node starts meanwhile, and after `--node-timeout` none does at all.
    fn hold(&mut self, finding: Finding, now: Timestamp, outbox: &mut Outbox) {
        let deadline = self.options.node_timeout.after(*self.held_since.get_or_insert(now));
        if deadline <= now {
            return self.refuse(vec![finding.at(Severity::Blocking)]);
        }
        self.progress.push(MoveProgress::of_node(&finding.object.name, finding.message));
        outbox.wake_by(deadline);
    }

    fn roll(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        for node in self.nodes.iter_mut().filter(|node| node.is_active()) {
            node.reconcile(context, &self.options, outbox);
            self.progress.extend_from_slice(&node.progress);
            if node.phase() == DrainPhase::Blocked && !self.expects_help {
                self.stopped.get_or_insert(Ended::Blocked);
            }
        }
        if self.stopped.is_some() {
            return;
        }
        // Until a node is on record as finished, the next run would count it as out.
        let is_unrecorded = |roll: &&NodeRoll| {
            roll.turn() == Turn::Finished
                && !roll.record.is_settled
                && context.view.cluster.node(&roll.name).is_some_and(|it| !roll.record.is_on(it))
        };
        if let Some(roll) = self.nodes.iter().find(is_unrecorded) {
            let message = "the end of its turn has not been recorded";
            self.hold(
                Finding::about(Code::WriteFailed, Severity::Waiting, ObjectRef::node(&roll.name), message),
                context.view.now,
                outbox,
            );
        } else if self.nodes.iter().all(|node| node.turn() == Turn::Finished) {
            self.stopped = Some(Ended::Done);
        } else {
            self.start_next(context.view, outbox);
        }
    }

    fn begin_closing(&mut self, now: Timestamp) {
        for node in &mut self.nodes {
            node.abandon();
            if node.turn() != Turn::Finished {
                node.record.edit(|mark| mark.is_stopped = true);
            }
        }
        // What is left on the nodes is now the other process's.
        let names = self.nodes.iter().filter(|_| !self.is_taken_over).map(|node| node.name.clone()).collect();
        self.state = State::Closing(WindDown::new(names, true, now));
    }

    fn close(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let State::Closing(wind_down) = &mut self.state else { return };
        let all_are = |turn| self.nodes.iter().all(|node| node.turn() == turn);
        let leaves_marks = self.stopped != Some(Ended::Done) && !all_are(Turn::Queued);
        let last_write = |view: &ClusterView<'_>, node: &Node| {
            let record = &self.nodes.iter().find(|roll| roll.name == node.meta.name)?.record;
            if record.is_lost(node) {
                return None;
            }
            let mark = if leaves_marks { record.write(node) } else { node_writes::note_roll(node, None) };
            // The mark goes last, since a node without it is no longer this roll's.
            node_writes::tidy(view, node).or(mark)
        };
        self.progress = wind_down.reconcile(context, outbox, last_write);
        let not_back = self.nodes.iter().flat_map(|node| node.not_back(context.view));
        self.not_back = not_back.unique_by(|it| it.workload.clone()).collect();
    }
}

impl Controller for Roll {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        match &self.state {
            State::Marking | State::FirstCheck(_) => {}
            State::Rolling => self.nodes.iter_mut().for_each(|node| node.order_moves(view, orders)),
            State::Closing(wind_down) => wind_down.order_moves(orders),
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let now = context.view.now;
        if matches!(self.state, State::Closing(_)) {
            return self.close(context, outbox);
        }
        self.progress.clear();
        self.stop_if_late(now, outbox);
        let is_marking = matches!(self.state, State::Marking);
        let marks = marking::keep(context, &mut self.nodes, is_marking, self.started, outbox);
        if let Marking::Refused(finding) | Marking::Lost(finding) = &marks {
            self.refuse(vec![finding.clone()]);
            self.is_taken_over = matches!(marks, Marking::Lost(_));
            self.begin_closing(now);
            return outbox.wake_by(now);
        }
        match &mut self.state {
            State::Marking if matches!(marks, Marking::InPlace) => {
                self.state = self.first_check(now).map_or(State::Rolling, State::FirstCheck);
                outbox.wake_by(now);
            }
            State::FirstCheck(check) => match check.review(now, outbox) {
                Verdict::Passed => {
                    self.state = State::Rolling;
                    outbox.wake_by(now);
                }
                Verdict::Pending(progress) => self.progress = progress,
                Verdict::Failed(findings) => self.refuse(findings),
            },
            State::Rolling => self.roll(context, outbox),
            State::Marking | State::Closing(_) => {}
        }

        if self.stopped.is_some() && !self.nodes.iter().any(NodeRoll::is_active) {
            self.begin_closing(now);
            outbox.wake_by(now);
        }
    }

    fn interrupt(&mut self, now: Timestamp) {
        if !matches!(self.state, State::Closing(_)) {
            self.stop_all(Ended::Interrupted, now);
        }
    }

    fn is_finished(&self) -> bool {
        matches!(&self.state, State::Closing(wind_down) if wind_down.leftovers().is_some())
    }
}

impl Task for Roll {
    fn nodes(&self) -> Vec<NodeState> {
        self.nodes.iter().map(NodeRoll::state).collect()
    }

    fn progress(&self) -> &[MoveProgress] {
        &self.progress
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let State::Closing(wind_down) = &self.state else { return None };
        let leftovers = wind_down.leftovers()?;
        let of_nodes = self.nodes.iter().flat_map(|node| &node.findings);
        let of_workloads =
            self.not_back.iter().flat_map(|it| &it.findings).filter(|it| it.severity > Severity::Info);
        let findings = ranked(self.findings.iter().chain(of_nodes).chain(leftovers).chain(of_workloads));
        let result = match self.stopped? {
            Ended::Done if !leftovers.is_empty() => Ended::Blocked,
            result => result,
        };
        Some(Conclusion { result, findings, not_back: self.not_back.clone() })
    }
}
