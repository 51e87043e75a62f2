//! One NodeDrain from creation to deletion.
//!
//! Its status leads: the nodes are chosen, and each takes its steps, by a write to the status, and only a later
//! step acts on that.

use std::collections::BTreeSet;
use std::sync::Arc;

use decant_model::objects::{DrainSpec, NodeDrain, NodePhase, NodeStatus};
use decant_model::policy::Downtime;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::finding::Code;
use decant_rules::maintenance::going_down::Rule;
use decant_rules::maintenance::pacing;
use decant_rules::remedy::Reader;
use decant_rules::room::demand::Demand;
use decant_rules::view::ClusterView;

use super::admission::{self, Hold};
use super::checks::Checks;
use super::progress::Progress;
use super::status::Report;
use super::{consent, downtime, finalizer, of_policy, spec, status, stored, turns, undo};
use crate::action::{Action, ActionKind};
use crate::controller::{Context, Controller as _};
use crate::drain::{Conclusion, DrainOptions, Restore, Task as _};
use crate::event::Event;
use crate::lifecycle::{Settings, reason_to_leave_out};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;
use crate::work_queue::Reconciled;

#[derive(Default)]
pub(super) struct NodeDrainRun {
    work: Work,
    checks: Checks,
    /// When the status last changed.
    reported: Timestamp,
    /// The version on which this process first stored a status. The view shows that once it has another.
    written_on: Option<Name>,
}

#[derive(Default)]
enum Work {
    #[default]
    None,
    Running(Box<Progress>),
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

/// For what a NodeDrain leaves unsaid.
pub(super) struct Defaults {
    pub options: DrainOptions,
    pub waived: Vec<Rule>,
}

impl Defaults {
    fn settings(&self, drain: &NodeDrain, spec: &DrainSpec) -> Settings {
        let mut options = self.options.clone();
        options.policy.downtime = self.downtime(drain);
        spec::settings(drain, spec, &options, &self.waived)
    }

    fn downtime(&self, drain: &NodeDrain) -> Downtime {
        downtime::by_default(&drain.status, self.options.policy.downtime)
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
        defaults: &Defaults,
        orders: &mut Orders<'a>,
    ) {
        self.work = match (RunState::of(drain), std::mem::take(&mut self.work)) {
            (RunState::Running(spec), work) => keep_running(view, drain, spec, defaults, work),
            // The nodes that are down are still seen through.
            (RunState::Stopped(spec), work) if drain.status.nodes.iter().any(NodeStatus::is_awaited) => {
                keep_running(view, drain, spec, defaults, work)
            }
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
            Work::Running(progress) => progress.order_moves(view, drain, orders),
            Work::Stopping(restore) | Work::Undoing(restore) => restore.order_moves(view, orders),
        }
    }

    fn running(&self) -> Option<&Progress> {
        let Work::Running(progress) = &self.work else { return None };
        Some(progress)
    }

    pub fn progress(&self) -> &[MoveProgress] {
        match &self.work {
            Work::None => &[],
            Work::Running(progress) => progress.lifecycle.progress(),
            Work::Stopping(restore) | Work::Undoing(restore) => restore.progress(),
        }
    }

    /// The nodes on which it keeps the queue's taint.
    pub fn queued(&self) -> Vec<Name> {
        let nodes = self.running().into_iter().flat_map(|progress| &progress.lifecycle.nodes);
        nodes.filter(|node| node.is_queued()).map(|node| node.name.clone()).collect()
    }

    /// The nodes whose maintenance may be told to begin now.
    pub fn cleared(&self, now: Timestamp) -> impl Iterator<Item = &Name> {
        let nodes = self.running().into_iter().flat_map(|progress| &progress.lifecycle.nodes);
        nodes.filter(move |node| node.is_cleared_to_go_down(now)).map(|node| &node.name)
    }

    /// Whether it has started a node that its status does not show yet, and that other NodeDrains must count.
    pub fn has_unrecorded_start(&self) -> bool {
        self.running().is_some_and(Progress::has_unrecorded_start)
    }

    pub fn is_undoing(&self) -> bool {
        matches!(&self.work, Work::Stopping(restore) | Work::Undoing(restore) if !restore.is_finished())
    }

