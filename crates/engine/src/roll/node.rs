//! One node's turn in a roll. Each step is recorded on the node before anything is done in it.

use decant_model::Name;
use decant_model::marks::{RollMark, RollStage};
use decant_model::objects::{Held, Node, ObjectRef};
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::held;
use decant_rules::not_back::NotBack;
use decant_rules::pacing::Turn;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use super::check::Check;
use super::command::{Command, CommandEnd, Purpose};
use super::options::RollOptions;
use super::record::Record;
use super::recovery::Recovery;
use super::verdict::{Verdict, blocker};
use crate::controller::{Context, Controller};
use crate::drain::{Drain, DrainPhase, Ended, NodeState, Task};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;

pub(super) struct NodeRoll {
    pub name: Name,
    pub record: Record,
    pub findings: Vec<Finding>,
    pub progress: Vec<MoveProgress>,
    step: Step,
    /// When it entered its step.
    since: Timestamp,
}

enum Step {
    Queued,
    /// An earlier run may have started the command. Once the node is Ready, its boot ID tells.
    InDoubt,
    Starting,
    Draining(Box<Drain>),
    /// It is empty, and the command is next.
    Drained,
    Acting(Command, Option<CommandEnd>),
    /// With how the command ended, unless it succeeded.
    Returning(Option<CommandEnd>),
    Recovering(Recovery),
    Checking(Check),
    Rolled,
    /// It goes no further in this run, and ends in this phase.
    Halted(DrainPhase),
}

/// What a person has done about a blocked node.
pub enum Help {
    /// These workloads are no longer in the way, nor waited for, so the step is tried again.
    SetAside(Vec<ObjectRef>),
    /// They have seen to the step themselves.
    StepDone,
}

/// How a node's maintenance has failed, with the words for it.
enum Failure {
    Command(String),
    NotBackAfterLostConnection(String),
    NotBack(String),
}

impl NodeRoll {
    pub fn new(name: Name, mark: RollMark, options: &RollOptions, now: Timestamp) -> Self {
        let mark = RollMark { since: now, ..mark };
        let step = match mark.stage {
            RollStage::Queued => Step::Queued,
            RollStage::Draining => Step::Starting,
            RollStage::Acting => Step::InDoubt,
            RollStage::Returning => Step::Returning(None),
            RollStage::Recovering => Step::Recovering(Recovery::new(&name, options, now)),
            RollStage::Done => Step::Rolled,
        };
        Self { name, record: Record::new(mark), findings: Vec::new(), progress: Vec::new(), step, since: now }
    }

    pub fn phase(&self) -> DrainPhase {
        match &self.step {
            Step::Queued => DrainPhase::Queued,
            Step::Starting => DrainPhase::Draining,
            Step::Draining(drain)
                if drain.node_findings().any(|(phase, _)| phase == DrainPhase::Detaching) =>
            {
                DrainPhase::Detaching
            }
            Step::Draining(_) => DrainPhase::Draining,
            Step::Drained => DrainPhase::Drained,
            Step::Acting(..) => DrainPhase::Acting,
            Step::InDoubt | Step::Returning(_) => DrainPhase::Returning,
            Step::Recovering(_) => DrainPhase::Recovering,
            Step::Checking(_) => DrainPhase::Checking,
            Step::Rolled => DrainPhase::Rolled,
            Step::Halted(phase) => *phase,
        }
    }

    pub fn state(&self) -> NodeState {
        NodeState { name: self.name.clone(), phase: self.phase() }
    }

