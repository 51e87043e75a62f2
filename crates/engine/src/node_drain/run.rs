//! One NodeDrain from creation to deletion.
//!
//! Its status leads: a node is chosen, and then admitted, by a write to the status, and only a later look acts on it.

use decant_model::marks::RetryAfter;
use decant_model::objects::{DrainSpec, NodeDrain, NodePhase, NodeStatus};
use decant_model::policy::{Filters, Policy};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::demand::Demand;
use decant_rules::finding::Code;
use decant_rules::view::ClusterView;

use super::admission::{self, Hold};
use super::{finalize, status};
use crate::drain::Task as _;
use crate::drain::{Conclusion, Drain, DrainOptions, DrainPhase, NodeState, Restore};
use crate::event::Event;
use crate::moves::{Memory, Pass};
use crate::work_queue::Next;

#[derive(Default)]
pub(super) struct NodeDrainRun {
    work: Option<Work>,
    /// When the workloads that failed to move are next tried.
    retry: Option<RetryAfter>,
    /// When the status last changed.
    reported: Timestamp,
    is_undoing: bool,
}

enum Work {
    /// With the options that it was begun with.
    Draining(Box<Drain>, Box<DrainOptions>),
    Restoring(Box<Restore>),
}

fn options(spec: &DrainSpec, defaults: &DrainOptions) -> DrainOptions {
    let (policy, filters) = (defaults.policy, &defaults.filters);
    DrainOptions {
        policy: Policy {
            downtime: spec.downtime.unwrap_or(policy.downtime),
            allow_zero_budgets: spec.allow_zero_budgets.unwrap_or(policy.allow_zero_budgets),
            settle: spec.settle.unwrap_or(policy.settle),
            ready_timeout: spec.ready_timeout.filter(|it| *it > Period::ZERO).unwrap_or(policy.ready_timeout),
            room_timeout: spec.room_timeout.unwrap_or(policy.room_timeout),
            grace_period: spec.grace_period_seconds.or(policy.grace_period),
            disable_eviction: spec.disable_eviction.unwrap_or(policy.disable_eviction),
        },
        filters: Filters {
            pod_selector: spec.pod_selector.as_ref().unwrap_or(&filters.pod_selector).clone(),
            force: spec.force.unwrap_or(filters.force),
            delete_emptydir_data: spec.delete_empty_dir_data.unwrap_or(filters.delete_emptydir_data),
            skip_wait_for_delete: spec
                .skip_wait_for_delete_timeout
                .or(filters.skip_wait_for_delete)
                .filter(|it| *it > Period::ZERO),
        },
        max_extra_pods: spec.max_extra_pods.unwrap_or(i32::MAX).min(defaults.max_extra_pods),
        exclude_from_load_balancers: spec.exclude_from_load_balancers.unwrap_or(false),
        ..defaults.clone()
    }
}

impl NodeDrainRun {
    pub fn memory(&mut self) -> Option<&mut Memory> {
        Some(match self.work.as_mut()? {
            Work::Draining(drain, _) => drain.memory(),
            Work::Restoring(restore) => restore.memory(),
        })
    }

    /// The drain's own writes, and the one to the NodeDrain.
    pub fn step(
        &mut self,
        view: &ClusterView<'_>,
        drain: &NodeDrain,
        defaults: &DrainOptions,
        may_admit: &mut bool,
    ) -> (Pass, Next) {
        if drain.meta.deleted.is_some() {
            return self.undo(view, drain);
        }
        if let Some(action) = finalize(drain, true) {
            return (Pass::default(), Some(action).into());
        }
        let (mut pass, mut nodes) = (Pass::default(), drain.status.nodes.clone());
        let is_cordoned = |name: &Name| view.cluster.node(name).is_none_or(|node| node.cordoned);
        nodes
            .iter_mut()
            .for_each(|node| node.reopened |= node.phase == NodePhase::Drained && !is_cordoned(&node.name));
        let mut is_chosen = drain.status.started_at.is_some();
        let is_stopped = |nodes: &[NodeStatus]| nodes.iter().any(|node| node.phase == NodePhase::Stopped);
        let hold = match &drain.spec {
            Err(error) => Some(Hold::fault("InvalidSpec", error)),
            Ok(spec) if !is_chosen => admission::choose_nodes(view.cluster, spec)
                .map(|names| {
                    (nodes, is_chosen) = (
                        names.into_iter().map(|name| NodeStatus { name, ..NodeStatus::default() }).collect(),
                        true,
                    )
                })
                .err(),
            // An edit of the spec is the word to go on.
            Ok(_) if is_stopped(&nodes) && drain.generation > drain.status.observed_generation => {
                self.work = None;
                nodes.iter_mut().filter(|node| node.phase == NodePhase::Stopped).for_each(|node| {
                    node.phase = if is_cordoned(&node.name) { NodePhase::Draining } else { NodePhase::Queued }
                });
                None
            }
            Ok(_) if is_stopped(&nodes) => {
                let names: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
                pass = self.restore(view, || Restore::new(names.clone(), names.clone(), view.now)).0;
                None
            }
            Ok(spec) => {
                // A spec that can never start must not steer pods away from its nodes either.
                let is_invalid =
                    admission::free_slots(view, spec, &nodes).is_err_and(|hold| hold.needs_a_person);
                if !is_invalid || nodes.iter().any(|node| node.phase != NodePhase::Queued) {
                    pass = self.advance(view, drain, spec, options(spec, defaults), &mut nodes);
                }
                let slots = admission::free_slots(view, spec, &nodes);
                let free =
                    slots.as_ref().ok().filter(|_| *may_admit && !is_stopped(&nodes)).map_or(0, |free| *free);
                let queued = nodes.iter_mut().filter(|node| node.phase == NodePhase::Queued);
                queued.take(free).for_each(|node| (node.phase, *may_admit) = (NodePhase::Draining, false));
                slots.err()
            }
        };
        hold.iter().filter_map(|hold| hold.until).for_each(|time| pass.wake_by(time));
        (pass, status::next(drain, is_chosen, nodes, hold, &mut self.reported, view.now))
    }

