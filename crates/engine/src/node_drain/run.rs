//! One NodeDrain from creation to deletion.
//!
//! Its status leads: a node is chosen, and then admitted, by a write to the status, and only a later step
//! acts on that.

use std::collections::BTreeSet;

use decant_model::marks::RetryAfter;
use decant_model::objects::{DrainSpec, NodeDrain, NodePhase, NodeStatus};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::demand::Demand;
use decant_rules::finding::Code;
use decant_rules::pacing;
use decant_rules::remedy::Reader;
use decant_rules::view::ClusterView;

use super::admission::{self, Hold};
use super::maintenance::Maintainer;
use super::status::Report;
use super::{consent, finalizer, spec, start, status, stored, undo};
use crate::controller::{Context, Controller as _};
use crate::drain::{
    Conclusion, Drain, DrainOptions, DrainPhase, MovedWorkloads, NodeState, Restore, Task as _,
};
use crate::event::Event;
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;
use crate::work_queue::Reconciled;

/// No change in the cluster marks the deadline of a pod that is only waited for.
const LONGEST_SLEEP: Period = Period::seconds(10);

#[derive(Default)]
pub(super) struct NodeDrainRun {
    work: Work,
    /// When the workloads that failed to move are next tried.
    retry: Option<RetryAfter>,
    /// When the status last changed.
    reported: Timestamp,
}

#[derive(Default)]
enum Work {
    #[default]
    None,
    Draining(Box<Drain>),
    /// Someone has uncordoned a node, so the moves are ended. The cordons stay.
    Stopping(Box<Restore>),
    /// The NodeDrain is being deleted.
    Undoing(Box<Restore>),
}

