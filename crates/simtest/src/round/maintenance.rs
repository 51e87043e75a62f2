//! Runs a roll's commands, and does a NodeDrain's maintenance, on the machines.

use decant_engine::action::{Action, ActionKind};
use decant_engine::command::{Command, CommandEnd, Purpose};
use decant_engine::drain::lifts_cordon;
use decant_model::marks::{Declaration, Declarer};
use decant_model::objects::{DrainState, Node, NodeDrain, Pod};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};

use super::Round;
use crate::going_down::GoingDown;
use crate::machines::{Maintenance, Reading};
use crate::process::{Process, Role};
use crate::promises::{Kept, require};
use crate::scenario::Incident;
use crate::upgrade::{Mishap, Runner, node_drain_name};

/// From a maintenance's start until it takes its machine down, and until that is up again.
const DOWN_AFTER_MILLIS: u64 = 4_000;
const UP_AFTER_MILLIS: u64 = 19_000;
/// It outlasts the renewal of a declaration.
const SLOW_CHECK_MILLIS: u64 = 25_000;
/// How old the fresh read may be as a maintenance begins.
const FRESHNESS: Period = Period::seconds(35);

impl Round {
    pub(super) fn start_commands(&mut self, process: &Process, commands: &[Command]) -> Kept {
        // The operator runs only queries, which belong to no one upgrade.
        let number = if let Role::Roll(number, _) = process.engine.controller { number } else { 0 };
        let own = self.machines.commands.iter().filter(|(name, _)| *name == process.name);
        self.machines.dropped.extend(own.filter(|(_, command)| !commands.contains(command)).cloned());
        for command in commands {
            let running = (process.name.clone(), command.clone());
            require(!self.machines.dropped.contains(&running), || {
                format!("{:?} on {} was ended, and then asked for again", command.purpose, command.node)
            })?;
            if self.machines.commands.contains(&running) {
                continue;
            }
            let (millis, end) = match &command.purpose {
                Purpose::Exec(_) => self.maintain(process, number, &command.node)?,
                Purpose::Before(_) => (300, CommandEnd::SUCCESS),
                Purpose::Check(_) => (
                    if self.rng.u8(..8) == 0 { SLOW_CHECK_MILLIS } else { 300 },
                    CommandEnd::Exited(i32::from(self.is_check_failing || self.rng.bool())),
                ),
                Purpose::Query(_) => (300, CommandEnd::Exited(i32::from(self.is_check_failing))),
                Purpose::AwaitEarlierExec if self.scenario.upgrades[number].is_on_another_machine => {
                    (1, CommandEnd::SUCCESS)
                }
                Purpose::AwaitEarlierExec => {
                    (self.millis_until_commands_end(&command.node) + 1, CommandEnd::SUCCESS)
                }
            };
            self.steps += 1;
            self.machines.commands.insert(running);
            self.say(|| format!("{}: runs {:?} on {}", process.name, command.purpose, command.node));
            self.schedule(millis, Incident::CommandEnds(process.name.clone(), command.clone(), end));
        }
        Ok(())
    }

    fn millis_until_commands_end(&self, node: &Name) -> u64 {
        let is_its_exec = |it: &Command| it.node == *node && matches!(it.purpose, Purpose::Exec(_));
        let ends = self
            .script
            .iter()
            .filter(|(_, it)| matches!(it, Incident::CommandEnds(_, command, _) if is_its_exec(command)));
        ends.map(|(time, _)| Period::between(self.cluster.now(), *time).0.as_millis() as u64)
            .max()
            .unwrap_or(0)
    }

    /// A command runs on when its roll is killed, and then nobody hears of its end.
    pub(super) fn end_command(&mut self, process: Name, command: Command, end: CommandEnd) {
        let now = self.cluster.now();
        if matches!(command.purpose, Purpose::Check(_) | Purpose::Query(_)) && end == CommandEnd::SUCCESS {
            self.machines.checked_at.insert(command.node.clone(), now);
        }
        if let Some(process) = self.processes.iter_mut().find(|it| it.name == process) {
            process.engine.note_end(command.clone(), end);
            process.wake_at = Some(now);
        }
        self.machines.commands.remove(&(process, command));
    }

