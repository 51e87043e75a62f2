//! Starts a scenario's rolls and NodeDrains, starts them again whenever a fault has stopped them, and sees how they end.

use decant_engine::drain::{Conclusion, DrainPhase, Ended, Task as _, uncordon};
use decant_engine::node_drain::NodeDrains;
use decant_engine::operator::Controllers;
use decant_engine::policies::Policies;
use decant_engine::roll::Roll;
use decant_model::Name;
use decant_model::keys;
use decant_model::marks::{Declaration, NodeStage, RollMark};
use decant_model::objects::{Kind, Node, NodeDrain, Object, Stored};
use decant_model::parallel::Parallel;
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;
use decant_sim::cluster::Change;

use super::Round;
use crate::faults::Safeguard;
use crate::going_down::check_parking;
use crate::occurrence::Occurrence;
use crate::process::Role;
use crate::promises::{Kept, require};
use crate::scenario::Incident;
use crate::upgrade::{Runner, UpgradeState, node_drain_name};

/// How long a person, or Kubernetes, may take to start a process again.
const LONGEST_PAUSE_MILLIS: u64 = 90_000;

impl Round {
    pub(super) fn start_upgrade(&mut self, number: usize) {
        let upgrade = &self.scenario.upgrades[number];
        let is_new = self.upgrades[number] == UpgradeState::NotStarted;
        if is_new {
            self.upgrades[number] = UpgradeState::Running;
        }
        if upgrade.runner == Runner::NodeDrain {
            if is_new {
                self.cluster.put(upgrade.node_drain(number));
            }
            return self.start_node_drains();
        }
        if upgrade.runner == Runner::Policy {
            if is_new {
                self.cluster.put(upgrade.policy());
                self.start_agents(number);
            }
            return self.start_node_drains();
        }
        let options = upgrade.roll_options(number, &self.scenario.options);
        let view = ClusterView::new(self.cluster.state(), self.cluster.now());
        let mut roll = Roll::new(&view, upgrade.names(), &options, &format!("run-{}", self.started).into());
        drop(view);
        if let Some(rule) = self.without.and_then(Safeguard::rule) {
            roll.waive(rule);
        }
        self.start(&format!("roll-{number}"), Role::Roll(number, Box::new(roll)));
    }

    /// One operator runs every NodeDrain.
    fn start_node_drains(&mut self) {
        if self.processes.iter().any(|it| matches!(it.engine.controller, Role::NodeDrains(_))) {
            return;
        }
        let mut drains = NodeDrains::new(self.scenario.options.clone());
        if let Some(rule) = self.without.and_then(Safeguard::rule) {
            drains.waive(rule);
        }
        let has_a_policy = self.scenario.upgrades.iter().any(|upgrade| upgrade.runner == Runner::Policy);
        let policies = has_a_policy.then(|| Policies::new(self.scenario.options.clone()));
        let controllers = Controllers { drains: Some(drains), policies, ..Controllers::default() };
        self.start("drains", Role::NodeDrains(Box::new(controllers)));
    }

    pub(super) fn restart_stopped_upgrades(&mut self) {
        for number in 0..self.upgrades.len() {
            let runs_it = |role: &Role| match role {
                Role::Roll(own, _) => *own == number,
                Role::NodeDrains(_) => self.scenario.upgrades[number].runner != Runner::Roll,
                _ => false,
            };
            if self.upgrades[number] != UpgradeState::Running
                || self.processes.iter().any(|process| runs_it(&process.engine.controller))
                || self.script.iter().any(|(_, it)| matches!(it, Incident::Upgrade(due) if *due == number))
            {
                continue;
            }
            let pause = self.rng.u64(..LONGEST_PAUSE_MILLIS);
            self.schedule(pause, Incident::Upgrade(number));
        }
    }

    /// Whether the scenario's kill is due. It is due only once.
    pub(super) fn take_kill(&mut self) -> bool {
        let steps = self.steps;
        self.scenario.upgrades.iter_mut().any(|it| it.killed_after.take_if(|after| *after <= steps).is_some())
    }

    pub(super) fn conclude_roll(&mut self, number: usize, roll: &Roll, conclusion: &Conclusion) -> Kept {
        self.drains.push(conclusion.result);
        if conclusion.result == Ended::Interrupted {
            return Ok(());
        }
        let is_done = conclusion.result == Ended::Done;
        require(is_done || conclusion.findings.iter().any(Finding::blocks), || {
            "a roll stopped, and named no blocker".to_owned()
        })?;
        let rolled = roll.nodes().into_iter().filter(|node| node.phase == DrainPhase::Rolled);
        self.end_upgrade(number, is_done, rolled.map(|node| node.name).collect())
    }