/// What the object itself says there is to do.
enum RunState<'d> {
    Deleted,
    /// Nothing starts before the finalizer is there to see it undone.
    Unprotected,
    Invalid(&'d str),
    Unchosen(&'d DrainSpec),
    Stopped(&'d DrainSpec),
    /// It was stopped, and an edit of the spec is the word to go on.
    Resuming,
    Running(&'d DrainSpec),
}

impl<'d> RunState<'d> {
    fn of(drain: &'d NodeDrain) -> Self {
        let status = &drain.status;
        match &drain.spec {
            _ if drain.meta.deleted.is_some() => Self::Deleted,
            _ if !finalizer::is_on(drain) => Self::Unprotected,
            Err(error) => Self::Invalid(error),
            Ok(spec) if status.started_at.is_none() => Self::Unchosen(spec),
            Ok(spec) if !is_stopped(&status.nodes) => Self::Running(spec),
            Ok(_) if drain.generation > status.observed_generation => Self::Resuming,
            Ok(spec) => Self::Stopped(spec),
        }
    }
}

fn is_stopped(nodes: &[NodeStatus]) -> bool {
    nodes.iter().any(|node| node.phase == NodePhase::Stopped)
}

fn is_cordoned(view: &ClusterView<'_>, name: &Name) -> bool {
    view.cluster.node(name).is_none_or(|node| node.cordoned)
}

impl NodeDrainRun {
    pub fn order_moves<'a>(
        &mut self,
        view: &ClusterView<'a>,
        drain: &NodeDrain,
        defaults: &DrainOptions,
        orders: &mut Orders<'a>,
    ) {
        self.work = match (RunState::of(drain), std::mem::take(&mut self.work)) {
            (RunState::Running(spec), work) => keep_draining(view, drain, spec, defaults, work),
            (RunState::Stopped(_), Work::Stopping(restore)) => Work::Stopping(restore),
            (RunState::Stopped(_), _) => Work::Stopping(Box::new(undo::on_stop(view, drain))),
            (RunState::Deleted, Work::Undoing(restore)) => Work::Undoing(restore),
            (RunState::Deleted, _) if finalizer::is_on(drain) => {
                Work::Undoing(Box::new(undo::on_deletion(view, drain)))
            }
            _ => Work::None,
        };
        match &mut self.work {
            Work::None => {}
            Work::Draining(task) => task.order_moves(view, orders),
            Work::Stopping(restore) | Work::Undoing(restore) => restore.order_moves(view, orders),
        }
    }

    pub fn progress(&self) -> &[MoveProgress] {
        match &self.work {
            Work::None => &[],
            Work::Draining(task) => task.progress(),
            Work::Stopping(restore) | Work::Undoing(restore) => restore.progress(),
        }
    }

    /// The nodes on which it keeps the queue's taint.
    pub fn queued(&self) -> Vec<Name> {
        let Work::Draining(task) = &self.work else { return Vec::new() };
        task.nodes()
            .into_iter()
            .filter(|node| node.phase == DrainPhase::Queued)
            .map(|node| node.name)
            .collect()
    }

    pub fn is_undoing(&self) -> bool {
        matches!(&self.work, Work::Stopping(restore) | Work::Undoing(restore) if !restore.is_finished())
    }

    pub fn leave_queued(&mut self, nodes: &BTreeSet<Name>) {
        if let Work::Stopping(restore) | Work::Undoing(restore) = &mut self.work {
            restore.leave_queued(nodes);
        }
    }

    /// Makes the drain's own writes, and returns the one to the NodeDrain.
    pub fn reconcile(
        &mut self,
        context: &Context<'_, '_>,
        outbox: &mut Outbox,
        drain: &NodeDrain,
        defaults: &DrainOptions,
        may_admit: &mut bool,
    ) -> Reconciled {
        let view = context.view;
        match &mut self.work {
            Work::None => {}
            Work::Draining(task) => task.reconcile(context, outbox),
            Work::Stopping(restore) | Work::Undoing(restore) => restore.reconcile(context, outbox),
        }
        let mut nodes = drain.status.nodes.clone();
        for node in &mut nodes {
            node.reopened |= node.phase == NodePhase::Drained && !is_cordoned(view, &node.name);
        }
        let reader = Reader::NodeDrain(drain.meta.name.clone());
        let mut is_chosen = drain.status.started_at.is_some();
        let hold = match RunState::of(drain) {
            RunState::Deleted => return self.release(view, outbox, drain),
            RunState::Unprotected => return Some(finalizer::add(drain)).into(),
            RunState::Invalid(error) => Some(Hold::fault("InvalidSpec", error)),
            RunState::Unchosen(spec) => match admission::choose_nodes(view.cluster, spec) {
                Ok(mut names) => {
                    pacing::sort(view.cluster, &mut names, spec.by.as_deref());
                    nodes =
                        names.into_iter().map(|name| NodeStatus { name, ..NodeStatus::default() }).collect();
                    is_chosen = true;
                    None
                }
                Err(hold) => Some(hold),
            },
            RunState::Stopped(spec) => {
                Maintainer { view, spec, options: &spec::options(spec, defaults), reader: &reader }
                    .advance_all(&mut nodes, outbox);
                None
            }
            RunState::Resuming => {
                for node in nodes.iter_mut().filter(|node| node.phase == NodePhase::Stopped) {
                    node.phase =
                        if is_cordoned(view, &node.name) { NodePhase::Draining } else { NodePhase::Queued };
                }
                None
            }
            RunState::Running(spec) => {
                self.follow_drain(view, outbox, &reader, &mut nodes);
                let options = spec::options(spec, defaults);
                Maintainer { view, spec, options: &options, reader: &reader }.advance_all(&mut nodes, outbox);
                start::admit(view, spec, &options, &reader, &mut nodes, may_admit).err()
            }
        };
        if let Some(time) = hold.as_ref().and_then(|hold| hold.until) {
            outbox.wake_by(time);
        }
        let not_back = match &self.work {
            Work::Draining(task) => task.not_back(view),
            _ => MovedWorkloads::resumed(&drain.status.not_back).not_back(view),
        };
        let not_back = not_back.iter().map(|it| stored::not_back(it, &reader, view.cluster)).collect();
        status::next(drain, Report { is_chosen, nodes, not_back, hold }, &mut self.reported, view.now)
    }

    /// Copies the drain's progress into the status, and has failed moves tried again now and then.
    fn follow_drain(
        &mut self,
        view: &ClusterView<'_>,
        outbox: &mut Outbox,
        reader: &Reader,
        nodes: &mut [NodeStatus],
    ) {
        let now = view.now;
        let Work::Draining(task) = &mut self.work else { return };
        for (node, (phase, findings)) in nodes.iter_mut().zip(task.node_findings()) {
            *node = status::of_node(view, reader, node, phase, findings, task.progress());
        }
        if nodes.iter().any(|node| node.phase.is_active()) {
            outbox.wake_by(task.options().policy.ready_timeout.min(LONGEST_SLEEP).after(now));
        }
        if !nodes.iter().any(|node| node.phase == NodePhase::Blocked) {
            // The wait starts again when a node is next blocked.
            self.retry = self.retry.map(|retry| RetryAfter::following(retry.failures.saturating_sub(1), now));
            return;
        }
        let retry = self.retry.get_or_insert_with(|| RetryAfter::following(0, now));
        if retry.time <= now {
            *retry = RetryAfter::following(retry.failures, now);
            task.retry_failures();
            outbox.wake_by(now);
        }
        outbox.wake_by(retry.time);
    }

    /// Lets a deleted NodeDrain go, once its nodes are restored.
    fn release(&mut self, view: &ClusterView<'_>, outbox: &mut Outbox, drain: &NodeDrain) -> Reconciled {
        let Work::Undoing(restore) = &self.work else { return Reconciled::default() };
        let Some(Conclusion { findings, .. }) = restore.conclusion() else { return Reconciled::default() };
        let events = findings.iter().filter_map(|finding| Event::of_finding(view.cluster, finding)).collect();
        // An API server that has just started denies reads for a moment.
        let has_failed =
            findings.iter().any(|finding| matches!(finding.code, Code::WriteFailed | Code::Unreadable));
        if has_failed {
            self.work = Work::Undoing(Box::new(undo::on_deletion(view, drain).following(restore)));
            outbox.wake_by(Period::seconds(1).after(view.now));
        }
        let action = if has_failed { None } else { finalizer::remove(drain) };
        Reconciled { action, again_at: None, events }
    }
}

/// The drain that was running, or a new one if there was none or its options have changed.
fn keep_draining(
    view: &ClusterView<'_>,
    drain: &NodeDrain,
    spec: &DrainSpec,
    defaults: &DrainOptions,
    work: Work,
) -> Work {
    let nodes = &drain.status.nodes;
    // A spec that can never start must not steer pods away from its nodes either.
    let has_started = nodes.iter().any(|node| node.phase != NodePhase::Queued);
    let options = spec::options(spec, defaults);
    let cannot_start = || {
        let slots = admission::free_slots(view, spec, nodes);
        slots.is_err_and(|hold| hold.needs_a_person) || consent::is_lacking(view, &options, nodes)
    };
    if !has_started && cannot_start() {
        return Work::None;
    }
    let mut task = match work {
        Work::Draining(task) if *task.options() == options => task,
        _ => {
            let resume = |node: &NodeStatus| {
                let phase =
                    if node.phase == NodePhase::Drained { DrainPhase::Drained } else { DrainPhase::Queued };
                NodeState { name: node.name.clone(), phase }
            };
            let moved = MovedWorkloads::resumed(&drain.status.not_back);
            let started = drain.status.started_at.as_ref().and_then(|time| time.parse().ok());
            let nodes = nodes.iter().map(resume).collect();
            Box::new(Drain::unattended(nodes, moved, options, started.unwrap_or(view.now), view.now))
        }
    };
    for node in nodes.iter().filter(|node| node.phase.is_active()) {
        task.admit(&node.name, view.now);
    }
    if !task.is_finished() {
        task.set_paused(spec.suspend == Some(true) || has_demand_again(view, drain));
    }
    Work::Draining(task)
}

/// What lands on an idle node just before its cordon must stay there.
fn has_demand_again(view: &ClusterView<'_>, drain: &NodeDrain) -> bool {
    if !drain.meta.labels.has(keys::IDLE) {
        return false;
    }
    let demand = Demand::in_cluster(view.cluster);
    drain.status.nodes.iter().any(|node| !demand.is_idle(&node.name))
}