    /// Takes a write that the API server has just made. `node` is as it was before that.
    pub(super) fn follow_write(
        &mut self,
        process: &Process,
        action: &Action,
        node: Option<&Node>,
        pod: Option<&Pod>,
    ) -> Kept {
        self.harm.note_write(&self.scenario, action, pod)?;
        let cluster = self.cluster.state();
        if let Some(pod) = pod.filter(|_| action.kind == ActionKind::Evicted) {
            self.machines.note_eviction(cluster, pod);
        }
        let Some((old, new)) = node.and_then(|old| Some((old, cluster.node(&old.meta.name)?))) else {
            return Ok(());
        };
        let name = new.meta.name.clone();
        let is_busy =
            self.machines.in_maintenance.contains_key(&name) || self.millis_until_commands_end(&name) > 0;
        require(!lifts_cordon(action) || !is_busy, || {
            format!("node {name} was uncordoned before it was back")
        })?;

        if action.kind == ActionKind::RebootOrdered {
            let number = self.scenario.upgrades.iter().position(|upgrade| upgrade.runner == Runner::Policy);
            let listed_at =
                self.check_going_down(process, number.ok_or("a reboot was ordered by no policy")?, &name)?;
            self.agents.entry(name).and_modify(|agent| agent.listed_at = listed_at);
            return Ok(());
        }
        let is_sick = cluster.get::<NodeDrain>("", &format!("policy-drain-{name}")).is_some();
        if old.drain_state == new.drain_state || new.drain_state != Some(DrainState::Drained) || is_sick {
            return Ok(());
        }
        let declarer = Declaration::on(new).map(|it| it.by);
        let number =
            (0..self.upgrades.len()).find(|it| declarer == Some(Declarer::NodeDrain(node_drain_name(*it))));
        let number = number
            .ok_or_else(|| format!("node {name} was called Drained, and no NodeDrain has declared it"))?;
        self.maintain(process, number, &name).map(drop)
    }

    /// Checks that the node may go down, and takes it down. Returns when and how a command for that ends.
    fn maintain(
        &mut self,
        process: &Process,
        number: usize,
        node: &Name,
    ) -> Result<(u64, CommandEnd), String> {
        let listed_at = self.check_going_down(process, number, node)?;
        Ok(self.begin_maintenance(number, node, listed_at))
    }

    /// Returns the time of the fresh read.
    fn check_going_down(&self, process: &Process, number: usize, node: &Name) -> Result<Timestamp, String> {
        let now = self.cluster.now();
        let reading = self.readings.get(&(process.name.clone(), node.clone()));
        // A process can fall asleep with its write on the way.
        let reading = reading.filter(|it| FRESHNESS.after(it.at.max(process.suspended_until)) > now);
        let Reading { at: listed_at, cluster: listed } =
            reading.ok_or_else(|| format!("node {node} went down on no fresh read"))?;
        let (scenario, machines, cluster) = (&self.scenario, &self.machines, self.cluster.state());
        GoingDown { scenario, machines, cluster, listed, listed_at: *listed_at, number, node }.check()?;
        require(!self.is_lone_upgrade() || !self.finished.contains(node), || {
            format!("the command ran again on node {node}, which was finished")
        })?;
        Ok(*listed_at)
    }

    pub(super) fn begin_maintenance(
        &mut self,
        number: usize,
        node: &Name,
        listed_at: Timestamp,
    ) -> (u64, CommandEnd) {
        self.machines.in_maintenance.insert(node.clone(), Maintenance { upgrade: number, listed_at });
        self.machines.trace.push(format!("{node} has its maintenance"));
        self.say(|| format!("the maintenance of {node} begins"));
        let upgrade = &self.scenario.upgrades[number];
        let reboots = upgrade.reboots;
        let mishap = upgrade.mishap.filter(|(name, _)| name == node).map(|(_, mishap)| mishap);
        let mishap = mishap.filter(|mishap| *mishap != Mishap::KeepsItsSentinel);
        if mishap.is_some() {
            self.comebacks.note_upset(Timestamp::MAX);
        }
        if mishap == Some(Mishap::CommandFails) {
            return (DOWN_AFTER_MILLIS, CommandEnd::Exited(1));
        }
        // A machine that goes down takes any other run of the command with it.
        if !self.script.iter().any(|(_, it)| matches!(it, Incident::MachineUp(other) if other == node)) {
            self.schedule(DOWN_AFTER_MILLIS, Incident::MachineDown(node.clone()));
            if mishap.is_none() {
                self.schedule(UP_AFTER_MILLIS, Incident::MachineUp(node.clone()));
            }
        }
        match (reboots, self.rng.bool()) {
            (true, true) => (DOWN_AFTER_MILLIS, CommandEnd::LOST_CONNECTION),
            // The reboot has only been asked for, and the node is still Ready.
            (true, false) => (DOWN_AFTER_MILLIS / 4, CommandEnd::SUCCESS),
            (false, _) => (UP_AFTER_MILLIS + 1, CommandEnd::SUCCESS),
        }
    }

    pub(super) fn boot_machine(&mut self, name: &Name) {
        let maintenance = self.machines.in_maintenance.remove(name);
        self.machines.maintained.extend(maintenance.as_ref().map(|it| (it.upgrade, name.clone())));
        let upgrade = maintenance.map(|it| &self.scenario.upgrades[it.upgrade]);
        let is_released = upgrade.is_some_and(|it| it.runner == Runner::NodeDrain && !it.reboots);
        self.restart_agent(name);
        let boot_id = Name::from(self.cluster.now().to_string());
        self.cluster.edit_node(name, |node| {
            node.boot_id = boot_id;
            if is_released {
                node.meta.annotations = node.meta.annotations.with(keys::RELEASED, Some("true".into()));
            }
        });
        self.bring_up(name);
    }
}
