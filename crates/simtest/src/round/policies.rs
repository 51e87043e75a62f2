//! A scenario's policies: the one that reboots its nodes, and the one that drains a node that goes bad.

use decant_model::condition::{self, is_true};
use decant_model::objects::{
    DrainSpec, DueState, MaintenancePolicy, Node, NodeCondition, NodeDrain, PolicyAction, Stored,
};
use decant_model::{Name, keys};

use super::Round;
use crate::promises::Kept;
use crate::upgrade::{REBOOTS, Runner, UpgradeState, policy};

const SICK: &str = "KernelDeadlock";

impl Round {
    pub(super) fn set_sickness(&mut self, name: &Name, is_sick: bool) {
        let since = self.cluster.now();
        if is_sick {
            self.cluster.put(policy("sick", SICK, PolicyAction::Drain, DrainSpec::default()));
        }
        self.machines.meddled_at.insert(name.clone(), since);
        self.cluster.edit_node(name, |node| {
            node.conditions.retain(|condition| condition.name != SICK);
            let status = if is_sick { "True" } else { "False" }.into();
            node.conditions.push(NodeCondition { name: SICK.into(), status, since });
        });
    }

    /// The upgrade is over once no node is due, or the policy says what it needs a person for.
    pub(super) fn follow_policy(&mut self) -> Kept {
        let cluster = self.cluster.state();
        let is_running = |number: &usize| {
            self.scenario.upgrades[*number].runner == Runner::Policy
                && self.upgrades[*number] == UpgradeState::Running
        };
        let number = (0..self.upgrades.len()).find(is_running);
        let Some((number, policy)) = number.zip(cluster.get::<MaintenancePolicy>("", REBOOTS)) else {
            return Ok(());
        };
        let status = &policy.status;
        let is_left = |state| matches!(state, DueState::PassedOver | DueState::Recurring);
        let is_at_rest = condition::find(&status.conditions, "Progressing").is_some()
            && status.nodes.iter().all(|node| is_left(node.state))
            && !cluster.all::<NodeDrain>().any(|drain| drain.policy().is_some_and(|name| name == REBOOTS));
        let is_blocked = is_true(&status.conditions, "Blocked");
        if !is_at_rest && !is_blocked {
            return Ok(());
        }
        let rebooted = self.machines.maintained.iter().filter(|(by, _)| *by == number);
        let rebooted = rebooted.map(|(_, node)| node.clone()).collect();
        self.end_upgrade(number, status.due == 0 && !is_blocked, rebooted)
    }

    pub(super) fn delete_policies(&mut self) {
        let policies: Vec<_> = self.cluster.state().all::<MaintenancePolicy>().map(Stored::key).collect();
        policies.iter().for_each(|policy| self.cluster.remove(policy));
        self.scenario.agent_faults = 0.0;
    }

    /// As an uninstall does. A restore leaves them, since the operator may still be running.
    pub(super) fn remove_policies_marks(&mut self) {
        let names: Vec<Name> =
            self.cluster.state().all::<Node>().map(|node| node.meta.name.clone()).collect();
        for name in &names {
            self.cluster.edit_node(name, |node| {
                node.meta.annotations =
                    node.meta.annotations.with(keys::HISTORY, None).with(keys::REBOOT, None);
                node.taints.retain(|taint| taint.key != keys::UNHEALTHY);
            });
        }
    }
}
