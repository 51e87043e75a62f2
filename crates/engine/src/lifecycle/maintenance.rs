//! The steps of a node that is down: its maintenance begins, runs, and the node is awaited. It stays closed meanwhile.

use decant_model::keys;
use decant_model::marks::{NodeStage, RebootOrder};
use decant_model::objects::{DrainState, Node, Stored};
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::maintenance::going_down::{self, Rule};
use decant_rules::remedy::Remedy;

use super::check::Check;
use super::node::{EarlierCommand, NodeTurn, Step};
use super::reboot;
use super::settings::{Maintenance, Settings, WhenBlocked, Work};
use super::slot::{self, Delay, Standing};
use super::surroundings::Surroundings;
use crate::action::{Action, ActionKind, Patch};
use crate::command::{CommandEnd, Purpose};
use crate::drain::{DrainPhase, node_writes};
use crate::event::Event;
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl NodeTurn {
    /// Keeps a node that is down declared and cordoned, whoever uncordons it and however often it registers again.
    pub(super) fn keep_closed(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) {
        let view = around.view;
        let Some(node) = node.filter(|_| !self.is_lost && self.turn.stage < NodeStage::Recovering) else {
            return;
        };
        if !self.slot.has_asked_to_go_down {
            // An earlier process has taken it down, unless a person has opened it since.
            self.is_down |= slot::own(node, maintenance).is_some_and(|it| it.is_down())
                || (self.turn.is_down() && node.cordoned);
        }
        let is_awaited = matches!(self.step, Step::InDoubt | Step::Returning(_));
        if !self.is_down || (is_awaited && self.is_back(around.settings, maintenance, node, view.now)) {
            return;
        }
        if self.drain.is_none() && self.turn.stage != NodeStage::Queued {
            self.create_drain(around, &[]);
        }
        if let Some(action) = node_writes::cordon(node, around.settings.drain.drained_by.as_ref(), view.now) {
            let message = "it was uncordoned, or registered again, while it was down, and was cordoned again";
            let remedy = Remedy::advice("have the maintenance leave the cordon alone");
            let finding =
                Finding::new(Code::NodeReopened, Severity::Warning, node.reference(), message, remedy);
            let event = Event::of_finding(view.cluster, &finding);
            let failure = outbox
                .write_with_retry(action.with_message("cordoned again, since it is down").with_events(event))
                .err();
            self.progress.extend(failure.map(|it| MoveProgress::held_by(&self.name, it)));
            if !self.findings.contains(&finding) {
                self.findings.push(finding);
                self.edit(|turn| turn.keeps_cordon = false);
            }
        }
        // The command must not wait for this, and the write is tried again at each step.
        let _ = slot::keep(
            node,
            &slot::wanted(node, &self.turn, Standing::Down, maintenance, view.now),
            view.now,
            outbox,
        );
    }

    /// Nothing else is done to a node while a command that a killed roll has left behind is at work on it.
    pub(super) fn awaits_earlier_command(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        outbox: &mut Outbox,
    ) -> bool {
        let is_at_stake = matches!(self.step, Step::Starting { .. } | Step::InDoubt);
        if !is_at_stake
            || maintenance.is_alone
            || maintenance.work.is_delegated()
            || !maintenance.obeys(Rule::Ours)
        {
            return false;
        }
        if matches!(self.earlier_command, EarlierCommand::NotAskedAbout) {
            self.earlier_command =
                EarlierCommand::Awaited(outbox.new_command(&self.name, Purpose::AwaitEarlierExec));
        }
        if matches!(&self.earlier_command, EarlierCommand::Awaited(command) if outbox.run(command).is_some())
        {
            self.earlier_command = EarlierCommand::Ended;
        }
        let now = around.view.now;
        let declaration = around.view.cluster.node(&self.name).and_then(|node| slot::own(node, maintenance));
        let lease = declaration.and_then(|it| it.command_until).filter(|time| *time > now);
        if lease.is_none() && matches!(self.earlier_command, EarlierCommand::Ended) {
            return false;
        }
        outbox.wake_if_due_later(lease.unwrap_or_default());
        let doing = "waiting for the command of an earlier roll to end";
        if self.has_timed_out(around.settings, doing, now, outbox) {
            let message = format!("{} of {doing}", around.settings.node_timeout_ran_out());
            self.halt(
                DrainPhase::Blocked,
                [around.settings.blocker(&self.name, Code::CommandFailed, message)],
            );
        }
        true
    }

    /// A release that is left from earlier maintenance would end this one before it has begun.
    pub(super) fn clear_release(
        &self,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) -> Result<(), String> {
        if maintenance.work != Work::OnCondition || !node.meta.annotations.has(keys::RELEASED) {
            return Ok(());
        }
        let removal =
            Action::on_node(ActionKind::Unmarked, node, Patch::default().unannotate(keys::RELEASED));
        Err(slot::write(removal, &format!("removing the annotation {}", keys::RELEASED), outbox))
    }

    pub(super) fn begin_maintenance(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: &Node,
        outbox: &mut Outbox,
    ) {
        let view = around.view;
        let now = view.now;
        if maintenance.work.is_delegated() && self.is_down && self.has_been_told(maintenance, node) {
            return self.enter(NodeStage::Returning, Step::Returning(None), now);
        }
        if !self.is_still_cleared(around, maintenance) {
            self.slot.forget_clearance();
            return self.enter(NodeStage::Drained, Step::Drained(Check::default()), now);
        }
        if node.boot_id != self.turn.boot_id {
            self.edit(|turn| turn.boot_id = node.boot_id.clone());
        }
        let is_recorded = around.store.holds(view, &self.name, &self.turn);
        let mut has_lease = || maintenance.is_alone || slot::lease(node, true, now, outbox);
        match &maintenance.work {
            Work::Nothing if is_recorded => {
                self.is_down = true;
                self.enter(NodeStage::Returning, Step::Returning(None), now);
            }
            Work::Command(script) if is_recorded && has_lease() => {
                self.is_down = true;
                let command = outbox.new_command(&self.name, Purpose::Exec(script.clone()));
                outbox.run(&command);
                self.go_to(Step::RunningCommand(command), now);
            }
            Work::Reboot if is_recorded => {
                self.is_down = true;
                let doing = slot::write(reboot::order(node, now), "ordering its reboot", outbox);
                self.wait_for_leave(around.settings, Delay::Busy(doing), now, outbox);
            }
            _ => {
                // The NodeDrain's controller sets the condition from now on.
                self.is_down |= is_recorded && maintenance.work == Work::OnCondition;
                self.wait_for_leave(
                    around.settings,
                    Delay::Busy("recording its progress".to_owned()),
                    now,
                    outbox,
                );
            }
        }
    }

    /// The fresh read is recent, and the view has shown nothing against it since.
    fn is_still_cleared(&self, around: &Surroundings<'_, '_>, maintenance: &Maintenance) -> bool {
        let mut candidate = self.before_maintenance(around, maintenance);
        // The only command that the node can tell of by now is our own.
        candidate.waived.push(Rule::Ours);
        self.slot.is_cleared(ActionKind::ClearedToGoDown, around.view.now)
            && !self.has_filled_again(maintenance)
            && going_down::objection(around.view, around.down_nodes(), &candidate).is_none()
    }

    /// Whether the program that does the maintenance has had its order, or the `Drained` condition.
    fn has_been_told(&self, maintenance: &Maintenance, node: &Node) -> bool {
        if maintenance.work == Work::Reboot {
            return RebootOrder::pending_on(node).is_some() || node.has_booted_since(&self.turn.boot_id);
        }
        let is_released = maintenance.needs_release() && node.meta.annotations.has(keys::RELEASED);
        node.drain_state == Some(DrainState::Drained) || is_released
    }

    pub(super) fn follow_command(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) {
        let Surroundings { view, settings, .. } = *around;
        let Step::RunningCommand(command) = &self.step else { return };
        let is_late = maintenance.node_timeout.after(self.since) <= view.now;
        // Once it is late and no longer asked for, it is ended.
        let end = outbox.commands.end_of(command).cloned();
        if end.is_some() || !is_late {
            outbox.run(command);
        }
        let is_running = end.is_none() && !is_late;
        let node = node.filter(|_| !maintenance.is_alone);
        let is_noted = node.is_none_or(|node| slot::lease(node, is_running, view.now, outbox));
        if is_running {
            self.has_timed_out(settings, "running --exec", view.now, outbox);
            return;
        }
        if !is_noted {
            return;
        }
        match end {
            _ if self.is_lost => self.halt(DrainPhase::Stopped, []),
            Some(CommandEnd::SUCCESS) => self.enter(NodeStage::Returning, Step::Returning(None), view.now),
            Some(CommandEnd::LOST_CONNECTION) if maintenance.reboots => {
                self.go_to(Step::Returning(end), view.now)
            }
            Some(end) if !is_late => {
                self.fail(settings, Code::CommandFailed, format!("--exec {end}"), NodeStage::Draining)
            }
            _ => {
                let message = format!("{} of running --exec", settings.node_timeout_ran_out());
                self.fail(settings, Code::CommandFailed, message, NodeStage::Draining);
            }
        }
    }

    /// What the node has yet to do before it is back.
    fn awaited(&self, maintenance: &Maintenance, node: Option<&Node>) -> Option<String> {
        let Some(node) = node else { return Some("waiting for it to register again".to_owned()) };
        if !node.ready {
            Some("waiting for it to be Ready".to_owned())
        } else if maintenance.reboots && !node.has_booted_since(&self.turn.boot_id) {
            Some("waiting for it to reboot".to_owned())
        } else if maintenance.needs_release() && !node.meta.annotations.has(keys::RELEASED) {
            Some(format!("waiting for the annotation {}", keys::RELEASED))
        } else {
            None
        }
    }

    fn is_back(&self, settings: &Settings, maintenance: &Maintenance, node: &Node, now: Timestamp) -> bool {
        // Where nobody runs the roll again, whoever uncordons a node that is overdue has said that it is back.
        let is_overdue = maintenance.node_timeout.after(self.since) <= now;
        let is_vouched_for =
            settings.when_blocked == WhenBlocked::KeepTrying && is_overdue && node.ready && !node.cordoned;
        let shows_its_maintenance = maintenance.reboots || maintenance.needs_release();
        let has_had_it = matches!(self.step, Step::Returning(_)) || shows_its_maintenance;
        is_vouched_for || (has_had_it && self.awaited(maintenance, Some(node)).is_none())
    }

    pub(super) fn await_return(
        &mut self,
        around: &Surroundings<'_, '_>,
        maintenance: &Maintenance,
        node: Option<&Node>,
        outbox: &mut Outbox,
    ) {
        let Surroundings { view, settings, .. } = *around;
        let now = view.now;
        if let Some(node) = node.filter(|node| self.is_back(settings, maintenance, node, now)) {
            if maintenance.work == Work::Reboot && !node.has_booted_since(&self.turn.boot_id) {
                return self.give_back_unrebooted(
                    settings,
                    "it did not reboot, and someone uncordoned it",
                    now,
                );
            }
            return self.enter(NodeStage::Recovering, Step::Recovering { back_since: None }, now);
        }
        if let (Step::InDoubt, Some(node)) = (&self.step, node) {
            let has_rebooted = node.has_booted_since(&self.turn.boot_id);
            if maintenance.work.is_delegated() && (self.has_been_told(maintenance, node) || has_rebooted) {
                self.is_down = true;
                self.edit(|turn| turn.stage = NodeStage::Returning);
                self.step = Step::Returning(None);
            } else if node.ready {
                return self.enter(NodeStage::Draining, Step::RESUMING, now);
            }
        }
        if let Some(node) = node.filter(|_| maintenance.work == Work::Reboot)
            && self.awaits_its_agent(settings, node, now, outbox)
        {
            return;
        }
        let awaited = self.awaited(maintenance, node).unwrap_or_default();
        if !self.has_timed_out(settings, &awaited, now, outbox) {
            return;
        }
        let message = format!("{} of {awaited}", settings.node_timeout_ran_out());
        match (&self.step, settings.when_blocked) {
            (_, WhenBlocked::KeepTrying) => {
                self.progress.push(MoveProgress::of_node(&self.name, awaited));
                self.blockers.push(settings.blocker(&self.name, Code::NodeNotBack, message));
                self.turn.has_failed = true;
            }
            // A person may well reboot it by hand, so a new boot ID must not stand for a command that never ran.
            (Step::Returning(Some(end)), _) => {
                let message =
                    format!("{message}; --exec had {end}, which ssh also gives if it cannot connect");
                self.fail(settings, Code::NodeNotBack, message, NodeStage::Draining);
            }
            _ => self.fail(settings, Code::NodeNotBack, message, NodeStage::Down),
        }
    }

    /// Until the node's timeout has run out, notes what it is doing.
    fn has_timed_out(
        &mut self,
        settings: &Settings,
        doing: &str,
        now: Timestamp,
        outbox: &mut Outbox,
    ) -> bool {
        let deadline = settings.node_timeout().after(self.since);
        if deadline > now {
            self.progress.push(MoveProgress::of_node(&self.name, doing.to_owned()));
            outbox.wake_by(deadline);
        }
        deadline <= now
    }

    /// The node stays down, and the next run takes it up at `resume_at`.
    fn fail(&mut self, settings: &Settings, code: Code, message: String, resume_at: NodeStage) {
        self.edit(|turn| {
            turn.stage = resume_at;
            turn.has_failed = true;
        });
        self.halt(DrainPhase::Blocked, [settings.blocker(&self.name, code, message)]);
    }
}
