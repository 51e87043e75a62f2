//! `decant roll` itself, with a command that takes each machine down for `--node-time`.

use std::collections::BTreeMap;

use decant_engine::controller::{Context, Controller};
use decant_engine::drain::{DrainPhase, NodeState, Task as _};
use decant_engine::moves::Orders;
use decant_engine::outbox::Outbox;
use decant_engine::roll::{Command, CommandEnd, Help, Roll, RollOptions};
use decant_model::Name;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;

use super::options::ForecastOptions;
use super::record::Record;
use super::timeline::Phase;
use super::upgrade::Upgrade;
use crate::cluster::SimCluster;
use crate::simulation::let_awaited_pods_finish;

pub(super) struct InPlaceRoll {
    roll: Roll,
    node_time: Period,
    /// When each command that is running will end.
    running: BTreeMap<Command, Timestamp>,
}

impl InPlaceRoll {
    pub fn new(cluster: &ClusterState, nodes: &[Name], options: &ForecastOptions, now: Timestamp) -> Self {
        let roll_options = RollOptions {
            exec: Some("(the maintenance)".to_owned()),
            // One that is too short is a finding already.
            node_timeout: options.roll.node_timeout.max(Period(options.times.node.0.saturating_mul(2))),
            ..options.roll.clone()
        };
        // So is a node that is not Ready.
        let ready = nodes.iter().filter(|name| cluster.node(name).is_some_and(|node| node.ready));
        let roll = Roll::new(cluster, ready.cloned().collect(), roll_options, &"forecast".into(), now);
        Self { roll: roll.expecting_help(), node_time: options.times.node, running: BTreeMap::new() }
    }

    /// Returns whether any has ended.
    fn run_commands(&mut self, cluster: &mut SimCluster, record: &mut Record) -> bool {
        let now = cluster.now();
        for command in self.roll.commands() {
            if !self.running.contains_key(command) {
                record.note_drain_ended(cluster, &command.node);
                cluster.power_off(&command.node, |pod| record.follows(pod));
                self.running.insert(command.clone(), self.node_time.after(now));
            }
        }
        let ended: Vec<_> = self.running.extract_if(.., |_, end| *end <= now).collect();
        for (command, _) in &ended {
            cluster.power_on(&command.node);
            self.roll.note_end(command, &CommandEnd::SUCCESS, now);
        }
        !ended.is_empty()
    }
}

impl Upgrade for InPlaceRoll {
    fn act(&mut self, cluster: &mut SimCluster, record: &mut Record) -> Option<Timestamp> {
        let now = cluster.now();
        record.note_progress(self.roll.progress());
        let_awaited_pods_finish(cluster, self.roll.progress());
        if let Some(conclusion) = self.roll.conclusion() {
            record.note_findings(conclusion.findings);
        }

        let out = self.roll.out();
        record.timeline.end_turns_except(now, |name| out.iter().any(|node| node.name == *name));
        let mut is_due_now = self.run_commands(cluster, record);
        for NodeState { name, phase } in &out {
            match phase {
                DrainPhase::Blocked => {
                    self.roll.carry_on(name, now, |blockers| {
                        match record.clear_block(cluster, name, blockers) {
                            workloads if workloads.is_empty() => Help::StepDone,
                            workloads => Help::SetAside(workloads),
                        }
                    });
                    is_due_now = true;
                }
                DrainPhase::Acting | DrainPhase::Returning => record.timeline.enter(name, Phase::Out, now),
                DrainPhase::Recovering => record.timeline.enter(name, Phase::Recovering, now),
                _ => record.timeline.enter(name, Phase::Draining, now),
            }
        }
        if is_due_now { Some(now) } else { self.running.values().min().copied() }
    }
}

impl Controller for InPlaceRoll {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.roll.order_moves(view, orders);
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        self.roll.reconcile(context, outbox);
    }

    fn is_finished(&self) -> bool {
        self.roll.is_finished()
    }
}
