//! The writes of a scale surge.

use decant_model::marks::{self, Cause, Surge};
use decant_model::objects::{Pod, Workload};
use decant_model::text::count;
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::leaving::method;
use decant_rules::workload::WorkloadPods;

use crate::action::{Action, ActionKind, Patch, Write};
use crate::fresh_check::{FreshCheck, Precondition, Query};
use crate::moves::min_replicas;
use crate::moves::orders::MoveRequest;
use crate::moves::pass::WorkloadPass;

/// One surge moves every ready pod of the workload that is asked for with the same cause, one at a time.
pub(in crate::moves) fn begin(
    pass: &WorkloadPass<'_, '_>,
    workload: &Workload,
    request: &MoveRequest<'_>,
    extra: i32,
    warnings: Vec<Finding>,
) -> Vec<Action> {
    let alike = pass
        .orders
        .requests
        .iter()
        .filter(|other| other.cause == request.cause && other.policy == request.policy);
    let surge = Surge {
        cause: request.cause.clone(),
        started: pass.now,
        deadline: request.policy.ready_timeout.after(pass.now),
        policy: request.policy,
        node: request.pod.node_name(),
        pods: alike.filter(|other| other.pod.is_ready()).map(|other| other.pod.meta.uid.clone()).collect(),
        original: workload.desired(),
        raised: workload.desired().saturating_add(extra),
        attempts: 1,
        cancelled: None,
    };
    let mut actions = Vec::from_iter(point_node_at(pass, workload, &surge));
    actions.extend(raise(pass, workload, &surge));
    if let Some(scale_up) = actions.last_mut() {
        scale_up.warnings.extend(method::empty_member(workload).into_iter().chain(warnings));
    }
    actions
}

/// The pods will be gone before the surge is, and then only this mark leads `restore` from the node to it.
pub(super) fn point_node_at(
    pass: &WorkloadPass<'_, '_>,
    workload: &Workload,
    surge: &Surge,
) -> Option<Action> {
    let key = keys::scaling_in(&workload.meta.namespace);
    let node = pass.view.cluster.node(&surge.node)?;
    if surge.cause != Cause::Drain || node.meta.annotations.has(&key) {
        return None;
    }
    Some(
        Action::on_node(ActionKind::Marked, node, Patch::default().annotate(&key, "true"))
            .with_message("noted a surge"),
    )
}

pub(super) fn raise(pass: &WorkloadPass<'_, '_>, workload: &Workload, surge: &Surge) -> Vec<Action> {
    let mut actions = Vec::new();
    let text = match Surge::on(&workload.meta) {
        Some(stored) if stored == *surge => stored_record(workload),
        stored => {
            let extra_pods = if stored.is_none() { surge.extra_pods() } else { 0 };
            actions.push(Action { extra_pods, ..record(workload, surge) });
            marks::encode(surge).into()
        }
    };
    if let Ok(Some(autoscaler)) = decant_rules::leaving::scale::autoscaler(pass.view, workload) {
        actions.extend(min_replicas::raise(autoscaler, surge, pass.now));
    }
    // An autoscaler would get there too, but only at its next tick.
    let from = workload.desired();
    let write = Write::Scale { from, to: surge.raised, record: text };
    let scale_up = Action::on_workload(ActionKind::ScaledUp, workload, write).for_node(&surge.node);
    actions.push(scale_up.with_message(format!("scaled from {from} to {}", surge.raised)));
    actions
}

pub(super) fn record(workload: &Workload, surge: &Surge) -> Action {
    let write = Patch::default().annotate(keys::SCALE, marks::encode(surge)).guarded(&workload.meta);
    Action::on_workload(ActionKind::Marked, workload, write)
        .for_node(&surge.node)
        .with_message(pods_to_move(&surge.pods))
}

pub(super) fn pods_to_move(pods: &[Name]) -> String {
    format!("{} to move by scaling", count(pods.len(), "pod"))
}

fn stored_record(workload: &Workload) -> Name {
    workload.meta.annotations.get(keys::SCALE).cloned().unwrap_or_default()
}

/// Marks the pods so that nothing tries again soon, then empties the surge's list, which winds it up.
pub(super) fn give_up(
    pass: &WorkloadPass<'_, '_>,
    workload: &Workload,
    surge: &Surge,
    pods: &[&Pod],
    failure: &Finding,
) -> Vec<Action> {
    let to_mark = pods.iter().filter(|pod| pass.needs_retry_mark(pod));
    let mut actions: Vec<_> = to_mark.map(|pod| Action::retry_later(pod, pass.now)).collect();
    let ended = Surge { pods: Vec::new(), deadline: pass.now, cancelled: Some(pass.now), ..surge.clone() };
    // A drain of ours reports the failure as its pods' own. In any other, nobody would.
    let unreported = (surge.cause != Cause::Drain).then(|| failure.clone());
    let ending = record(workload, &ended).with_message(&failure.message).with_warnings(unreported);
    actions.push(Action { kind: ActionKind::GaveUp, ..ending });
    actions
}

pub(super) fn scale_back(replicas: &WorkloadPods<'_>, workload: &Workload, surge: &Surge) -> Action {
    let write = Write::Scale { from: surge.raised, to: surge.original, record: stored_record(workload) };
    let check = FreshCheck::default().reading(Query::pods_of(replicas)).requiring(Precondition::MayScaleBack);
    Action::on_workload(ActionKind::ScaledBack, workload, write)
        .for_node(&surge.node)
        .with_message(format!("scaled back to {}", surge.original))
        .checked_by(check)
}

pub(super) fn release(workload: &Workload, surge: &Surge) -> Action {
    // Another process may be raising the count on the strength of this record.
    let is_original = !workload.inherits_annotations();
    let still_needed_at = (is_original && surge.extra_pods() > 0).then_some(surge.raised);
    let write = Write::release(keys::SCALE, &workload.meta, still_needed_at);
    Action::on_workload(ActionKind::Unmarked, workload, write)
        .for_node(&surge.node)
        .with_message("annotations removed")
}