    fn advance(
        &mut self,
        view: &ClusterView<'_>,
        drain: &NodeDrain,
        spec: &DrainSpec,
        options: DrainOptions,
        nodes: &mut [NodeStatus],
    ) -> Pass {
        let now = view.now;
        if !matches!(&self.work, Some(Work::Draining(_, begun_with)) if **begun_with == options) {
            let resume = |node: &NodeStatus| {
                let phase =
                    if node.phase == NodePhase::Drained { DrainPhase::Drained } else { DrainPhase::Queued };
                NodeState { name: node.name.clone(), phase }
            };
            let job = Drain::supervised(nodes.iter().map(resume).collect(), options.clone(), now);
            self.work = Some(Work::Draining(Box::new(job), Box::new(options.clone())));
        }
        let Some(Work::Draining(job, _)) = &mut self.work else { return Pass::default() };
        if job.conclusion().is_some() && nodes.iter().all(|node| node.phase == NodePhase::Drained) {
            return Pass::default();
        }
        job.admit(|position| nodes.get(position).is_some_and(|node| node.phase.is_active()), now);
        // What lands on an idle node just before its cordon must stay there.
        let is_busy = || {
            let demand = Demand::in_cluster(view.cluster);
            nodes.iter().any(|node| !demand.is_idle(&node.name))
        };
        job.is_paused = spec.suspend == Some(true) || drain.meta.labels.has(keys::IDLE) && is_busy();
        let mut pass = job.step(view);
        for (node, (phase, findings)) in nodes.iter_mut().zip(job.progress()) {
            *node = status::of_node(view, node, phase, findings, &pass.standings);
        }
        if nodes.iter().any(|node| node.phase.is_active()) {
            // Nothing else marks the deadline of a pod that is only waited for, or the time to ask again for one.
            pass.wake_by(options.policy.ready_timeout.min(Period::seconds(10)).after(now));
        }
        if nodes.iter().any(|node| node.phase == NodePhase::Blocked) {
            let retry = self.retry.get_or_insert_with(|| RetryAfter::following(0, now));
            if retry.time <= now {
                *retry = RetryAfter::following(retry.failures, now);
                job.memory().forget_failures();
                pass.wake_by(now);
            }
            pass.wake_by(retry.time);
        } else if let Some(retry) = &mut self.retry {
            *retry = RetryAfter::following(retry.failures.saturating_sub(1), now);
        }
        pass
    }

    fn restore(
        &mut self,
        view: &ClusterView<'_>,
        begin: impl FnOnce() -> Restore,
    ) -> (Pass, Option<Conclusion>) {
        let mut job = match self.work.take() {
            Some(Work::Restoring(job)) => job,
            _ => Box::new(begin()),
        };
        job.is_supervised = true;
        let pass = if job.conclusion().is_some() { Pass::default() } else { job.step(view) };
        let conclusion = job.conclusion();
        self.work = Some(Work::Restoring(job));
        (pass, conclusion)
    }

    fn undo(&mut self, view: &ClusterView<'_>, drain: &NodeDrain) -> (Pass, Next) {
        let Some(release) = finalize(drain, false) else { return Default::default() };
        // A cordon that is still being written would land after the restore had found nothing to lift.
        if matches!(self.work, Some(Work::Draining(..)))
            && self.memory().is_some_and(|memory| !memory.is_quiet())
        {
            return Default::default();
        }
        if !std::mem::replace(&mut self.is_undoing, true) {
            self.work = None;
        }
        let (mut pass, conclusion) = self.restore(view, || {
            let is_held = |node: &Name| {
                super::phases(view.cluster).any(|(name, phase, _)| name == node && phase != NodePhase::Queued)
            };
            let own = || drain.status.nodes.iter().filter(|node| !is_held(&node.name) && !node.reopened);
            // Whoever cordoned a node that we never started, it was not this NodeDrain.
            let unstarted =
                own().filter(|node| node.phase == NodePhase::Queued).map(|node| node.name.clone()).collect();
            Restore::new(own().map(|node| node.name.clone()).collect(), unstarted, view.now)
        });
        let Some(conclusion) = conclusion else { return (pass, Next::default()) };
        let events = conclusion
            .findings
            .iter()
            .filter_map(|finding| Event::of_finding(view.cluster, finding))
            .collect();
        // An API server that has just started denies reads for a moment.
        let has_failed = conclusion
            .findings
            .iter()
            .any(|finding| matches!(finding.code, Code::WriteFailed | Code::Unreadable));
        if has_failed {
            self.work = None;
            pass.wake_by(Period::seconds(1).after(view.now));
        }
        (pass, Next { action: (!has_failed).then_some(release), again_at: None, events })
    }
}
