//! The steps of a node that is back: it is uncordoned, and keeps its slot until all that it held is back too.

use decant_model::keys;
use decant_model::marks::{self, NodeStage};
use decant_model::objects::Node;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding};
use decant_rules::maintenance::held;
use decant_rules::maintenance::not_back::NotBack;

use super::check::{Check, Checked};
use super::cordon;
use super::node::{NodeTurn, Step};
use super::settings::{Maintenance, WhenBlocked};
use super::slot::{self, Standing};
use super::surroundings::Surroundings;
use crate::action::{Action, Patch};
use crate::drain::{DrainPhase, node_writes};
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl NodeTurn {
    /// The write that gives the node back. Its declaration says so in the same write, so that it is made only
    /// once: a cordon that the node has after it is someone else's.
    pub(super) fn reopening(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
    ) -> Option<Action> {
        let now = around.view.now;
        let is_anothers = marks::Declaration::on(node)
            .is_some_and(|it| it.is_live(now) && !it.is_open_to(&maintenance.declarer));
        if is_anothers || slot::own(node, maintenance).is_some_and(|it| it.is_back) {
            return None;
        }
        let declaration = slot::wanted(node, &self.turn, Standing::Back, maintenance, now);
        if self.keeps_cordon(around, maintenance, node) {
            return Some(node_writes::declare(node, Some(&declaration)));
        }
        node_writes::reopen(
            around.view,
            node,
            Patch::default().annotate(keys::DOWN, marks::encode(&declaration)),
        )
    }

    /// Returns what the node itself has yet to do.
    fn reopen(
        &self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) -> Option<String> {
        let view = around.view;
        if !around.store.holds(view, &self.name, &self.turn) {
            return Some("recording its progress".to_owned());
        }
        let Some(reopening) = view.when_read(|| self.reopening(around, maintenance, node)) else {
            return Some("reading its workloads".to_owned());
        };
        match reopening {
            Some(action) if node.ready => Some(slot::write(action, "it is still cordoned", outbox)),
            Some(_) => held::why_closed(node),
            None => {
                self.keep_slot(maintenance, node, view.now, outbox);
                self.clear_release(maintenance, node, outbox).err().or_else(|| held::why_closed(node))
            }
        }
    }

    /// A slot that cannot be renewed only ends sooner.
    fn keep_slot(&self, maintenance: &Maintenance, node: &Node, now: Timestamp, outbox: &mut Outbox) {
        let _ =
            slot::keep(node, &slot::wanted(node, &self.turn, Standing::Back, maintenance, now), now, outbox);
    }

    pub(super) fn recover(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) {
        let Surroundings { view, settings, .. } = *around;
        let policy = &settings.drain.policy;
        let not_back = view.when_read(|| self.not_back(view));
        let about_node = node.and_then(|node| self.reopen(around, maintenance, node, outbox));
        let about_node =
            about_node.or_else(|| not_back.is_none().then(|| "reading its workloads".to_owned()));
        let not_back = not_back.unwrap_or_default();

        let Step::Recovering { back_since } = &mut self.step else { return };
        let is_back = about_node.is_none() && not_back.is_empty();
        *back_since = is_back.then(|| back_since.unwrap_or(view.now));
        // For a moment after a reboot, its pods still have the status that they had before.
        match back_since.map(|since| policy.settle.after(since)) {
            Some(settled_at) if settled_at > view.now => return outbox.wake_by(settled_at),
            Some(_) if self.awaits_spread(around) => return,
            Some(_) if settings.pacing.soak > Period::ZERO && !self.has_soaked => {
                return self.go_to(Step::Soaking, view.now);
            }
            Some(_) => return self.end_recovery(maintenance, node, view.now),
            None => {}
        }
        self.progress.extend(about_node.clone().map(|reason| MoveProgress::of_node(&self.name, reason)));
        self.progress.extend(not_back.iter().map(MoveProgress::of_workload));
        let deadline = policy.ready_timeout.after(self.since);
        if deadline > view.now {
            return outbox.wake_by(deadline);
        }
        let of_node = about_node.map(|why| {
            settings.blocker(
                &self.name,
                Code::NodeNotBack,
                format!("after {}, {why}", settings.ready_timeout_name()),
            )
        });
        let blockers: Vec<Finding> = not_back.iter().map(NotBack::overdue).chain(of_node).collect();
        match settings.when_blocked {
            WhenBlocked::GiveUp => self.halt(DrainPhase::Blocked, blockers),
            WhenBlocked::KeepTrying => self.blockers = blockers,
        }
    }

    /// Once the soak is over, all that it held has to be back still.
    pub(super) fn soak(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) {
        let (now, soak) = (around.view.now, around.settings.pacing.soak);
        if let Some(node) = node {
            self.keep_slot(maintenance, node, now, outbox);
        }
        let end = soak.after(self.since);
        if end > now {
            self.progress.push(MoveProgress::of_node(&self.name, format!("soaking for {soak}")));
            return outbox.wake_by(end);
        }
        self.has_soaked = true;
        self.go_to(Step::Recovering { back_since: Some(self.since) }, now);
    }

    fn end_recovery(&mut self, maintenance: &Maintenance, node: Option<&Node>, now: Timestamp) {
        let Some(node) = node else { return self.leave_deleted("after its maintenance", now) };
        if node.cordoned {
            self.findings.push(cordon::left_cordoned(node));
        }
        match maintenance.check_between_nodes() {
            Some(_) => self.enter(NodeStage::Checking, Step::Checking(Check::default()), now),
            None => self.finish(now),
        }
    }

    pub(super) fn check(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) {
        let now = around.view.now;
        if let Some(node) = node {
            self.keep_slot(maintenance, node, now, outbox);
        }
        let (Step::Checking(check), Some(script)) = (&mut self.step, &maintenance.check) else { return };
        match check.review(&self.name, script, maintenance.node_timeout.after(self.since), now, outbox) {
            Checked::Passed => self.finish(now),
            Checked::NotYet(doing) => self.progress.push(MoveProgress::of_node(&self.name, doing)),
            Checked::Failed(why) => self
                .halt(DrainPhase::Blocked, [around.settings.blocker(&self.name, Code::CommandFailed, why)]),
        }
    }

    pub(super) fn finish(&mut self, now: Timestamp) {
        self.drop_drain();
        self.is_down = false;
        self.edit(|turn| turn.held.clear());
        self.enter(NodeStage::Done, Step::Ended(DrainPhase::Rolled), now);
    }
}
