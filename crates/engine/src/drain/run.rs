//! `decant drain`: a queue of nodes, each cordoned and emptied in its turn.

use std::collections::HashSet;

use decant_model::Name;
use decant_model::marks::{self, Cause};
use decant_model::objects::{ObjectRef, Pod};
use decant_model::text::shell_word;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::view::ClusterView;
use decant_rules::{advice, filters, room};

use super::turn::{NodeRun, pods_to_move, review};
use super::wind_down::WindDown;
use super::{Conclusion, DrainOptions, DrainPhase, Ended, NodeState, Task, node};
use crate::moves::{self, Memory, MoveProgress, Orders, Pass, Request, Stage};

pub struct Drain {
    options: DrainOptions,
    deadline: Option<Timestamp>,
    nodes: Vec<NodeRun>,
    memory: Memory,
    /// Every node has been cordoned or queued, so no replacement is drawn to one.
    is_prepared: bool,
    /// What the pods' departure loses, which the user has accepted.
    losses: Vec<Finding>,
    /// Those of the pods that it has taken. Whatever else it has read is none of its business.
    namespaces: HashSet<Name>,
    is_supervised: bool,
    /// No move begins.
    pub(crate) is_paused: bool,
    ending: Option<(Ended, WindDown)>,
}

impl Drain {
    pub fn new(nodes: Vec<Name>, options: DrainOptions, now: Timestamp) -> Self {
        let run = |name| NodeRun {
            name,
            phase: DrainPhase::Queued,
            since: now,
            was_cordoned: false,
            is_down_to_critical: false,
            persists: false,
            findings: Vec::new(),
        };
        Self {
            deadline: options.timeout.map(|timeout| timeout.after(now)),
            options,
            nodes: nodes.into_iter().map(run).collect(),
            memory: Memory::default(),
            is_prepared: false,
            losses: Vec::new(),
            namespaces: HashSet::new(),
            is_supervised: false,
            is_paused: false,
            ending: None,
        }
    }

    /// A drain that nobody watches. Its nodes start only when admitted, and a blocked one is never given up.
    pub(crate) fn supervised(nodes: Vec<NodeState>, options: DrainOptions, now: Timestamp) -> Self {
        let names = nodes.iter().map(|node| node.name.clone()).collect();
        let mut drain =
            Self { is_supervised: true, ..Self::new(names, DrainOptions { parallel: 0, ..options }, now) };
        drain
            .nodes
            .iter_mut()
            .zip(nodes)
            .for_each(|(run, node)| (run.phase, run.persists) = (node.phase, true));
        drain
    }

    pub(crate) fn admit(&mut self, is_admitted: impl Fn(usize) -> bool, now: Timestamp) {
        let queued = self.nodes.iter_mut().enumerate().filter(|(_, run)| run.phase == DrainPhase::Queued);
        queued
            .filter(|(position, _)| is_admitted(*position))
            .for_each(|(_, run)| (run.phase, run.since) = (DrainPhase::Draining, now));
    }

    /// Each node's phase and findings, in order.
    pub(crate) fn progress(&self) -> impl Iterator<Item = (DrainPhase, &[Finding])> {
        self.nodes.iter().map(|run| (run.phase, &run.findings[..]))
    }

    /// Why a pod is not asked for yet, though nothing rules its move out.
    fn reprieve(
        &self,
        view: &ClusterView<'_>,
        run: &NodeRun,
        pod: &Pod,
    ) -> Option<(Stage, &'static str, Vec<Finding>)> {
        let asks_to_stay = advice::do_not_disrupt(pod).filter(|_| self.is_supervised);
        if pod.is_terminating() || marks::Handover::on(pod).is_some() {
            None
        } else if self.is_paused {
            Some((Stage::Waiting, "the drain is suspended", Vec::new()))
        } else if let Some(finding) = asks_to_stay {
            let is_overdue = run.phase == DrainPhase::Blocked
                || self.options.policy.ready_timeout.after(run.since) <= view.now;
            let (stage, severity) = if is_overdue {
                (Stage::Stuck, Severity::Blocking)
            } else {
                (Stage::Waiting, Severity::Waiting)
            };
            Some((stage, "it asks not to be disrupted", vec![finding.at(severity)]))
        } else {
            (pod.is_system_critical() && !run.is_down_to_critical)
                .then(|| (Stage::Deferred, "system-critical pods go last", Vec::new()))
        }
    }

    /// What kubectl's filters refuse. Ask before the first step, which already writes.
    pub fn refusals(&self, view: &ClusterView<'_>) -> Vec<Finding> {
        let pods = self.nodes.iter().flat_map(|run| pods_to_move(view, &run.name, &self.options));
        pods.flat_map(|pod| filters::losses(pod, &self.options.filters)).filter(Finding::blocks).collect()
    }

    fn stop(&mut self, result: Ended, now: Timestamp) {
        self.ending.get_or_insert_with(|| (result, WindDown::new(now)));
    }

    /// Ends the drain if its time is up or someone has lifted a cordon.
    fn check_for_stop(&mut self, view: &ClusterView<'_>) {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= view.now);
        let mut must_stop = is_late;
        for run in self.nodes.iter_mut().filter(|run| run.is_active()) {
            let object = ObjectRef::node(&run.name);
            let is_cordoned = view.cluster.node(&run.name).is_none_or(|node| node.cordoned);
            let again = match self.is_supervised {
                true => "# edit the NodeDrain's spec to go on, or delete it".to_owned(),
                false => format!("decant drain {}", shell_word(&run.name)),
            };
            if run.was_cordoned && !is_cordoned {
                let message = "someone cleared spec.unschedulable during the drain";
                run.findings =
                    vec![Finding::new(Code::NodeUncordoned, Severity::Blocking, object, message, again)];
                must_stop = true;
            } else if is_late {
                let message = "--timeout ran out before it was empty";
                run.findings.push(Finding::new(Code::TimedOut, Severity::Blocking, object, message, again));
            }
            run.was_cordoned |= is_cordoned;
        }
        if must_stop {
            self.stop(Ended::Blocked, view.now);
        }
    }

