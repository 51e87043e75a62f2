//! The agents on a policy's nodes. They run the real decision, and are killed or act late at random.

use decant_engine::action::Action;
use decant_engine::agent::{self, AgentStep, Machine};
use decant_engine::outcome::Outcome;
use decant_model::Name;
use decant_model::marks::RebootOrder;
use decant_model::objects::{Kind, Node};
use decant_model::time::{Period, Timestamp};
use decant_sim::cluster::Change;

use super::Round;
use crate::faults::Safeguard;
use crate::machines::Agent;
use crate::occurrence::Occurrence;
use crate::promises::{Kept, require};
use crate::scenario::Incident;
use crate::upgrade::Mishap;

/// Far longer than an order lasts.
const LONGEST_DEATH_MILLIS: u64 = 200_000;
const LONGEST_LAG: Period = Period::seconds(25);

impl Round {
    /// Each has reported already that its node needs a reboot.
    pub(super) fn start_agents(&mut self, upgrade: usize) {
        for name in self.scenario.upgrades[upgrade].names() {
            let agent = Agent {
                upgrade,
                has_sentinel: true,
                is_awake: false,
                is_rebooting: false,
                reboots: 0,
                listed_at: Timestamp::MIN,
            };
            self.agents.insert(name.clone(), agent);
            if let Some(AgentStep::Report(action)) = self.next_step_of_agent(&name) {
                self.cluster.write(&action, None);
            }
        }
    }

    fn next_step_of_agent(&self, name: &Name) -> Option<AgentStep> {
        let agent = self.agents.get(name).filter(|agent| !agent.is_rebooting)?;
        let node = self.cluster.state().node(name).filter(|node| node.ready)?;
        let machine = Machine { boot_id: node.boot_id.clone(), needs_reboot: agent.has_sentinel };
        Some(agent::step(node, &machine, self.cluster.now()))
    }

    pub(super) fn wake_agent(&mut self, change: &Change) {
        if change.key.kind == Kind::Node {
            self.schedule_read(&change.key.name);
        }
    }

    fn schedule_read(&mut self, name: &Name) {
        let Some(agent) = self.agents.get_mut(name).filter(|agent| !agent.is_awake) else { return };
        agent.is_awake = true;
        let millis = self.rng.u64(1..10_000);
        self.schedule(millis, Incident::AgentReads(name.clone()));
    }

    /// Returns whether it was. Its pod is started again some time later.
    fn is_agent_killed(&mut self, name: &Name) -> bool {
        let is_killed = self.rng.f64() < self.scenario.agent_faults;
        if is_killed {
            self.occurrences.push(Occurrence::KilledAgent);
            self.say(|| format!("the agent on {name} is killed"));
            let millis = self.rng.u64(1_000..LONGEST_DEATH_MILLIS);
            self.schedule(millis, Incident::AgentReads(name.clone()));
        }
        is_killed
    }

    pub(super) fn let_agent_read(&mut self, name: &Name) {
        let (action, then_reboots) = match self.next_step_of_agent(name) {
            Some(AgentStep::Report(action)) => (action, false),
            Some(AgentStep::Reboot(action)) => (action, true),
            Some(AgentStep::Wait) | None => {
                self.agents.entry(name.clone()).and_modify(|agent| agent.is_awake = false);
                return;
            }
        };
        if !self.is_agent_killed(name) {
            let lags = self.rng.f64() < self.scenario.agent_faults;
            let millis = self.rng.u64(1..if lags { LONGEST_LAG.0.as_millis() as u64 } else { 50 });
            self.schedule(millis, Incident::AgentWrites(Box::new(action), then_reboots));
        }
    }

    pub(super) fn let_agent_write(&mut self, action: &Action, then_reboots: bool) -> Kept {
        let name = &action.key.name;
        let is_made = self.cluster.write(action, None) == Outcome::Done;
        if then_reboots && !is_made {
            self.occurrences.push(Occurrence::StaleOrder);
        }
        if then_reboots && (is_made || self.without == Some(Safeguard::TakingTheOrder)) {
            if self.is_agent_killed(name) {
                return Ok(());
            }
            self.reboot_by_agent(name)?;
        }
        self.agents.entry(name.clone()).and_modify(|agent| agent.is_awake = false);
        self.schedule_read(name);
        Ok(())
    }

    fn reboot_by_agent(&mut self, name: &Name) -> Kept {
        let node: Option<&Node> = self.cluster.state().node(name);
        require(node.is_some_and(|node| node.cordoned), || {
            format!("node {name} was rebooted while it was open")
        })?;
        let longest = |order: RebootOrder| LONGEST_LAG.after(order.expires());
        let is_ordered =
            node.and_then(RebootOrder::pending_on).is_some_and(|it| longest(it) > self.cluster.now());
        require(is_ordered, || format!("node {name} was rebooted on a stale order"))?;

        let Some(agent) = self.agents.get_mut(name) else { return Ok(()) };
        agent.is_rebooting = true;
        agent.reboots += 1;
        // The marks of a node that is deleted go with it.
        let has_its_history = !self.machines.meddled_at.contains_key(name);
        require(agent.reboots == 1 || !has_its_history, || {
            format!("node {name} was rebooted twice for one request")
        })?;
        let (upgrade, listed_at) = (agent.upgrade, agent.listed_at);
        self.begin_maintenance(upgrade, name, listed_at);
        Ok(())
    }

    /// Whoever has rebooted the machine.
    pub(super) fn restart_agent(&mut self, name: &Name) {
        let Some(agent) = self.agents.get_mut(name) else { return };
        let mishap = self.scenario.upgrades[agent.upgrade].mishap;
        agent.has_sentinel =
            mishap.is_some_and(|(node, mishap)| node == name && mishap == Mishap::KeepsItsSentinel);
        agent.is_rebooting = false;
    }
}
