//! Takes off a pod what no longer holds: an intent, a withdrawal, or the marks of an earlier move.

use decant_model::keys;
use decant_model::marks::{Intent, Requested};
use decant_model::objects::Pod;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::finding::Finding;
use decant_rules::leaving::withdrawal;
use serde_json::json;

use super::decision::Decision;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::TimerKind;
use crate::action::{Action, ActionKind, Patch};
use crate::outbox::LONGEST_RETRY;

/// The longest that another process's intent is respected, whatever its clock made it say.
const LONGEST_FOREIGN_INTENT: Period = Period::seconds(60);
/// How long a mark that only needs removing may hold a drain up.
const CLEAN_UP_PATIENCE: Period = Period::seconds(5);

/// A write that undoes the first steps of an eviction. It takes the place of any other write to the pod.
pub(super) enum Undoing {
    Due(Box<Action>),
    NotBefore(Timestamp),
    /// It has failed for too long to wait for.
    Failed(Finding),
}

impl Undoing {
    fn by(pass: &WorkloadPass<'_, '_>, action: Action) -> Self {
        let Some(failure) = pass.writes.failure_of(&action) else { return Self::Due(Box::new(action)) };
        let retry_at = failure.retry_at(LONGEST_RETRY);
        match failure.finding(action.kind, &action.object) {
            Some(finding) if failure.is_persistent() => Self::Failed(finding),
            _ if retry_at > pass.now => Self::NotBefore(retry_at),
            _ => Self::Due(Box::new(action)),
        }
    }
}

/// Until our intent is off a pod, other processes count the pod as gone.
pub(super) fn remove_intent(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Undoing> {
    let intent = pass.own_intent(pod)?;
    // An eviction whose answer was lost may yet arrive.
    if pass.writes.may_be_evicted(pod) && intent.expires > pass.now {
        return Some(Undoing::NotBefore(intent.expires));
    }
    Some(Undoing::by(pass, undeclare(pod)))
}

/// Gives a withdrawn pod its readiness back. With its old `lastTransitionTime`, `minReadySeconds` does not start again.
pub(super) fn rejoin(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Undoing> {
    if !withdrawal::may_rejoin(pass.view, pod) {
        return None;
    }
    let condition = json!({
        "type": "Ready",
        "status": "True",
        "reason": null,
        "message": null,
        "lastProbeTime": null,
        "lastTransitionTime": pod.ready_since.map(to_the_second),
    });
    let action = Action::on_pod_condition(ActionKind::Rejoined, pod, condition).for_node(&pod.node_name());
    match Undoing::by(pass, action.with_message("back in its Services")) {
        // Its kubelet will do it.
        Undoing::Failed(_) => None,
        undoing => Some(undoing),
    }
}

/// Waits while another process is about to evict the pod, and removes an intent that it can no longer act on.
pub(super) fn foreign_intent(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Decision> {
    let intent = Intent::on(pod).filter(|intent| intent.by != *pass.identity)?;
    let timer = pass.timer(TimerKind::ForeignIntent, &pod.meta);
    // One that cannot be read, or is dated far ahead, gets no more time than it could have asked for.
    let is_plausible = intent.expires <= LONGEST_FOREIGN_INTENT.after(pass.now);
    let longest = if is_plausible { LONGEST_FOREIGN_INTENT } else { Intent::LIFETIME };
    let until = intent.expires.min(timer.reaches(longest));
    let decision = if until > pass.now {
        Decision::pause(MoveState::Declaring, "another Decant process is evicting it").keeping_withdrawal()
    } else {
        let removal = vec![undeclare(pod)];
        Decision::write(MoveState::CleaningUp, removal, "removing an expired intent", CLEAN_UP_PATIENCE)
    };
    Some(decision.keeping([timer]).waking_at([until]))
}

fn undeclare(pod: &Pod) -> Action {
    Action::on_pod(ActionKind::Undeclared, pod, Patch::default().unannotate(keys::EVICTING))
        .with_message("intent removed")
}

/// Removes a retry-after mark and the record of hooks once the node is staying, a request once it is over, and all of
/// them if a person takes over.
pub(super) fn old_marks(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Decision> {
    let is_given_up = pass.orders.gives_up(pod);
    let requested = Requested::on(pod);
    let is_staying = || requested.is_none() && !pass.view.is_on_leaving_node(pod);
    let mut patch = Patch::default();
    if pod.meta.annotations.has(keys::HOOKS)
        && pass.orders.request_for(pod).is_none()
        && (is_given_up || is_staying())
    {
        patch = patch.unannotate(keys::HOOKS);
    }
    if pod.meta.annotations.has(keys::RETRY_AFTER) {
        let is_our_own_failure = pass.notes.failure().is_some();
        let is_taken_over = !is_our_own_failure && (is_given_up || pass.orders.drain_of(pod).is_some());
        if is_taken_over || is_staying() {
            patch = patch.unannotate(keys::RETRY_AFTER);
        }
    }
    let is_over = |requested: Requested| {
        requested.forgotten_at() <= pass.now || requested.is_called_off(pass.view.is_on_leaving_node(pod))
    };
    if requested.is_some_and(|requested| is_given_up || is_over(requested)) {
        patch = patch.unannotate(keys::EVICTION_REQUESTED);
    }
    if patch.is_empty() {
        return None;
    }
    let removal = Action::on_pod(ActionKind::Unmarked, pod, patch).with_message("annotations removed");
    Some(Decision::write(
        MoveState::CleaningUp,
        vec![removal],
        "removing Decant's annotations",
        CLEAN_UP_PATIENCE,
    ))
}