    fn advance(&mut self, view: &ClusterView<'_>) -> Pass {
        let now = view.now;
        let free_slots =
            self.options.parallel.saturating_sub(self.nodes.iter().filter(|run| run.is_active()).count());
        for run in self.nodes.iter_mut().filter(|run| run.phase == DrainPhase::Queued).take(free_slots) {
            run.phase = DrainPhase::Draining;
        }

        let mut requests = Vec::new();
        let mut withheld = Vec::new();
        for run in self.nodes.iter().filter(|run| run.is_active() && run.was_cordoned && self.is_prepared) {
            for pod in pods_to_move(view, &run.name, &self.options) {
                self.namespaces.extend((!self.is_supervised).then(|| pod.meta.namespace.clone()));
                let losses = filters::losses(pod, &self.options.filters);
                if losses.iter().any(Finding::blocks) && !pod.is_terminating() {
                    withheld.push(MoveProgress::of(
                        view,
                        pod,
                        Stage::Stuck,
                        "its loss has not been accepted",
                        losses,
                    ));
                } else if let Some((stage, reason, findings)) = self.reprieve(view, run, pod) {
                    withheld.push(MoveProgress::of(view, pod, stage, reason, findings));
                } else {
                    let is_news = |loss: &Finding| {
                        pod.is_terminating() && !loss.blocks() && !self.losses.contains(loss)
                    };
                    self.losses.extend(losses.into_iter().filter(is_news).collect::<Vec<_>>());
                    requests.push(Request { pod, cause: Cause::Drain, policy: self.options.policy });
                }
            }
        }
        let tends = &|namespace: &Name, node: &Name| {
            self.namespaces.contains(namespace)
                || self.nodes.iter().any(|run| run.is_active() && run.name == *node)
        };
        let orders =
            Orders { requests, gives_up: &|_, _| false, tends, max_extra_pods: self.options.max_extra_pods };
        let mut pass = moves::pass(view, &mut self.memory, orders);
        pass.standings.extend(withheld);
        pass.standings.retain(|it| self.nodes.iter().any(|run| run.is_active() && run.name == it.node));

        let mut is_prepared = true;
        for run in &mut self.nodes {
            let node = view.cluster.node(&run.name);
            let write = node.and_then(|node| match run.phase {
                DrainPhase::Queued => node::queue(node),
                _ if run.is_active() && !run.was_cordoned => {
                    let unused = room::unused_local_volumes(view, node);
                    self.losses = ranked(self.losses.iter().chain(&unused));
                    node::cordon(node, now).map(|cordon| cordon.warning_of(unused))
                }
                _ => None,
            });
            match write.map(|action| moves::write_with_retry(&mut self.memory, &mut pass, action, now)) {
                Some(Some(failure)) if run.is_active() => {
                    run.findings = vec![failure.at(Severity::Blocking)];
                    run.enter(DrainPhase::Blocked, now, &mut pass);
                }
                Some(failure) => is_prepared &= failure.is_some(),
                None if run.is_active() && !(run.was_cordoned && self.is_prepared) => {
                    if !std::mem::replace(&mut run.was_cordoned, true) {
                        pass.wake_by(now);
                    }
                }
                None => review(view, &self.options, &mut self.memory, run, node, &mut pass),
            }
        }
        if is_prepared && !std::mem::replace(&mut self.is_prepared, true) {
            pass.wake_by(now);
        }
        if self.nodes.iter().all(|run| run.phase != DrainPhase::Queued && !run.is_active()) {
            let is_done = self.nodes.iter().all(|run| run.phase == DrainPhase::Drained);
            self.stop(if is_done { Ended::Done } else { Ended::Blocked }, now);
            pass.wake_by(now);
        }
        if let Some(deadline) = self.deadline {
            pass.wake_by(deadline);
        }
        pass
    }
}

impl Task for Drain {
    fn step(&mut self, view: &ClusterView<'_>) -> Pass {
        if self.ending.is_none() {
            self.check_for_stop(view);
        }
        let Some((_, wind_down)) = &mut self.ending else { return self.advance(view) };
        self.nodes.iter_mut().filter(|run| run.is_active()).for_each(|run| run.phase = DrainPhase::Stopped);
        let names: Vec<_> = self.nodes.iter().map(|run| run.name.clone()).collect();
        let tends =
            &|namespace: &Name, node: &Name| self.namespaces.contains(namespace) || names.contains(node);
        wind_down.step(view, &mut self.memory, &names, &node::tidy, tends)
    }

    fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.stop(Ended::Interrupted, now);
    }

    fn nodes(&self) -> Vec<NodeState> {
        self.nodes.iter().map(|run| NodeState { name: run.name.clone(), phase: run.phase }).collect()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let (result, wind_down) = self.ending.as_ref()?;
        let leftovers = wind_down.leftovers.as_ref()?;
        let findings =
            ranked(self.nodes.iter().flat_map(|run| &run.findings).chain(leftovers).chain(&self.losses));
        let result = if *result == Ended::Done && !leftovers.is_empty() { Ended::Blocked } else { *result };
        Some(Conclusion { result, findings })
    }
}
