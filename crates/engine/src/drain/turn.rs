//! One node's turn in a drain: its phase, and what moves it on.

use decant_model::Name;
use decant_model::objects::{Kind, Node, Pod};
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_rules::filters;
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::view::ClusterView;

use super::{DrainOptions, DrainPhase, node};
use crate::moves::{self, Memory, Pass, Stage};

pub(super) struct NodeRun {
    pub name: Name,
    pub phase: DrainPhase,
    pub since: Timestamp,
    pub was_cordoned: bool,
    /// Only system-critical pods, and pods that are going nowhere, are left.
    pub is_down_to_critical: bool,
    pub findings: Vec<Finding>,
    /// Once blocked, it is still worked on.
    pub persists: bool,
}

impl NodeRun {
    pub fn is_active(&self) -> bool {
        matches!(self.phase, DrainPhase::Draining | DrainPhase::Detaching)
            || self.persists && self.phase == DrainPhase::Blocked
    }

    pub fn enter(&mut self, phase: DrainPhase, now: Timestamp, pass: &mut Pass) {
        if self.phase != phase {
            (self.phase, self.since) = (phase, now);
            pass.wake_by(now);
        }
    }
}

pub(super) fn pods_to_move<'a>(view: &ClusterView<'a>, node: &Name, options: &DrainOptions) -> Vec<&'a Pod> {
    let is_taken = |pod: &&Pod| filters::skip_reason(pod, &options.filters, view.now).is_none();
    view.cluster.pods_on(node).filter(is_taken).collect()
}

/// Moves a node on to its next phase, by where its pods stand.
pub(super) fn review(
    view: &ClusterView<'_>,
    options: &DrainOptions,
    memory: &mut Memory,
    run: &mut NodeRun,
    node: Option<&Node>,
    pass: &mut Pass,
) {
    let now = view.now;
    if !run.is_active() || !view.need(Kind::Pod, Scope::Node(run.name.clone())) {
        return;
    }
    let standings: Vec<_> = pass.standings.iter().filter(|standing| standing.node == run.name).collect();
    let all_are = |stages: &[Stage]| standings.iter().all(|standing| stages.contains(&standing.stage));
    let (is_empty, is_stuck, has_all_left) =
        (standings.is_empty(), all_are(&[Stage::Stuck]), all_are(&[Stage::Terminating]));
    let is_down_to_critical = all_are(&[Stage::Deferred, Stage::Stuck, Stage::Blocked]);
    run.findings = ranked(standings.iter().flat_map(|standing| &standing.findings));

    if is_down_to_critical && !std::mem::replace(&mut run.is_down_to_critical, true) {
        pass.wake_by(now);
    }
    // A terminating pod drops out of the drain when this has passed, with no change to wake us.
    let deletions = view.cluster.pods_on(&run.name).filter_map(|pod| pod.meta.deleted);
    let skips = deletions.filter_map(|at| Some(options.filters.skip_wait_for_delete?.after(at)));
    skips.filter(|time| *time >= now).for_each(|time| pass.wake_by(time));

    let exclusion = node.filter(|_| options.exclude_from_load_balancers && has_all_left);
    if let Some(action) = exclusion.and_then(node::exclude_from_load_balancers) {
        if let Some(failure) = moves::write_with_retry(memory, pass, action, now) {
            run.findings.push(failure.at(Severity::Blocking));
            run.enter(DrainPhase::Blocked, now, pass);
        }
        return;
    }
    if !is_empty {
        // Asking again for a blocked pod is no progress.
        let is_stuck =
            is_stuck || run.phase == DrainPhase::Blocked && run.findings.iter().any(Finding::blocks);
        return run.enter(if is_stuck { DrainPhase::Blocked } else { DrainPhase::Draining }, now, pass);
    }
    let Some(attached) = view.when_read(|| {
        node.inspect(|node| _ = node::ended_surges(view, node))
            .map(|node| node::attachments(view, node))
            .unwrap_or_default()
    }) else {
        return;
    };
    if attached.is_empty() {
        return run.enter(DrainPhase::Drained, now, pass);
    }
    run.findings = attached;
    if run.phase == DrainPhase::Blocked {
        return;
    }
    run.enter(DrainPhase::Detaching, now, pass);
    match options.policy.ready_timeout.after(run.since) {
        deadline if deadline <= now => run.enter(DrainPhase::Blocked, now, pass),
        deadline => pass.wake_by(deadline),
    }
}