    /// A NodeDrain that is blocked goes on trying, so it can be over more than once.
    fn follow_node_drain(&mut self, drain: &NodeDrain) -> Kept {
        let Some(number) = (0..self.upgrades.len()).find(|it| node_drain_name(*it) == drain.meta.name) else {
            return Ok(());
        };
        let says =
            |name: &str| drain.status.conditions.iter().any(|it| it.r#type == name && it.status == "True");
        let is_done = says("Drained") && !says("Progressing");
        let is_over = self.upgrades[number] == UpgradeState::Over;
        if drain.meta.deleted.is_some() || is_over || !(is_done || says("Blocked")) {
            return Ok(());
        }
        let done = drain.status.nodes.iter().filter(|node| node.reopened);
        self.end_upgrade(number, is_done, done.map(|node| node.name.clone()).collect())
    }

    pub(super) fn end_upgrade(&mut self, number: usize, is_done: bool, rolled: Vec<Name>) -> Kept {
        let upgrade = &self.scenario.upgrades[number];
        if upgrade.runner != Runner::Roll {
            self.drains.push(if is_done { Ended::Done } else { Ended::Blocked });
        }
        self.upgrades[number] = UpgradeState::Over;
        self.occurrences.push(Occurrence::Ending(upgrade.runner, is_done));
        // A roll's corrected command stands for the one that failed.
        let is_maintained = |node: &Name| {
            self.machines
                .maintained
                .iter()
                .any(|(by, it)| it == node && (*by == number || upgrade.runner == Runner::Roll))
        };
        if let Some(node) = rolled.iter().find(|node| !is_maintained(node)) {
            return Err(format!("node {node} was called rolled, and has had no maintenance"));
        }
        if !is_done || !self.is_lone_upgrade() {
            return Ok(());
        }
        require(rolled.len() == upgrade.nodes.len(), || {
            "an upgrade was done, and had skipped a node".to_owned()
        })?;
        // A NodeDrain takes its last marks off after it has said so.
        let is_marked = |node: &&Node| {
            let has_marks = !node.meta.annotations.is_empty() && upgrade.runner == Runner::Roll;
            node.cordoned || !node.taints.is_empty() || has_marks
        };
        let marked = self.cluster.state().all::<Node>().find(is_marked);
        marked.map_or(Ok(()), |node| {
            Err(format!("an upgrade was done, and left its marks on node {}", node.meta.name))
        })
    }

    /// Whether nothing but one upgrade acts on the nodes.
    pub(super) fn is_lone_upgrade(&self) -> bool {
        self.upgrades.len() == 1 && self.machines.meddled_at.is_empty()
    }

    pub(super) fn check_upgrades(&mut self, change: &Change) -> Kept {
        if self.upgrades.is_empty() {
            return Ok(());
        }
        self.machines.note_change(change, self.cluster.now());
        if matches!(change.key.kind, Kind::NodeDrain | Kind::MaintenancePolicy) {
            self.follow_policy()?;
        }
        match &change.new {
            Some(Object::NodeDrain(drain)) => self.follow_node_drain(drain),
            Some(Object::Node(node)) if self.is_lone_upgrade() => self.check_lone_upgrade(node),
            Some(Object::Pod(_)) => check_parking(&self.scenario, &self.machines, self.cluster.state()),
            _ => Ok(()),
        }
    }

    fn check_lone_upgrade(&mut self, node: &Node) -> Kept {
        let cluster = self.cluster.state();
        if RollMark::on(node).is_some_and(|mark| mark.turn.stage == NodeStage::Done) {
            self.finished.insert(node.meta.name.clone());
        }
        // Once the last mark has gone, the same command is a new roll.
        if !cluster.all::<Node>().any(|node| node.meta.annotations.has(keys::ROLL)) {
            self.finished.clear();
        }
        let upgrade = &self.scenario.upgrades[0];
        let most = if self.machines.maintained.is_empty() { 1 } else { upgrade.parallel };
        let has_no_slot = |node: &&Node| node.ready && Declaration::on(node).is_some_and(|it| it.has_no_slot);
        let (without_slot, out): (Vec<_>, Vec<_>) =
            cluster.all::<Node>().filter(|it| it.cordoned || !it.ready).partition(has_no_slot);
        require(out.len() <= most, || format!("{} nodes are out, and only {most} may be", out.len()))?;

        // A third of the nodes may wait for their Jobs besides.
        let awaiting = if self.scenario.job.is_none() { 0 } else { Parallel::Auto.of(upgrade.nodes.len()) };
        let most = upgrade.ahead.unwrap_or(upgrade.parallel) + awaiting;
        if !without_slot.is_empty() {
            self.occurrences.push(Occurrence::NodeWithoutSlot);
        }
        require(without_slot.len() <= most, || {
            format!("{} nodes are emptied ahead, and only {most} may be", without_slot.len())
        })
    }

    /// Deletes the NodeDrains, and lets the operator undo them.
    pub(super) fn delete_node_drains(&mut self) -> Kept {
        let now = self.cluster.now();
        let drains: Vec<NodeDrain> = self.cluster.state().all::<NodeDrain>().cloned().collect();
        if drains.is_empty() {
            return Ok(());
        }
        self.calm_down();
        for mut drain in drains {
            drain.meta.deleted = Some(now);
            if drain.finalizers.is_empty() {
                self.cluster.remove(&drain.key())
            } else {
                self.cluster.put(drain)
            }
        }
        self.spread_changes()?;
        self.start_node_drains();
        self.run_until("a NodeDrain is still being deleted", |round| {
            round.cluster.state().all::<NodeDrain>().next().is_none()
        })?;
        self.rest()
    }

    /// Does what a person would about each node that has been left down.
    pub(super) fn uncordon_nodes_left_down(&mut self) {
        let left_down = self.cluster.state().all::<Node>().filter(|node| Declaration::on(node).is_some());
        for action in left_down.filter_map(uncordon).collect::<Vec<_>>() {
            self.machines.in_maintenance.remove(&action.node);
            self.cluster.write(&action, None);
        }
    }
}
