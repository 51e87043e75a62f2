//! Plays the script: commands that start, and faults that strike.

use decant_engine::controller::Controller as _;
use decant_engine::drain::DrainOptions;
use decant_engine::drain_command::DrainCommand;
use decant_engine::surge::{SurgeController, SurgeOptions};
use decant_fixtures::*;
use decant_model::Name;
use decant_model::objects::{Kind, Node, Pod, Stored, Trouble};
use decant_model::time::{Period, Timestamp};

use super::Round;
use crate::faults::{Fault, Safeguard};
use crate::jobs::is_of_the_job;
use crate::occurrence::Occurrence;
use crate::primary::{ROLE, is_primary};
use crate::process::Role;
use crate::promises::Kept;
use crate::scenario::Incident;

impl Round {
    pub(super) fn play_next_incident(&mut self) -> Kept {
        let Some((now, incident)) = self.script.pop() else { return Ok(()) };
        let options = self.scenario.options.clone();
        match incident {
            Incident::Drain(nodes) => {
                let command = format!("drain-{}", nodes.concat());
                let drain = DrainCommand::new(
                    self.cluster.state(),
                    nodes.into_iter().map(Name::from).collect(),
                    options,
                    now,
                );
                let drain = if self.without == Some(Safeguard::Rebalancing) {
                    drain.ignoring_spread()
                } else {
                    drain
                };
                self.start(&command, Role::Drain(Box::new(drain)));
            }
            Incident::Upgrade(number) => self.start_upgrade(number),
            Incident::CommandEnds(process, command, end) => self.end_command(process, command, end),
            Incident::HookEnds(process, call, end) => self.end_hook(process, call, end),
            Incident::MachineDown(node) => self.take_down(&node),
            Incident::MachineUp(node) => self.boot_machine(&node),
            Incident::Strike(fault, node) => self.strike_node(fault, &node.into()),
            Incident::NodeRecovers(node) if self.machines.in_maintenance.contains_key(&node) => {
                self.machines.failed.remove(&node);
            }
            Incident::NodeRecovers(node) => self.bring_up(&node),
            Incident::NodeRegisters(node) => self.register_again(&node),
            Incident::AgentReads(node) => self.let_agent_read(&node),
            Incident::AgentWrites(action, then_reboots) => self.let_agent_write(&action, then_reboots)?,
            Incident::Sickness(node, is_sick) => self.set_sickness(&node.into(), is_sick),
            Incident::CheckRecovers => self.is_check_failing = false,
            Incident::JobFinishes => {
                let pods =
                    self.cluster.state().all::<Pod>().filter(|pod| is_of_the_job(pod)).map(Stored::key);
                pods.collect::<Vec<_>>().into_iter().for_each(|pod| self.cluster.let_finish(pod));
            }
            Incident::Switchover => self.switch_over(),
            Incident::Election => self.hold_election(),
            Incident::OperatorStarts => {
                let DrainOptions { policy, filters, max_extra_pods, .. } = options;
                let options = SurgeOptions {
                    all_namespaces: true,
                    policy,
                    filters,
                    max_extra_pods,
                    has_gate: false,
                    own_namespace: "decant-system".into(),
                    taint_deadlines: Vec::new(),
                };
                self.start("operator", Role::Operator(Box::new(SurgeController::new(options))));
            }
            Incident::Cordon(name) => {
                if let Some(node) = self.cluster.state().node(name).filter(|node| !node.cordoned).cloned() {
                    self.cluster.put(Node { cordoned: true, foreign_cordon: true, ..node });
                }
            }
            Incident::Fault(fault) => {
                let victim = match fault {
                    Fault::Rollout => self.roll_out(),
                    Fault::PodFailure => self.fail_pod(),
                    Fault::FailingCheck => Some(self.fail_check()),
                    _ if Fault::OF_NODES.contains(&fault) => self.strike_some_node(fault),
                    _ => self.strike_process(fault),
                };
                if let Some(victim) = victim {
                    self.occurrences.push(Occurrence::Fault(fault));
                    self.say(|| format!("fault: {fault:?} of {victim}"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn lay_ambush(&mut self) {
        let millis = self.rng.u64(..100);
        let fault = Fault::random_timed(&mut self.rng);
        self.schedule(millis, Incident::Fault(fault));
    }

    pub(super) fn schedule(&mut self, millis_from_now: u64, incident: Incident) {
        let time = Period::millis(millis_from_now).after(self.cluster.now());
        let position = self.script.partition_point(|(other, _)| *other > time);
        self.script.insert(position, (time, incident));
    }

    pub(super) fn lift_foreign_cordons(&mut self) {
        let nodes: Vec<Node> =
            self.cluster.state().all::<Node>().filter(|node| node.foreign_cordon).cloned().collect();
        for node in nodes {
            self.cluster.put(Node { cordoned: false, foreign_cordon: false, ..node });
        }
    }

    fn strike_process(&mut self, fault: Fault) -> Option<String> {
        let now = self.cluster.now();
        let index = self.rng.choice(0..self.processes.len())?;
        let until = Period::millis(self.rng.u64(1_000..60_000)).after(now);
        let process = &mut self.processes[index];
        let mut victim = process.name.to_string();
        match fault {
            Fault::Kill => _ = self.processes.remove(index),
            Fault::Suspension => process.suspended_until = until,
            Fault::Interrupt => {
                process.engine.controller.interrupt(now);
                process.wake_at = Some(now);
            }
            _ => {
                let kinds = [
                    Kind::Pod,
                    Kind::Pod,
                    Kind::Budget,
                    Kind::Node,
                    Kind::ReplicaSet,
                    Kind::Deployment,
                    Kind::StatefulSet,
                ];
                let kind = self.rng.choice(kinds)?;
                process.watches.stall(kind, until);
                victim += &format!(" on {kind}");
            }
        }
        Some(victim)
    }

    fn switch_over(&mut self) {
        let cluster = self.cluster.state();
        let is_leaving =
            |pod: &&Pod| is_primary(pod) && cluster.node_of(pod).is_some_and(|node| node.cordoned);
        for primary in cluster.all::<Pod>().filter(is_leaving).map(Stored::key).collect::<Vec<_>>() {
            self.harm.switched_at = Some(self.cluster.now());
            self.cluster.switch_over(&primary);
        }
    }

    fn hold_election(&mut self) {
        let Some(app) = self.scenario.apps.iter().find(|app| app.primary.is_some()) else { return };
        let mut pods: Vec<Pod> = app.pods(self.cluster.state()).into_iter().cloned().collect();
        pods.retain(|pod| pod.is_ready() || is_primary(pod));
        let Some(winner) = self.rng.choice(0..pods.len()).filter(|_| pods.iter().any(is_primary)) else {
            return;
        };
        self.harm.switched_at = Some(self.cluster.now());
        for (number, mut pod) in pods.into_iter().enumerate() {
            pod.meta.labels = pod.meta.labels.with(ROLE, (number == winner).then(|| "primary".into()));
            self.cluster.put(pod);
        }
    }

    fn fail_check(&mut self) -> String {
        self.is_check_failing = true;
        let millis = self.rng.u64(10_000..300_000);
        self.schedule(millis, Incident::CheckRecovers);
        "the check".to_owned()
    }

    /// Gives a Deployment a new ReplicaSet, whose pods may be broken.
    fn roll_out(&mut self) -> Option<String> {
        let app = self.rng.choice(&self.scenario.apps).filter(|app| !app.is_stateful())?;
        let mut revision = replica_set(&format!("{}-next", app.name), &app.name, 1);
        if self.cluster.state().object(&revision.key()).is_some() {
            return None;
        }
        revision.meta.created = self.cluster.now();
        if self.rng.u8(..3) == 0 {
            self.cluster.fail_new_pods_of(&revision.meta.uid, "its image cannot be pulled");
        }
        self.promises.note_disturbance(app, Timestamp::MAX);
        self.comebacks.note_upset(Timestamp::MAX);
        self.cluster.put(revision);
        Some(app.name.clone())
    }

    /// The youngest pods are the ones that a drain is counting on.
    fn fail_pod(&mut self) -> Option<String> {
        let app = self.rng.choice(&self.scenario.apps)?;
        let ready = app.pods(self.cluster.state()).into_iter().filter(|pod| pod.is_ready());
        let pod = ready.max_by_key(|pod| pod.meta.created)?.clone();
        let name = pod.meta.name.to_string();
        self.promises.note_disturbance(app, self.cluster.now());
        self.comebacks.note_upset(self.cluster.now());
        self.cluster.put(Pod {
            ready_since: None,
            is_withdrawn: false,
            trouble: Some(Box::new(Trouble::Failing("it has crashed".into()))),
            ..pod
        });
        Some(name)
    }
}
