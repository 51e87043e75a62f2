//! A pod that is asked for and not moving yet: which method starts, or what it waits for.

use decant_model::keys;
use decant_model::marks::{self, Cause, RetryAfter};
use decant_model::objects::Pod;
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::route::{self, EvictReason, Route};
use decant_rules::workload_pods::Quorum;
use decant_rules::{advice, allowance, quota, roles, settled};

use super::decision::{Decision, Next};
use super::eviction::{self, Eviction};
use super::ladder::{self, RefusedMethod};
use super::ledger::QUOTA_LAG;
use super::notes::Note;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::start::{behind_handovers, behind_surge, start_handover, start_surge};
use super::timers::TimerKind;
use super::{harm, plain, switchover};
use crate::action::{Action, ActionKind, Patch};

enum QueuedState {
    /// It replaces a pod that we took from the same node, so moving it would never end.
    CameBack,
    BehindHandovers,
    BehindSurge,
    /// A move of its workload failed in someone else's drain, and is not tried again before this time.
    RetryPending(Timestamp),
    /// A move of its workload failed in this drain, and its own would fail the same way.
    SiblingFailed(Finding),
    /// Its handover or surge may not be written.
    MethodRefused(RefusedMethod),
    /// The record of its workload's surge cannot be read, so its count may or may not be raised.
    Unreadable(Finding),
    /// Nothing about other moves holds it up, so the rules say how it leaves.
    Free(Route),
}

fn state<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> QueuedState {
    let pod = request.pod;
    let is_our_drain = request.cause == Cause::Drain;
    let failure = pass.notes.failure().filter(|_| pod.is_ready());
    let unreadable = pass.replicas.workload.and_then(|it| advice::unreadable_mark(&it.reference(), &it.meta));
    if pass.notes.is_latecomer(pod) && pass.would_land_again(pod) {
        QueuedState::CameBack
    } else if pass.replicas.is_replacement(pod) && pass.has_timely_handovers() {
        // The handover sees to a replacement that has landed on a leaving node.
        QueuedState::BehindHandovers
    } else if let Some(finding) =
        unreadable.filter(|_| pod.is_ready() && !pass.consent(pod, &request.policy).permits.last_resort)
    {
        QueuedState::Unreadable(finding)
    } else if let Some(failure) = failure.filter(|_| is_our_drain) {
        // A plain eviction must not count on the extra pods of a surge that is being undone.
        if pass.is_surging && ladder::is_about_the_method(failure) {
            QueuedState::BehindSurge
        } else {
            QueuedState::SiblingFailed(failure.clone())
        }
    } else if let Some(time) = pass.replicas.retry_at().filter(|_| !is_our_drain) {
        QueuedState::RetryPending(time)
    } else if pass.is_surging && pod.is_ready() {
        QueuedState::BehindSurge
    } else if let Some(refused) = ladder::refused_method(pass, pod)
        .filter(|_| pod.is_ready() && (is_our_drain || is_held_by_us(pass, request)))
    {
        QueuedState::MethodRefused(refused)
    } else {
        QueuedState::Free(route::choose(pass.view, pod, &request.policy))
    }
}

pub(super) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> Decision {
    let pod = request.pod;
    let policy = &request.policy;
    if request.goes_last {
        let reason = "it goes once the node's other pods have ended";
        return start_replacement(pass, request)
            .unwrap_or_else(|| Decision::pause(MoveState::Queued, reason));
    }
    if request.cause != Cause::Drain {
        return by_state(pass, request);
    }
    let decision = switchover::hold(pass, pod, policy).unwrap_or_else(|| by_state(pass, request));
    decision.noting(switchover::switchover(pass, pod, policy).map(Note::AwaitingSwitchover))
}

fn by_state<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> Decision {
    let pod = request.pod;
    let policy = &request.policy;
    let accepts_any_downtime = pass.consent(pod, policy).permits.last_resort;
    match state(pass, request) {
        QueuedState::CameBack if accepts_any_downtime => Decision::nothing(),
        QueuedState::CameBack => {
            let finding = advice::tolerates_cordon(&pass.replicas.object).at(Severity::Blocking);
            Decision::stuck(MoveState::Queued, finding)
        }
        QueuedState::BehindHandovers => behind_handovers(pass, request),
        QueuedState::BehindSurge => behind_surge(pass, request),
        QueuedState::RetryPending(time) => {
            let failure = pass.notes.failure();
            let cause = failure.map(|it| format!(" ({}: {})", it.code, it.message)).unwrap_or_default();
            let message = format!("a move failed{cause}, and the next try is at {}", to_the_second(time));
            let finding =
                Finding::about(Code::RetryPending, Severity::Blocking, pass.replicas.object.clone(), message);
            let findings = [finding].into_iter().chain(failure.cloned()).collect();
            Decision::new(MoveState::Queued, Next::WaitUntilStalled { findings, patience: Period::FOREVER })
                .waking_at([time])
        }
        QueuedState::MethodRefused(RefusedMethod { finding, retry_at }) if request.cause == Cause::Drain => {
            ladder::evict_plainly(pass, pod, policy, finding).waking_at([retry_at])
        }
        QueuedState::MethodRefused(refused) => give_way(pass, pod, refused.finding),
        QueuedState::SiblingFailed(failure) if ladder::is_about_the_method(&failure) => {
            ladder::evict_plainly(pass, pod, policy, failure)
        }
        QueuedState::SiblingFailed(failure) if accepts_any_downtime => {
            plain::decide(pass, pod, policy, &EvictReason::NoSecondCopy(failure.at(Severity::Warning)))
        }
        QueuedState::SiblingFailed(finding) | QueuedState::Unreadable(finding) => {
            Decision::stuck(MoveState::Queued, finding)
        }
        QueuedState::Free(route) => {
            let patience_ends =
                settled::patience_ends(pass.replicas, settled::start_patience(policy), pass.now);
            let decision = match request.cause {
                Cause::Drain => in_our_drain(pass, request, route),
                _ => in_anothers_drain(pass, request, route).noting([Note::TryingAgain]),
            };
            decision.waking_at(patience_ends)
        }
    }
}

