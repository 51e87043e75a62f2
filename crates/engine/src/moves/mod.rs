//! The next step for each pod that is on its way off a node.
//!
//! A pass looks at the cluster afresh and asks for writes. Whatever must survive a crash is in those
//! writes; [`Memory`] holds only clocks and refusals, whose loss makes Decant wait longer.

mod ending;
mod evict;
mod gate;
mod handover;
mod memory;
mod scale;
mod start;
mod step;
mod turn;

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use decant_model::marks::{Cause, Handover, Surge};
use decant_model::objects::{Kind, Object, ObjectRef, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::WorkloadPods;

pub use self::ending::Ending;
pub(crate) use self::gate::awaited;
pub(crate) use self::handover::held;
pub use self::memory::Memory;
pub(crate) use self::start::will_free_quota;
use self::turn::Turn;
use crate::action::Action;
use crate::event::Event;

/// A pod that someone wants off its node.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub pod: &'a Pod,
    pub cause: Cause,
    pub policy: Policy,
}

/// Where one pod stands, and what it waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct MoveProgress {
    pub pod: ObjectRef,
    pub node: Name,
    pub workload: ObjectRef,
    pub reason: String,
    pub findings: Vec<Finding>,
    pub stage: Stage,
}

impl MoveProgress {
    pub(crate) fn of<'a>(
        view: &ClusterView<'a>,
        pod: &'a Pod,
        stage: Stage,
        reason: &str,
        findings: Vec<Finding>,
    ) -> Self {
        let (node, workload) = (pod.node.clone().unwrap_or_default(), view.workload_pods(pod).object.clone());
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
    pub standings: Vec<MoveProgress>,
    pub events: Vec<Event>,
    /// When to look again even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

impl Pass {
    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

pub type Tends<'r> = &'r dyn Fn(&Name, &Name) -> bool;

/// What a pass is asked to do, beside looking after the moves in flight, whoever began them.
pub struct Orders<'r, 'a> {
    pub requests: Vec<Request<'a>>,
    /// Whether to give up a pod's move, begun for this cause.
    pub gives_up: &'r dyn Fn(&Pod, &Cause) -> bool,
    /// Whether to look after a move in this namespace, off this node, that nobody has asked for.
    pub tends: Tends<'r>,
    pub max_extra_pods: i32,
}

/// What a pass must look at in one family.
#[derive(Default)]
struct Agenda<'a> {
    marked: Vec<&'a Pod>,
    /// Its workload if that records a surge, and ReplicaSets to which the record was copied.
    surging: Vec<&'a Workload>,
    requests: Vec<Request<'a>>,
}

/// How many extra pods Decant is running, whichever process started them.
pub fn extra_pods(cluster: &ClusterState) -> i32 {
    let extra = |object: &Object| match object {
        Object::Pod(pod) => (pod.is_active() && Handover::on(pod).is_some()).into(),
        Object::Workload(workload) if !is_copy(workload) => {
            Surge::on(&workload.meta).map_or(0, |it| it.extra_pods())
        }
        _ => 0,
    };
    cluster.marked().map(extra).fold(0, i32::saturating_add)
}

/// A Deployment's controller copies its annotations to its ReplicaSet, and never takes one off again.
fn is_copy(workload: &Workload) -> bool {
    workload.kind() == Kind::ReplicaSet && workload.meta.controller.is_some()
}

pub fn pass<'a>(view: &ClusterView<'a>, memory: &mut Memory, orders: Orders<'_, 'a>) -> Pass {
    let cluster = view.cluster;
    let mut pass = Pass::default();
    let spare =
        orders.max_extra_pods.saturating_sub(extra_pods(cluster)).saturating_sub(memory.extra_pods_coming());
    let mut ledger = turn::Ledger { spare_extra_pods: spare, copied: Vec::new(), displaced: Vec::new() };
    let mut agendas = BTreeMap::<&Name, Agenda<'a>>::new();
    for object in cluster.marked() {
        match object {
            Object::Pod(pod) => {
                let is_recent = |mark: Handover| start::QUOTA_LAG.after(mark.started) > view.now;
                ledger
                    .copied
                    .extend((pod.is_active() && Handover::on(pod).is_some_and(is_recent)).then_some(&**pod));
                agendas.entry(WorkloadPods::id_of(cluster, pod)).or_default().marked.push(pod);
            }
            Object::Workload(workload) if workload.meta.annotations.has(keys::SCALE) => {
                let above = workload.meta.controller.as_ref().filter(|_| is_copy(workload));
                agendas
                    .entry(above.map_or(&workload.meta.uid, |it| &it.uid))
                    .or_default()
                    .surging
                    .push(workload);
            }
            Object::Autoscaler(scaler) => scale::lower_if_orphaned(view, memory, &mut pass, scaler),
            _ => {}
        }
    }
    for request in orders.requests {
        agendas.entry(WorkloadPods::id_of(cluster, request.pod)).or_default().requests.push(request);
    }
    for agenda in agendas.into_values().filter(|agenda| agenda.concerns(orders.tends)) {
        if let Some(replicas) = agenda.replicas(view) {
            agenda.work_through(Turn::new(view, memory, &mut pass, &mut ledger, replicas), orders.gives_up);
        }
    }
    memory.end_pass(view.now);
    pass
}