    pub fn leave_queued(&mut self, nodes: &BTreeSet<Name>) {
        if let Work::Stopping(restore) | Work::Undoing(restore) = &mut self.work {
            restore.leave_queued(nodes);
        }
    }

    /// Makes the writes to its nodes, and returns the one to the NodeDrain.
    pub fn reconcile(
        &mut self,
        context: &Context<'_, '_>,
        outbox: &mut Outbox,
        drain: &NodeDrain,
        defaults: &Defaults,
        may_admit: bool,
    ) -> Reconciled {
        let view = context.view;
        if let Work::Stopping(restore) | Work::Undoing(restore) = &mut self.work {
            restore.reconcile(context, outbox);
        }
        let is_ours =
            |action: &&Arc<Action>| action.kind == ActionKind::Recorded && action.uid == drain.meta.uid;
        if let Some(action) = context.made.iter().find(is_ours) {
            self.written_on.get_or_insert_with(|| action.version.clone());
        }
        let has_written = self.written_on.as_ref().is_some_and(|version| *version != drain.meta.version.0);
        let reader = Reader::of_node_drain(drain);
        let mut report = Report::as_stored(&drain.status, defaults.downtime(drain));
        for node in &mut report.nodes {
            node.reopened |=
                node.phase == NodePhase::Drained && !node.is_awaited() && !is_cordoned(view, &node.name);
        }
        let mut slots = 0;
        // A step that does not ask them cuts their query off.
        let checks = std::mem::take(&mut self.checks);
        match RunState::of(drain) {
            _ if outbox.is_observing() => {
                report.hold = Some(Hold::wait(
                    admission::OBSERVING,
                    "the operator only observes, so it starts no node",
                ));
            }
            RunState::Deleted => return self.release(view, outbox, drain),
            RunState::Unprotected => return Some(finalizer::add(drain)).into(),
            RunState::Invalid(error) => report.hold = Some(Hold::fault("InvalidSpec", error)),
            RunState::Unchosen(spec) => {
                report.hold =
                    choose(view, drain, spec, &defaults.settings(drain, spec), &reader, &mut report).err()
            }
            RunState::Stopped(_) => {}
            RunState::Resuming => {
                for node in report.nodes.iter_mut().filter(|node| node.phase == NodePhase::Stopped) {
                    node.phase =
                        if is_cordoned(view, &node.name) { NodePhase::Draining } else { NodePhase::Queued };
                }
            }
            RunState::Running(spec) => {
                let settings = defaults.settings(drain, spec);
                let hold = downtime::hold(drain, defaults.options.policy.downtime, has_written);
                let admitted = match hold {
                    Some(hold) => Err(hold),
                    None => admit(view, drain, spec, &settings, &mut report.nodes),
                };
                match admitted
                    .and_then(|slots| self.ask_checks(checks, view, drain, spec, outbox).map(|()| slots))
                {
                    // The nodes that come back are kept apart by their declarations instead.
                    Ok(admitted) if may_admit || settings.maintenance.is_some() => slots = admitted,
                    Ok(_) => {}
                    Err(hold) => report.hold = Some(hold),
                }
            }
        }
        if let Some(time) = report.hold.as_ref().and_then(|hold| hold.until) {
            outbox.wake_by(time);
        }
        let not_back = match &mut self.work {
            Work::Running(progress) => {
                progress.reconcile(context, drain, slots, &reader, &mut report, outbox)
            }
            _ => turns::not_back(view, &drain.status),
        };
        report.not_back = not_back.iter().map(|it| stored::not_back(it, &reader, view.cluster)).collect();
        status::next(drain, report, &mut self.reported, view.now)
    }