/// The write that starts the pod's replacement, if it has none and one may start now.
pub(super) fn start_replacement<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
) -> Option<Decision> {
    if request.pod.meta.annotations.has(keys::MOVE) {
        return None;
    }
    let decision = match state(pass, request) {
        QueuedState::Free(Route::Handover { cap }) => start_handover(pass, request, cap),
        // A surge evicts as soon as its extra pods serve.
        QueuedState::Free(Route::Scale { extra }) if !request.goes_last => start_surge(pass, request, extra),
        _ => return None,
    };
    (decision.state == MoveState::Starting).then_some(decision)
}

fn in_our_drain<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, route: Route) -> Decision {
    let pod = request.pod;
    let policy = &request.policy;
    match route {
        Route::Handover { cap } => start_handover(pass, request, cap),
        Route::Scale { extra } => start_surge(pass, request, extra),
        Route::Stay(finding) => Decision::stuck(MoveState::Queued, finding),
        Route::Barred(finding) => ask_anyway(pass, pod, policy, finding),
        // The handovers in flight are what unsettles the workload, or takes the room.
        Route::Wait(_) | Route::Evict(EvictReason::Obstacle(_) | EvictReason::Unsettled(_))
            if pass.has_timely_handovers() =>
        {
            behind_handovers(pass, request)
        }
        Route::Wait(finding) => Decision::wait(MoveState::Queued, finding, policy.ready_timeout),
        Route::Evict(EvictReason::Obstacle(finding)) if finding.code == Code::QuotaExceeded => {
            await_quota(pass, request, finding)
        }
        Route::Evict(reason) => plain::decide(pass, pod, policy, &reason),
    }
}

/// In someone else's drain we only add pods. Whatever else a pod needs is for them to do or wait for.
fn in_anothers_drain<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, route: Route) -> Decision {
    let wait = |finding| Decision::wait(MoveState::Queued, finding, Period::FOREVER);
    match route {
        Route::Handover { cap } => start_handover(pass, request, cap),
        Route::Scale { extra } => start_surge(pass, request, extra),
        Route::Wait(finding) | Route::Barred(finding) | Route::Stay(finding) => wait(finding),
        Route::Evict(reason) => {
            let blocker = allowance::blocker(pass.view, request.pod, &request.policy, reason.extra());
            blocker.map_or_else(Decision::nothing, wait)
        }
    }
}

/// Whether it is the gate, or a standing budget, that keeps someone else from evicting the pod.
fn is_held_by_us(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>) -> bool {
    request.cause == Cause::Eviction
        || pass.view.cluster.budgets_of(request.pod).iter().any(|budget| budget.is_standing())
}

/// Marks the move as failed, which opens both.
fn give_way(pass: &WorkloadPass<'_, '_>, pod: &Pod, failure: Finding) -> Decision {
    let failures = RetryAfter::on(&pod.meta).map_or(0, |retry| retry.failures);
    let patch = Patch::default()
        .annotate(keys::RETRY_AFTER, marks::encode(&RetryAfter::following(failures, pass.now)));
    let action = Action::on_pod(ActionKind::Marked, pod, patch).with_message("will be retried later");
    Decision::write(MoveState::GivingUp, vec![action], "giving up", Period::FOREVER)
        .with_findings([failure.clone()])
        .noting([Note::Failed { node: pod.node_name(), failure }])
}

/// A quota may be full only because other pods are on the move, or because its status lags.
fn await_quota<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, quota_full: Finding) -> Decision {
    let pod = request.pod;
    let (timer, patience) = if quota::will_be_freed(pass.view, &pod.meta.namespace) {
        (pass.shared_stall_timer(pod), request.policy.ready_timeout)
    } else {
        (pass.timer(TimerKind::QuotaFull, &pod.meta), QUOTA_LAG)
    };
    let deadline = timer.reaches(patience);
    let decision = if deadline > pass.now {
        Decision::pause(MoveState::Queued, format!("waiting for room in {}", quota_full.object))
    } else {
        plain::decide(pass, pod, &request.policy, &EvictReason::Obstacle(quota_full))
    };
    decision.keeping([timer]).waking_at([deadline])
}

/// A webhook or an operator may move the pod in answer to a refused eviction. We ask only while the budget
/// will refuse, so that asking cannot cost a ready pod.
fn ask_anyway<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy, barred: Finding) -> Decision {
    let cluster = pass.view.cluster;
    // Another pod's replacement could open the budget between our read and our request.
    let mut covered = cluster.budgets_of(pod).into_iter().flat_map(|budget| cluster.pods_covered_by(budget));
    let may_open = covered.any(|other| other.meta.annotations.has(keys::MOVE));
    let risks_an_outage = !pass.consent(pod, policy).permits.brief_outage
        && !roles::has_an_operator(pass.view, pod)
        && harm::outage(pass, pod).is_some();
    if risks_an_outage || may_open || !allowance::would_refuse(pass.view, pod, policy) {
        return Decision::wait(MoveState::Queued, barred, policy.ready_timeout);
    }
    let eviction = Eviction::new(policy, Quorum::NONE, "evicted");
    eviction::request_despite_closed_budget(pass, pod, eviction).with_findings([barred])
}