impl<'a> Agenda<'a> {
    fn concerns(&self, tends: Tends<'_>) -> bool {
        let pods = self.marked.iter().map(|pod| (&pod.meta, pod.node.clone()));
        let surges = self.surging.iter().map(|it| (&it.meta, Surge::on(&it.meta).map(|surge| surge.node)));
        !self.requests.is_empty()
            || pods.chain(surges).any(|(meta, node)| tends(&meta.namespace, &node.unwrap_or_default()))
    }

    fn replicas(&self, view: &ClusterView<'a>) -> Option<Rc<WorkloadPods<'a>>> {
        if let Some(pod) = self.marked.first().copied().or(self.requests.first().map(|request| request.pod)) {
            return Some(view.workload_pods(pod));
        }
        let workload = self.surging.first()?;
        let above = workload.meta.controller.as_deref().filter(|_| is_copy(workload)).cloned();
        let owner = above.unwrap_or_else(|| workload.as_owner());
        Some(Rc::new(WorkloadPods::under(view.cluster, &workload.meta.namespace, &owner, view.now)))
    }

    fn work_through(&self, mut turn: Turn<'_, 'a>, gives_up: &dyn Fn(&Pod, &Cause) -> bool) {
        // The copies can go only once the original has.
        if let Some(&workload) = self.surging.iter().min_by_key(|workload| is_copy(workload)) {
            let surge = Surge::on(&workload.meta).unwrap_or_default();
            turn.take_surge(workload, &surge.node, |turn| match is_copy(workload) {
                true => scale::release_copy(turn, workload, &surge),
                false => scale::tend(turn, workload, &surge, |pod| gives_up(pod, &surge.cause)),
            });
        }
        let mut seen = HashSet::new();
        for &pod in &self.marked {
            let is_abandoned = gives_up(pod, &Handover::on(pod).unwrap_or_default().cause);
            let request = self.requests.iter().find(|request| request.pod.meta.uid == pod.meta.uid);
            if turn.take(pod, |turn| handover::tend(turn, pod, request, is_abandoned)) {
                seen.insert(&pod.meta.uid);
            }
        }
        let fellows: Vec<_> =
            self.requests.iter().map(|request| request.pod).filter(|pod| pod.is_ready()).collect();
        turn.is_surging = !self.surging.is_empty();
        for request in self.requests.iter().filter(|request| !seen.contains(&request.pod.meta.uid)) {
            turn.take(request.pod, |turn| start::begin(turn, request, &fellows));
        }
        turn.end();
    }
}

/// Asks for a write that is not about a pod, unless one is under way or has just failed.
/// Returns the finding once it has failed too often to go on.
pub fn write_with_retry(
    memory: &mut Memory,
    pass: &mut Pass,
    action: Action,
    now: Timestamp,
) -> Option<Finding> {
    let lane = action.uid.clone();
    if let Some(refusal) = memory.refusal(&action) {
        if refusal.is_persistent() {
            pass.wake_by(refusal.forgotten_at());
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
