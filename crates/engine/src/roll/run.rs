//! A whole roll: its marks come first, then the lifecycle runs, and a roll that is finished leaves none.

use decant_model::Name;
use decant_model::marks::{NodeStage, RollLimit, RollMark};
use decant_model::objects::{ObjectRef, Window};
use decant_model::time::{Timestamp, to_the_second};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::maintenance::going_down::{Objection, Rule};
use decant_rules::maintenance::pacing;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use super::marks::{Marking, Marks};
use super::options::RollOptions;
use super::resume::{self, Resumption};
use crate::controller::{Context, Controller};
use crate::drain::{Conclusion, Ended, NodeState, Task};
use crate::lifecycle::{Help, Lifecycle, Maintenance, NodeTurn, WhenBlocked, Work, reason_to_leave_out};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;
use crate::window;

pub struct Roll {
    lifecycle: Lifecycle,
    marks: Marks,
    windows: Vec<Window>,
    /// Why no further node starts now, under `auto` or outside its windows.
    limit: Option<RollLimit>,
    resumption: Resumption,
    /// The digest of its nodes, which another run of the same roll has too.
    digest: Name,
    /// Not every node has this run's mark yet, and nothing else is done before that.
    is_marking: bool,
}

impl Roll {
    /// `identity` tells this run from any other.
    pub fn new(view: &ClusterView<'_>, mut names: Vec<Name>, options: &RollOptions, identity: &Name) -> Self {
        let (cluster, now) = (view.cluster, view.now);
        let mut settings = options.settings();
        if let Some(drained_by) =
            settings.drain.drained_by.as_mut().filter(|drained_by| drained_by.reason.is_none())
        {
            drained_by.reason = resume::earlier_reason(cluster, &names, drained_by);
        }
        if options.selector.is_some() {
            pacing::sort_by_second_moves(view, &mut names, &options.drain.filters);
            pacing::sort_by_leaders(view, &mut names);
        }
        pacing::sort_for_maintenance(cluster, &mut names, options.by.as_deref());
        let (marks, mut resumption) = resume::marks(cluster, &names, options, identity, now);
        let digest = marks.first().map(|mark| mark.nodes.clone()).unwrap_or_default();

        let mut nodes = Vec::new();
        let mut kept_marks = Vec::new();
        for (name, mut mark) in names.into_iter().zip(marks) {
            mark.turn.since = now;
            let mut node = NodeTurn::new(name.clone(), mark.turn.clone(), &settings);
            let has_had_no_turn =
                |it: &_| RollMark::on(it).is_none_or(|mark| mark.turn.stage == NodeStage::Queued);
            let chosen = cluster.node(&name).filter(|it| options.selector.is_some() && has_had_no_turn(it));
            let is_left_down = || resume::left_down(cluster.node(&name)?, &mark, options);
            match chosen.and_then(|it| reason_to_leave_out(view, it, false)).or_else(is_left_down) {
                Some(finding) => {
                    node.leave_out(finding.clone(), now);
                    resumption.finished.retain(|finished| *finished != name);
                    resumption.left_out.push(finding);
                }
                None => kept_marks.push((name, mark)),
            }
            nodes.push(node);
        }
        let marks = Marks::new(kept_marks.into_iter());
        Self {
            lifecycle: Lifecycle::new(nodes, settings, now, now),
            marks,
            windows: options.windows.clone(),
            limit: None,
            resumption,
            digest,
            is_marking: true,
        }
    }

    /// A roll on a simulated cluster. No other process runs, what earlier runs moved is back already, the window is
    /// open, `--before` and the check pass, and a node is back once its command has ended.
    pub fn simulated(mut self) -> Self {
        if let Some(maintenance) = &mut self.lifecycle.settings.maintenance {
            if maintenance.reboots {
                maintenance.work = Work::Command("(the reboot)".to_owned());
            }
            *maintenance = Maintenance {
                reboots: false,
                check: None,
                before: None,
                is_alone: true,
                ..maintenance.clone()
            };
        }
        self.windows.clear();
        for node in &mut self.lifecycle.nodes {
            node.retain_held(|_| false);
        }
        self
    }

    /// A roll in which a blocked node keeps its slot until it is helped on. A forecast wants every blocker.
    pub fn expecting_help(mut self) -> Self {
        self.lifecycle.settings.when_blocked = WhenBlocked::KeepTrying;
        self
    }

    /// Helps each blocked node on. `help` is shown why it is blocked. Returns whether there was any.
    pub fn carry_on(&mut self, now: Timestamp, mut help: impl FnMut(&Name, Vec<Finding>) -> Help) -> bool {
        let mut has_helped = false;
        for node in self.lifecycle.nodes.iter_mut().filter(|node| node.is_blocked()) {
            let name = node.name.clone();
            node.carry_on(now, |blockers| help(&name, blockers));
            has_helped = true;
        }
        has_helped
    }

    /// What has kept a node from going down for longer than its timeout.
    pub fn take_overdue_objection(&mut self, now: Timestamp) -> Option<Objection> {
        self.lifecycle.take_overdue_objection(now)
    }

    /// Takes a rule off the list for going down.
    pub fn waive(&mut self, rule: Rule) {
        self.lifecycle.waive(rule);
    }