    /// A deadline takes every node at once, whatever the checks say.
    fn ask_checks(
        &mut self,
        so_far: Checks,
        view: &ClusterView<'_>,
        drain: &NodeDrain,
        spec: &DrainSpec,
        outbox: &mut Outbox,
    ) -> Result<(), Hold> {
        let checks = spec.checks.as_deref().unwrap_or_default();
        let has_nodes_left = drain.status.nodes.iter().any(|node| node.phase != NodePhase::Drained);
        if checks.is_empty() || !has_nodes_left || spec.deadline.is_some() {
            return Ok(());
        }
        self.checks = so_far;
        self.checks.ask(checks, view.now, outbox)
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

/// Fixes the nodes and their order.
fn choose(
    view: &ClusterView<'_>,
    drain: &NodeDrain,
    spec: &DrainSpec,
    settings: &Settings,
    reader: &Reader,
    report: &mut Report,
) -> Result<(), Hold> {
    let mut names = admission::choose_nodes(view.cluster, spec)?;
    if spec.node_names.is_none() || of_policy::reboots_nodes(drain) {
        if spec.return_when.is_some() {
            pacing::sort_by_second_moves(view, &mut names, &settings.drain.filters);
        }
        pacing::sort_by_leaders(view, &mut names);
    }
    if spec.return_when.is_some() {
        pacing::sort_for_maintenance(view.cluster, &mut names, spec.by.as_deref());
    } else {
        pacing::sort(view.cluster, &mut names, spec.by.as_deref());
    }
    let leaves_some_out = spec.return_when.is_some() && spec.node_names.is_none();
    for name in names {
        let node = view.cluster.node(&name).filter(|_| leaves_some_out);
        match node.and_then(|node| reason_to_leave_out(view, node, false)) {
            Some(finding) => report.left_out.extend(stored::findings(&[finding], reader, view.cluster)),
            None => report.nodes.push(NodeStatus { name, ..NodeStatus::default() }),
        }
    }
    report.is_chosen = true;
    Ok(())
}

/// How many nodes may have their turns now, as far as the spec and the consent given allow.
fn admit(
    view: &ClusterView<'_>,
    drain: &NodeDrain,
    spec: &DrainSpec,
    settings: &Settings,
    nodes: &mut [NodeStatus],
) -> Result<usize, Hold> {
    let free_slots = match admission::free_slots(view, drain, spec) {
        Err(hold) if hold.needs_a_person => return Err(hold),
        other => other,
    };
    // A policy passes over a node that lacks consent, and does not wait for it.
    if !of_policy::reboots_nodes(drain) {
        let reader = Reader::of_node_drain(drain);
        consent::check(view, &settings.drain, &reader, nodes, *free_slots.as_ref().unwrap_or(&0))?;
    }
    let slots = nodes.iter().filter(|node| node.is_out()).count() + free_slots?;
    // Not all of those that are out have a slot, if some are emptied ahead.
    Ok(if settings.maintenance.is_some() { settings.drain.parallel } else { slots })
}

/// The lifecycle that was running, or a new one if there was none or it no longer fits the NodeDrain.
fn keep_running(
    view: &ClusterView<'_>,
    drain: &NodeDrain,
    spec: &DrainSpec,
    defaults: &Defaults,
    work: Work,
) -> Work {
    let nodes = &drain.status.nodes;
    // A spec that can never start must not steer pods away from its nodes either.
    let has_started = nodes.iter().any(|node| node.phase != NodePhase::Queued);
    let settings = defaults.settings(drain, spec);
    let cannot_start = || {
        let slots = admission::free_slots(view, drain, spec);
        slots.is_err_and(|hold| hold.needs_a_person)
            || (!of_policy::reboots_nodes(drain) && consent::is_lacking(view, &settings.drain, nodes))
    };
    let is_held = || downtime::hold(drain, defaults.options.policy.downtime, false).is_some();
    if !has_started && (is_held() || cannot_start()) {
        return Work::None;
    }
    let mut progress = match work {
        Work::Running(progress) if progress.fits(&drain.status, &settings) => progress,
        _ => Box::new(Progress::resume(&drain.status, settings, view.now)),
    };
    if !progress.lifecycle.is_finished() {
        progress.lifecycle.is_paused = spec.suspend == Some(true) || has_demand_again(view, drain);
    }
    Work::Running(progress)
}

/// What lands on an idle node just before its cordon must stay there.
fn has_demand_again(view: &ClusterView<'_>, drain: &NodeDrain) -> bool {
    if !drain.meta.labels.has(keys::IDLE) {
        return false;
    }
    let demand = Demand::in_cluster(view.cluster);
    drain.status.nodes.iter().any(|node| !demand.is_idle(&node.name))
}