    pub fn turn(&self) -> Turn {
        match self.step {
            Step::Queued => Turn::Queued,
            Step::Rolled => Turn::Finished,
            _ => Turn::Out,
        }
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.step, Step::Queued | Step::Rolled | Step::Halted(_))
    }

    pub fn start(&mut self, held: Vec<Held>, now: Timestamp) {
        self.record.edit(|mark| mark.held = held);
        self.enter(Step::Starting, RollStage::Draining, now);
    }

    pub fn carry_on(&mut self, help: &Help, now: Timestamp) {
        match (self.record.mark().stage, help) {
            (RollStage::Draining, Help::SetAside(workloads)) => {
                self.record.edit(|mark| mark.held.retain(|held| !workloads.contains(&held.workload)));
                self.enter(Step::Starting, RollStage::Draining, now);
            }
            (RollStage::Draining, Help::StepDone) => self.enter(Step::Drained, RollStage::Acting, now),
            _ => self.finish(now),
        }
    }

    /// A drain still ends its moves.
    pub fn interrupt(&mut self, now: Timestamp) {
        if let Step::Draining(drain) = &mut self.step {
            drain.interrupt(now);
        } else {
            self.abandon();
        }
    }

    pub fn abandon(&mut self) {
        if self.is_active() {
            self.step = Step::Halted(DrainPhase::Stopped);
            self.progress.clear();
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match &self.step {
            Step::Acting(command, None) => Some(command),
            Step::Checking(check) => check.running(),
            _ => None,
        }
    }

    pub fn note_end(&mut self, ended: &Command, end: &CommandEnd, now: Timestamp) {
        match &mut self.step {
            Step::Acting(command, outcome) if command == ended => *outcome = Some(end.clone()),
            Step::Checking(check) => check.note_end(ended, end, now),
            _ => {}
        }
    }

    pub fn not_back(&self, view: &ClusterView<'_>) -> Vec<NotBack> {
        held::not_back(view, &self.name, &self.record.mark().held)
    }

    pub fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        if let Step::Draining(drain) = &mut self.step {
            // Pods can still arrive.
            let arrivals = view.when_read(|| held::besides(view, &self.name, &self.record.mark().held));
            if let Some(arrivals) = arrivals.filter(|arrivals| !arrivals.is_empty()) {
                self.record.edit(|mark| mark.held.extend(arrivals));
            }
            drain.order_moves(view, orders);
        }
    }

    pub fn reconcile(&mut self, context: &Context<'_, '_>, options: &RollOptions, outbox: &mut Outbox) {
        let view = context.view;
        let now = view.now;
        let node = view.cluster.node(&self.name);
        let recorded = node.filter(|node| self.record.is_on(node));
        let before = (self.phase(), self.record.mark().stage);
        self.progress.clear();

        match (&mut self.step, recorded) {
            (Step::Queued | Step::Rolled | Step::Halted(_), _) => {}
            (Step::Starting | Step::Drained, _) if node.is_none() => self.leave_deleted(now),
            (Step::Starting, Some(_)) => {
                let drain = Drain::in_roll(self.name.clone(), options.drain.clone(), now);
                self.enter(Step::Draining(Box::new(drain)), RollStage::Draining, now);
                outbox.wake_by(now);
            }
            (Step::Draining(_), _) => self.follow_drain(context, outbox),
            (Step::Drained, Some(node)) => self.act(node, options, now),
            (Step::Starting | Step::Drained, None) => {
                self.wait("recording its progress", options, now, outbox)
            }
            (Step::Acting(_, Some(end)), _) => {
                let end = end.clone();
                self.judge_command(end, options, now);
            }
            (Step::Acting(_, None), _) => self.wait("running --exec", options, now, outbox),
            (Step::InDoubt | Step::Returning(_), _) => self.await_node(node, options, now, outbox),
            (Step::Recovering(_), _) => self.recover(view, recorded, options, outbox),
            (Step::Checking(check), _) => match check.review(now, outbox) {
                Verdict::Passed => self.finish(now),
                Verdict::Pending(progress) => self.progress = progress,
                Verdict::Failed(findings) => self.halt(findings),
            },
        }
        if (self.phase(), self.record.mark().stage) != before {
            outbox.wake_by(now);
        }
    }

    fn follow_drain(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let Step::Draining(drain) = &mut self.step else { return };
        drain.reconcile(context, outbox);
        let Some(conclusion) = drain.conclusion() else {
            return self.progress.extend_from_slice(drain.progress());
        };
        self.findings.extend(conclusion.findings);
        // Those that a replacement has preempted are awaited too.
        self.record.edit(|mark| {
            for NotBack { workload, wanted, .. } in conclusion.not_back {
                if mark.held.iter().all(|held| held.workload != workload) {
                    mark.held.push(Held { workload, wanted, parked: false });
                }
            }
        });
        match conclusion.result {
            Ended::Done => {
                let boot_id = context.view.cluster.node(&self.name).map(|node| node.boot_id.clone());
                self.record.edit(|mark| mark.boot_id = boot_id.unwrap_or_default());
                self.enter(Step::Drained, RollStage::Acting, context.view.now);
            }
            Ended::Blocked => self.halt([]),
            Ended::Interrupted => self.abandon(),
        }
    }

    fn act(&mut self, node: &Node, options: &RollOptions, now: Timestamp) {
        if !node.cordoned {
            let message = "someone cleared spec.unschedulable before the command could start";
            return self.halt([blocker(&self.name, Code::NodeUncordoned, message)]);
        }
        match options.exec.clone() {
            Some(script) => {
                let command = Command { node: self.name.clone(), purpose: Purpose::Exec, attempt: 1, script };
                self.enter(Step::Acting(command, None), RollStage::Acting, now);
            }
            None => self.enter(Step::Returning(None), RollStage::Returning, now),
        }
    }

    fn judge_command(&mut self, end: CommandEnd, options: &RollOptions, now: Timestamp) {
        if end == CommandEnd::SUCCESS {
            self.enter(Step::Returning(None), RollStage::Returning, now);
        } else if end == CommandEnd::LOST_CONNECTION && options.reboots {
            self.enter(Step::Returning(Some(end)), RollStage::Acting, now);
        } else {
            self.fail(Failure::Command(format!("--exec {end}")));
        }
    }

    fn await_node(
        &mut self,
        node: Option<&Node>,
        options: &RollOptions,
        now: Timestamp,
        outbox: &mut Outbox,
    ) {
        let has_rebooted = |node: &Node| node.has_booted_since(&self.record.mark().boot_id);
        let is_in_doubt = matches!(self.step, Step::InDoubt);
        match node {
            None => self.wait("waiting for it to register again", options, now, outbox),
            Some(node) if !node.ready => self.wait("waiting for it to be Ready", options, now, outbox),
            Some(node) if is_in_doubt && !(options.reboots && has_rebooted(node)) => {
                self.enter(Step::Starting, RollStage::Draining, now)
            }
            Some(node) if options.reboots && !has_rebooted(node) => {
                self.wait("waiting for it to reboot", options, now, outbox)
            }
            Some(_) => self.enter(
                Step::Recovering(Recovery::new(&self.name, options, now)),
                RollStage::Recovering,
                now,
            ),
        }
    }

    fn recover(
        &mut self,
        view: &ClusterView<'_>,
        node: Option<&Node>,
        options: &RollOptions,
        outbox: &mut Outbox,
    ) {
        let Step::Recovering(recovery) = &mut self.step else { return };
        match recovery.review(view, node, &self.record.mark().held, outbox) {
            Verdict::Pending(progress) => self.progress = progress,
            Verdict::Failed(findings) => self.halt(findings),
            Verdict::Passed => {
                self.findings.extend(node.and_then(held::left_cordoned));
                match Check::new(&self.name, Purpose::Check, options, view.now) {
                    Some(check) => self.enter(Step::Checking(check), RollStage::Recovering, view.now),
                    None => self.finish(view.now),
                }
            }
        }
    }

    /// A wait that `--node-timeout` ends.
    fn wait(&mut self, reason: &str, options: &RollOptions, now: Timestamp, outbox: &mut Outbox) {
        let deadline = options.node_timeout.after(self.since);
        if deadline > now {
            self.progress.push(MoveProgress::of_node(&self.name, reason.to_owned()));
            return outbox.wake_by(deadline);
        }
        let message = format!("--node-timeout ran out after {} of {reason}", options.node_timeout);
        self.fail(match &self.step {
            Step::Starting | Step::Drained => {
                return self.halt([blocker(&self.name, Code::WriteFailed, message)]);
            }
            Step::Acting(..) => Failure::Command(message),
            Step::Returning(Some(end)) => Failure::NotBackAfterLostConnection(format!(
                "{message}; --exec had {end}, which ssh also gives if it cannot connect"
            )),
            _ => Failure::NotBack(message),
        });
    }

    /// A node autoscaler may remove a node at any time.
    fn leave_deleted(&mut self, now: Timestamp) {
        let message = "it was deleted before its command could run";
        let remedy = Remedy::advice("see that any node that took its place is up to date");
        self.findings.push(Finding::new(
            Code::NodeNotBack,
            Severity::Warning,
            ObjectRef::node(&self.name),
            message,
            remedy,
        ));
        self.finish(now);
    }

    fn enter(&mut self, step: Step, stage: RollStage, now: Timestamp) {
        self.record.edit(|mark| {
            if mark.stage != stage {
                mark.since = now;
            }
            mark.stage = stage;
            mark.has_failed = false;
        });
        self.step = step;
        self.since = now;
    }

    fn finish(&mut self, now: Timestamp) {
        self.record.edit(|mark| mark.held.clear());
        self.enter(Step::Rolled, RollStage::Done, now);
    }

    fn fail(&mut self, failure: Failure) {
        // The stage is where the next run takes the node up. A person may well reboot it by hand meanwhile, so a
        // new boot ID counts only if the command is not known, or suspected, to have failed.
        let (code, message, stage) = match failure {
            Failure::Command(message) => (Code::CommandFailed, message, RollStage::Draining),
            Failure::NotBackAfterLostConnection(message) => (Code::NodeNotBack, message, RollStage::Draining),
            Failure::NotBack(message) => (Code::NodeNotBack, message, RollStage::Acting),
        };
        self.record.edit(|mark| {
            mark.stage = stage;
            mark.has_failed = true;
        });
        self.halt([blocker(&self.name, code, message)]);
    }

    fn halt(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        self.step = Step::Halted(DrainPhase::Blocked);
    }
}