    /// The nodes whose turn has begun and not ended.
    pub fn out(&self) -> Vec<NodeState> {
        self.lifecycle.nodes.iter().filter(|node| node.is_active()).map(NodeTurn::state).collect()
    }

    /// The nodes that it has yet to take through their turns.
    pub fn to_come(&self) -> Vec<Name> {
        let nodes = self.lifecycle.nodes.iter().filter(|node| node.is_active() || node.is_queued());
        nodes.map(|node| node.name.clone()).collect()
    }

    pub fn limit(&self) -> Option<&str> {
        self.limit.as_ref().map(|limit| limit.reason.as_str())
    }

    pub fn resumption(&self) -> &Resumption {
        &self.resumption
    }

    /// Starts no further node, for these reasons.
    pub fn refuse(&mut self, findings: Vec<Finding>) {
        self.lifecycle.refuse(findings);
    }

    /// A node that another roll has named changes hands alone. Any other loss means that this roll is over.
    fn give_up_node(&mut self, name: &Name, found: Option<RollMark>, now: Timestamp) {
        let Some(node) = self.lifecycle.nodes.iter_mut().find(|node| node.name == *name) else { return };
        let is_another_roll = found.is_some_and(|mark| mark.nodes != self.digest);
        let has_no_turn = !node.turn().is_under_way();
        let finding = |code, severity, message: &str| {
            let remedy = Remedy::advice("none needed, if that was meant");
            Finding::new(code, severity, ObjectRef::node(name), message, remedy)
        };
        if is_another_roll && node.turn().stage == NodeStage::Queued {
            node.leave_out(
                finding(
                    Code::NodeLeftOut,
                    Severity::Warning,
                    "it is left out, since another roll has taken it",
                ),
                now,
            );
        }
        node.lose();
        let is_ending = self.lifecycle.is_interrupted() || self.lifecycle.result().is_some();
        if is_ending || (is_another_roll && has_no_turn) {
            return;
        }
        let message = "another process has resumed its roll, or has abandoned it";
        self.lifecycle.refuse(vec![finding(Code::RollTakenOver, Severity::Blocking, message)]);
        self.lifecycle.interrupt(Ended::Blocked, now);
    }

    fn step(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let now = context.view.now;
        // The windows have been checked, so one that fails now has had its last occurrence.
        let opens = window::next_open(&self.windows, now).unwrap_or(Timestamp::MAX);
        self.lifecycle.set_slots(if opens > now { 0 } else { self.lifecycle.settings.drain.parallel });
        self.lifecycle.reconcile(context, &self.marks, outbox);

        let next = self.lifecycle.next_node();
        self.limit = if opens > now && next.is_some() {
            outbox.wake_by(opens);
            Some(RollLimit {
                reason: format!("the next window opens at {}", to_the_second(opens)),
                until: Some(opens),
            })
        } else {
            self.lifecycle.limited_by().map(|reason| RollLimit { reason, until: None })
        };
        self.marks.note_limit(next.zip(self.limit.as_ref()));
    }

    fn follow_turns(&mut self, view: &ClusterView<'_>) {
        let result = self.lifecycle.result();
        let nodes = &mut self.lifecycle.nodes;
        let has_no_trace =
            |node: &NodeTurn| matches!(node.turn().stage, NodeStage::Queued | NodeStage::LeftOut);
        let has_nothing_to_resume = result.is_some() && nodes.iter().all(has_no_trace);
        self.marks.follow(nodes, result.is_some());
        self.marks.are_to_go |= has_nothing_to_resume;
        if result == Some(Ended::Done) {
            self.marks.close(view, nodes);
        }
    }
}

impl Controller for Roll {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.lifecycle.order_moves(view, &self.marks, orders);
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let now = context.view.now;
        for (name, found) in self.marks.take_lost(context) {
            self.give_up_node(&name, found, now);
            outbox.wake_by(now);
        }
        self.follow_turns(context.view);
        if !self.is_marking || self.lifecycle.is_interrupted() {
            self.step(context, outbox);
            self.follow_turns(context.view);
        }
        if self.lifecycle.result().is_some() {
            return;
        }
        match self.marks.keep(context.view, self.is_marking, outbox) {
            Marking::InPlace if self.is_marking => {
                self.is_marking = false;
                outbox.wake_by(now);
            }
            Marking::InPlace | Marking::BeingWritten => {}
            Marking::Refused(failure) => {
                self.lifecycle.nodes.iter_mut().filter(|node| node.is_active()).for_each(NodeTurn::lose);
                self.lifecycle.refuse(vec![failure]);
                self.lifecycle.interrupt(Ended::Blocked, now);
                outbox.wake_by(now);
            }
        }
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.lifecycle.interrupt(Ended::Interrupted, now);
    }

    fn is_finished(&self) -> bool {
        self.lifecycle.is_finished()
    }
}

impl Task for Roll {
    fn nodes(&self) -> Vec<NodeState> {
        self.lifecycle.states()
    }

    fn progress(&self) -> &[MoveProgress] {
        self.lifecycle.progress()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        self.lifecycle.conclusion()
    }
}
