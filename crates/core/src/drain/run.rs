//! `decant drain`: a queue of nodes, each cordoned and emptied in its turn.

use std::collections::HashSet;

use super::turn::{NodeRun, pods_to_move, review};
use super::wind_down::WindDown;
use super::{Conclusion, Ended, Job, NodeState, Options, Phase, node};
use crate::Name;

use crate::finding::{Code, Finding, Severity, ranked};
use crate::marks::Cause;
use crate::model::{ObjectRef, Pod};
use crate::moves::{self, Memory, Orders, Pass, Request, Stage, Standing};
use crate::rules::{advice, filters, room};
use crate::survey::Survey;
use crate::time::Timestamp;

pub struct Drain {
    options: Options,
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
    pub fn new(nodes: Vec<Name>, options: Options, now: Timestamp) -> Self {
        let run = |name| NodeRun {
            name,
            phase: Phase::Queued,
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
    pub(crate) fn supervised(nodes: Vec<NodeState>, options: Options, now: Timestamp) -> Self {
        let names = nodes.iter().map(|node| node.name.clone()).collect();
        let mut drain =
            Self { is_supervised: true, ..Self::new(names, Options { parallel: 0, ..options }, now) };
        drain
            .nodes
            .iter_mut()
            .zip(nodes)
            .for_each(|(run, node)| (run.phase, run.persists) = (node.phase, true));
        drain
    }

    pub(crate) fn admit(&mut self, is_admitted: impl Fn(usize) -> bool, now: Timestamp) {
        let queued = self.nodes.iter_mut().enumerate().filter(|(_, run)| run.phase == Phase::Queued);
        queued
            .filter(|(position, _)| is_admitted(*position))
            .for_each(|(_, run)| (run.phase, run.since) = (Phase::Draining, now));
    }

    /// Each node's phase and findings, in order.
    pub(crate) fn progress(&self) -> impl Iterator<Item = (Phase, &[Finding])> {
        self.nodes.iter().map(|run| (run.phase, &run.findings[..]))
    }

    /// Why a pod is not asked for yet, though nothing rules its move out.
    fn reprieve(
        &self,
        survey: &Survey<'_>,
        run: &NodeRun,
        pod: &Pod,
    ) -> Option<(Stage, &'static str, Vec<Finding>)> {
        let asks_to_stay = advice::do_not_disrupt(pod).filter(|_| self.is_supervised);
        if pod.is_terminating() || crate::marks::Handover::on(pod).is_some() {
            None
        } else if self.is_paused {
            Some((Stage::Waiting, "the drain is suspended", Vec::new()))
        } else if let Some(finding) = asks_to_stay {
            let is_overdue = run.phase == Phase::Blocked
                || self.options.policy.ready_timeout.after(run.since) <= survey.now;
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
    pub fn refusals(&self, survey: &Survey<'_>) -> Vec<Finding> {
        let pods = self.nodes.iter().flat_map(|run| pods_to_move(survey, &run.name, &self.options));
        pods.flat_map(|pod| filters::losses(pod, &self.options.filters)).filter(Finding::blocks).collect()
    }

    fn stop(&mut self, result: Ended, now: Timestamp) {
        self.ending.get_or_insert_with(|| (result, WindDown::new(now)));
    }

    /// Ends the drain if its time is up or someone has lifted a cordon.
    fn check_for_stop(&mut self, survey: &Survey<'_>) {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= survey.now);
        let mut must_stop = is_late;
        for run in self.nodes.iter_mut().filter(|run| run.is_active()) {
            let object = ObjectRef::node(&run.name);
            let is_cordoned = survey.cluster.node(&run.name).is_none_or(|node| node.cordoned);
            let again = match self.is_supervised {
                true => "# edit the NodeDrain's spec to go on, or delete it".to_owned(),
                false => format!("decant drain {}", crate::text::shell_word(&run.name)),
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
            self.stop(Ended::Blocked, survey.now);
        }
    }

    fn advance(&mut self, survey: &Survey<'_>) -> Pass {
        let now = survey.now;
        let free_slots =
            self.options.parallel.saturating_sub(self.nodes.iter().filter(|run| run.is_active()).count());
        for run in self.nodes.iter_mut().filter(|run| run.phase == Phase::Queued).take(free_slots) {
            run.phase = Phase::Draining;
        }

        let mut requests = Vec::new();
        let mut withheld = Vec::new();
        for run in self.nodes.iter().filter(|run| run.is_active() && run.was_cordoned && self.is_prepared) {
            for pod in pods_to_move(survey, &run.name, &self.options) {
                self.namespaces.extend((!self.is_supervised).then(|| pod.meta.namespace.clone()));
                let losses = filters::losses(pod, &self.options.filters);
                if losses.iter().any(Finding::blocks) && !pod.is_terminating() {
                    withheld.push(Standing::of(
                        survey,
                        pod,
                        Stage::Stuck,
                        "its loss has not been accepted",
                        losses,
                    ));
                } else if let Some((stage, reason, findings)) = self.reprieve(survey, run, pod) {
                    withheld.push(Standing::of(survey, pod, stage, reason, findings));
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
        let mut pass = moves::pass(survey, &mut self.memory, orders);
        pass.standings.extend(withheld);
        pass.standings.retain(|it| self.nodes.iter().any(|run| run.is_active() && run.name == it.node));

        let mut is_prepared = true;
        for run in &mut self.nodes {
            let node = survey.cluster.node(&run.name);
            let write = node.and_then(|node| match run.phase {
                Phase::Queued => node::queue(node),
                _ if run.is_active() && !run.was_cordoned => {
                    let unused = room::unused_local_volumes(survey, node);
                    self.losses = ranked(self.losses.iter().chain(&unused));
                    node::cordon(node, now).map(|cordon| cordon.warning_of(unused))
                }
                _ => None,
            });
            match write.map(|action| moves::insist(&mut self.memory, &mut pass, action, now)) {
                Some(Some(failure)) if run.is_active() => {
                    run.findings = vec![failure.at(Severity::Blocking)];
                    run.enter(Phase::Blocked, now, &mut pass);
                }
                Some(failure) => is_prepared &= failure.is_some(),
                None if run.is_active() && !(run.was_cordoned && self.is_prepared) => {
                    if !std::mem::replace(&mut run.was_cordoned, true) {
                        pass.wake_by(now);
                    }
                }
                None => review(survey, &self.options, &mut self.memory, run, node, &mut pass),
            }
        }
        if is_prepared && !std::mem::replace(&mut self.is_prepared, true) {
            pass.wake_by(now);
        }
        if self.nodes.iter().all(|run| run.phase != Phase::Queued && !run.is_active()) {
            let is_done = self.nodes.iter().all(|run| run.phase == Phase::Drained);
            self.stop(if is_done { Ended::Done } else { Ended::Blocked }, now);
            pass.wake_by(now);
        }
        if let Some(deadline) = self.deadline {
            pass.wake_by(deadline);
        }
        pass
    }
}

impl Job for Drain {
    fn step(&mut self, survey: &Survey<'_>) -> Pass {
        if self.ending.is_none() {
            self.check_for_stop(survey);
        }
        let Some((_, wind_down)) = &mut self.ending else { return self.advance(survey) };
        self.nodes.iter_mut().filter(|run| run.is_active()).for_each(|run| run.phase = Phase::Stopped);
        let names: Vec<_> = self.nodes.iter().map(|run| run.name.clone()).collect();
        let tends =
            &|namespace: &Name, node: &Name| self.namespaces.contains(namespace) || names.contains(node);
        wind_down.step(survey, &mut self.memory, &names, &node::tidy, tends)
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
