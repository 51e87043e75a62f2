//! Picks the state machine that one pod is in.

use decant_model::keys;
use decant_model::marks::{Handover, Intent, Requested, Surge};
use decant_model::objects::{Pod, Stored};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};
use decant_rules::advice;
use decant_rules::deadline::Deadline;
use decant_rules::finding::{Code, Finding, Severity};
use itertools::Itertools;

use super::decision::Decision;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::{Timer, TimerKind};
use super::{eviction, handover, last_rung, out_of_time, queued, scale};
use crate::action::{Action, ActionKind, Patch};
use crate::write_log::EVICTION_MEMORY;

/// The longest that another process's intent is respected, whatever its clock made it say.
const LONGEST_FOREIGN_INTENT: Period = Period::seconds(60);
/// How long a mark that only needs removing may hold a drain up.
const CLEAN_UP_PATIENCE: Period = Period::seconds(5);
/// In Kubernetes 1.31, a kubelet's last deletion of a pod first moves its `deletionTimestamp` back by the whole
/// grace period. So a pod that has stopped in good time looks overdue for a moment.
const LAST_DELETION: Period = Period::seconds(2);

enum PodState<'p, 'a> {
    Terminating,
    /// The API server accepted its eviction, and it shows no sign of going yet.
    Evicted,
    /// Another process is about to evict it.
    ForeignIntent {
        until: Timestamp,
        timer: Timer,
    },
    /// It carries an intent that its process can no longer act on.
    ForeignIntentExpired,
    /// Its node is about to be gone.
    OutOfTime(&'p MoveRequest<'a>, Deadline),
    /// `--downtime any`, and the drain has waited in vain for this.
    LastRung(&'p MoveRequest<'a>, &'p Finding),
    /// Its workload's surge serves, and it is the next to go.
    NextInSurge(Surge),
    /// It replaces a handed-over pod, and has landed on a node that is leaving.
    Misplaced(Policy),
    InHandover(Handover),
    /// It carries marks that no longer mean anything, which this patch removes.
    HasOldMarks(Patch),
    Requested(&'p MoveRequest<'a>),
    Idle,
}

/// The pods of a workload that a step decides about, in order: moves in flight come before new ones.
pub(super) fn to_reconcile<'a>(pass: &WorkloadPass<'_, 'a>) -> Vec<&'a Pod> {
    let next_in_surge = scale::next_to_evict(pass).map(|(pod, _)| pod);
    let misplaced = handover::misplaced_replacement(pass).map(|(pod, _)| pod);
    let requested = pass.agenda.requests.iter().map(|request| request.pod);
    let pods =
        next_in_surge.into_iter().chain(pass.agenda.marked.iter().copied()).chain(misplaced).chain(requested);
    pods.unique_by(|pod| &pod.meta.uid).collect()
}

pub(super) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Decision {
    let decision = match state(pass, pod) {
        PodState::Terminating => await_exit(pass, pod),
        PodState::Evicted => await_deletion(pass, pod).keeping_withdrawal(),
        PodState::ForeignIntent { until, timer } => {
            let reason = "another Decant process is evicting it";
            Decision::pause(MoveState::Declaring, reason)
                .keeping([timer])
                .keeping_withdrawal()
                .waking_at([until])
        }
        PodState::ForeignIntentExpired => {
            let removal = vec![eviction::undeclare(pod)];
            let timer = pass.timer(TimerKind::ForeignIntent, &pod.meta);
            Decision::write(MoveState::CleaningUp, removal, "removing an expired intent", CLEAN_UP_PATIENCE)
                .keeping([timer])
        }
        PodState::OutOfTime(request, deadline) => out_of_time::evict(pass, request, deadline),
        PodState::LastRung(request, cause) => last_rung::evict(pass, pod, &request.policy, cause),
        PodState::NextInSurge(surge) => scale::evict(pass, pod, &surge),
        PodState::Misplaced(policy) => handover::evict_misplaced(pass, pod, &policy),
        PodState::InHandover(mark) => unless_left_behind(pass, pod, handover::decide(pass, pod, &mark)),
        PodState::HasOldMarks(patch) => {
            let removal = Action::on_pod(ActionKind::Unmarked, pod, patch).with_message("marks removed");
            Decision::write(MoveState::CleaningUp, vec![removal], "removing our marks", CLEAN_UP_PATIENCE)
        }
        PodState::Requested(request) => unless_left_behind(pass, pod, queued::decide(pass, request)),
        PodState::Idle => Decision::nothing(),
    };
    decision
        .waking_at(Requested::on(pod).map(|requested| requested.forgotten_at()))
        .waking_at(out_of_time::leave_at(pass, pod))
}

fn unless_left_behind(pass: &WorkloadPass<'_, '_>, pod: &Pod, decision: Decision) -> Decision {
    match pass.agenda.drain_of(pod) {
        Some(request) => last_rung::unless_left_behind(pass, request, decision),
        None => decision,
    }
}

fn state<'p, 'a>(pass: &WorkloadPass<'p, 'a>, pod: &'a Pod) -> PodState<'p, 'a> {
    let request = pass.agenda.request_for(pod);
    let is_this_pod = |other: &Pod| other.meta.uid == pod.meta.uid;
    if pod.is_terminating() {
        let is_awaited = request.is_some() || pod.meta.annotations.has(keys::MOVE);
        return if is_awaited { PodState::Terminating } else { PodState::Idle };
    }
    if pass.writes.was_evicted(pod) {
        return PodState::Evicted;
    }
    if let Some(intent) = Intent::on(pod).filter(|intent| intent.by != *pass.identity) {
        let timer = pass.timer(TimerKind::ForeignIntent, &pod.meta);
        // One that cannot be read, or is dated far ahead, gets no more time than it could have asked for.
        let is_plausible = intent.expires <= LONGEST_FOREIGN_INTENT.after(pass.now);
        let longest = if is_plausible { LONGEST_FOREIGN_INTENT } else { Intent::LIFETIME };
        let until = intent.expires.min(timer.reaches(longest));
        return if until > pass.now {
            PodState::ForeignIntent { until, timer }
        } else {
            PodState::ForeignIntentExpired
        };
    }
    if out_of_time::leave_at(pass, pod).is_some_and(|time| time <= pass.now)
        && let Some(request) = request
        && let Some(deadline) = request.deadline
    {
        return PodState::OutOfTime(request, deadline);
    }
    if let Some((request, cause)) = on_last_rung(pass, pod) {
        return PodState::LastRung(request, cause);
    }
    if let Some((_, surge)) = scale::next_to_evict(pass).filter(|(next, _)| is_this_pod(next)) {
        return PodState::NextInSurge(surge);
    }
    if let Some((_, mark)) = pass.replicas.handovers().iter().find(|(other, _)| is_this_pod(other)) {
        return PodState::InHandover(mark.clone());
    }
    // It has finished, or is back with its ReplicaSet.
    if let Some(mark) = Handover::on(pod) {
        return PodState::InHandover(mark);
    }
    if let Some((_, policy)) = handover::misplaced_replacement(pass).filter(|(other, _)| is_this_pod(other)) {
        return PodState::Misplaced(policy);
    }
    let patch = without_old_marks(pass, pod);
    if !patch.is_empty() {
        return PodState::HasOldMarks(patch);
    }
    request.map_or(PodState::Idle, PodState::Requested)
}

/// A pod that has come back to its node is left there, as ever.
fn on_last_rung<'p, 'a>(
    pass: &WorkloadPass<'p, 'a>,
    pod: &Pod,
) -> Option<(&'p MoveRequest<'a>, &'p Finding)> {
    let request = pass.agenda.drain_of(pod).filter(|request| request.policy.permits().last_resort)?;
    let cause = pass.notes.last_rung_off(&pod.node_name()).filter(|_| !pass.notes.is_latecomer(pod))?;
    Some((request, cause))
}

fn ready_timeout(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Period {
    let requested = pass.agenda.request_for(pod).map(|request| request.policy);
    requested.or_else(|| Some(Handover::on(pod)?.policy)).unwrap_or_default().ready_timeout
}

/// Decant never forces a deletion, since the pod's process may still run.
fn await_exit(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Decision {
    let timer = pass.timer(TimerKind::Terminating, &pod.meta);
    let deadline = timer.reaches(ready_timeout(pass, pod));
    let Some(finding) = advice::stuck_terminating(pass.view, pod) else {
        return Decision::pause(MoveState::Terminating, "terminating").keeping([timer]).waking_at([deadline]);
    };
    let overdue = pass.timer(TimerKind::Overdue, &pod.meta);
    let deadline = deadline.max(overdue.reaches(LAST_DELETION));
    let decision = if deadline > pass.now {
        Decision::pause(MoveState::Terminating, finding.message)
    } else {
        Decision::stuck(MoveState::Terminating, finding)
    };
    decision.keeping([timer, overdue]).waking_at([deadline])
}

/// A webhook can accept an eviction and delete the pod only later.
fn await_deletion(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Decision {
    let timer = pass.timer(TimerKind::Terminating, &pod.meta);
    // It must be reported well before the eviction is forgotten, and so made again.
    let longest = Period(EVICTION_MEMORY.0 / 2);
    let deadline = timer.reaches(ready_timeout(pass, pod).min(longest));
    let decision = if deadline > pass.now {
        Decision::pause(MoveState::Terminating, "evicted")
    } else {
        let message = "its eviction was accepted, and it has not been deleted";
        let finding = Finding::about(Code::PodStuckTerminating, Severity::Blocking, pod.reference(), message);
        Decision::stuck(MoveState::Terminating, finding)
    };
    decision.keeping([timer]).waking_at([deadline])
}

/// Removes a retry-after mark once its node is staying, a request once it is old, and both if a person takes over.
fn without_old_marks(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Patch {
    let is_given_up = pass.agenda.gives_up(pod);
    let requested = Requested::on(pod);
    let mut patch = Patch::default();
    if pod.meta.annotations.has(keys::RETRY_AFTER) {
        let is_our_own_failure = pass.notes.failure().is_some();
        let is_taken_over = !is_our_own_failure && (is_given_up || pass.agenda.drain_of(pod).is_some());
        let is_staying = requested.is_none() && !pass.view.is_on_leaving_node(pod);
        if is_taken_over || is_staying {
            patch = patch.unannotate(keys::RETRY_AFTER);
        }
    }
    if requested.is_some_and(|requested| is_given_up || requested.forgotten_at() <= pass.now) {
        patch = patch.unannotate(keys::EVICTION_REQUESTED);
    }
    patch
}
