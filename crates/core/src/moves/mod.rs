//! The next step for each pod that is on its way off a node.
//!
//! A pass looks at the cluster afresh and asks for writes. Whatever must survive a crash is in those
//! writes; [`Memory`] holds only clocks and refusals, whose loss makes Decant wait longer.

mod ending;
mod evict;
mod gate;
mod handover;
mod memory;
mod start;
mod step;
mod turn;

use std::collections::{BTreeMap, HashSet};

pub use self::ending::Ending;
pub(crate) use self::handover::held;
pub use self::memory::Memory;
use self::step::Step;
use self::turn::Turn;
use crate::Name;
use crate::action::Action;
use crate::family::{Family, tally};
use crate::finding::Finding;
use crate::marks::{Cause, Handover};
use crate::model::{ObjectRef, Pod, Stored};
use crate::policy::Policy;
use crate::survey::Survey;
use crate::time::Timestamp;

/// A pod that someone wants off its node.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub pod: &'a Pod,
    pub cause: Cause,
    pub policy: Policy,
}

/// Where one pod stands, and what it waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub pod: ObjectRef,
    pub node: Name,
    pub workload: ObjectRef,
    pub reason: String,
    pub findings: Vec<Finding>,
    pub stage: Stage,
}

impl Standing {
    pub(crate) fn of<'a>(
        survey: &Survey<'a>,
        pod: &'a Pod,
        stage: Stage,
        reason: &str,
        findings: Vec<Finding>,
    ) -> Self {
        let (node, workload) = (pod.node.clone().unwrap_or_default(), survey.family(pod).object.clone());
        Self { pod: pod.reference(), node, workload, reason: reason.to_owned(), findings, stage }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Nothing more will be tried.
    Stuck,
    /// Still being asked for, but a person is needed.
    Blocked,
    /// Handed over, or being written to.
    Moving,
    Waiting,
    /// Not asked for until the others have gone.
    Deferred,
    Terminating,
}

/// Writes to make in order. No more are asked for in the same lane until these have been answered.
#[derive(Debug, PartialEq)]
pub struct Batch {
    pub lane: Name,
    pub actions: Vec<Action>,
}

/// What one look at the cluster led to.
#[derive(Debug, Default)]
pub struct Pass {
    pub batches: Vec<Batch>,
    pub standings: Vec<Standing>,
    /// When to look again even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

impl Pass {
    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

/// What a pass is asked to do, beside looking after every pod that carries our mark.
pub struct Orders<'r, 'a> {
    pub requests: Vec<Request<'a>>,
    /// Moves off these nodes are given up.
    pub abandoned: &'r [Name],
    pub max_extra_pods: i32,
}

/// The pods of one family that a pass must look at.
#[derive(Default)]
struct Agenda<'a> {
    marked: Vec<&'a Pod>,
    requests: Vec<Request<'a>>,
}

pub fn pass<'a>(survey: &Survey<'a>, memory: &mut Memory, orders: Orders<'_, 'a>) -> Pass {
    let cluster = survey.cluster;
    let marked: Vec<_> = cluster.marked().filter_map(Pod::within).collect();
    let extra_pods = tally(marked.iter().filter(|pod| pod.is_active() && Handover::on(pod).is_some()));
    let is_recent = |mark: Handover| start::QUOTA_LAG.after(mark.started) > survey.now;
    let copied = marked
        .iter()
        .copied()
        .filter(|pod| pod.is_active() && Handover::on(pod).is_some_and(is_recent))
        .collect();
    let mut agendas = BTreeMap::<&Name, Agenda<'a>>::new();
    for pod in marked {
        agendas.entry(Family::id_of(cluster, pod)).or_default().marked.push(pod);
    }
    for request in orders.requests {
        agendas.entry(Family::id_of(cluster, request.pod)).or_default().requests.push(request);
    }

    let mut pass = Pass::default();
    let mut ledger = turn::Ledger {
        spare_extra_pods: orders
            .max_extra_pods
            .saturating_sub(extra_pods)
            .saturating_sub(memory.extra_pods_coming()),
        copied,
    };
    for agenda in agendas.into_values() {
        let Some(first) = agenda.marked.first().copied().or(agenda.requests.first().map(|it| it.pod)) else {
            continue;
        };
        let mut turn = Turn::new(survey, memory, &mut pass, &mut ledger, survey.family(first));
        let mut seen = HashSet::new();
        for pod in agenda.marked {
            let is_abandoned = pod.node.as_ref().is_some_and(|node| orders.abandoned.contains(node));
            let request = agenda.requests.iter().find(|request| request.pod.meta.uid == pod.meta.uid);
            if turn.take(pod, |turn| handover::tend(turn, pod, request, is_abandoned)) {
                seen.insert(&pod.meta.uid);
            }
        }
        for request in agenda.requests.iter().filter(|request| !seen.contains(&request.pod.meta.uid)) {
            turn.take(request.pod, |turn| start::begin(turn, request));
        }
        turn.end();
    }
    memory.end_pass(survey.now);
    pass
}

/// Asks for a write that is not about a pod, unless one is under way or has just failed.
/// Returns the finding once it has failed too often to go on.
pub fn insist(memory: &mut Memory, pass: &mut Pass, action: Action, now: Timestamp) -> Option<Finding> {
    let lane = action.uid.clone();
    if let Some(refusal) = memory.refusal(&action) {
        if refusal.is_persistent() {
            return refusal.finding(&action);
        }
        if refusal.retry_at() > now {
            pass.wake_by(refusal.retry_at());
            return None;
        }
    }
    if !memory.is_busy(&lane) {
        pass.batches.push(memory.send(lane, vec![action], &[]));
    }
    None
}

#[cfg(test)]
mod tests;
