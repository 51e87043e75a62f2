//! Why a pod that is asked for does not start its move yet. `rules` has the order in which these are asked.

use decant_model::marks::Cause;
use decant_model::time::{Period, to_the_second};
use decant_rules::finding::{Code, Finding, Severity, advice};
use decant_rules::leaving::route::EvictReason;

use super::decision::Decision;
use super::fallback::{self, RefusedMethod};
use super::notes::Note;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::plain;
use super::progress::MoveState;
use super::waits::{behind_handovers, behind_surge};
use crate::action::Action;

/// It replaces a pod that we took from the same node, so moving it would never end.
pub(super) fn came_back<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> Option<Decision> {
    if !pass.notes.has_come_back(request.pod) || !pass.would_land_again(request.pod) {
        return None;
    }
    if accepts_any_outage(pass, request) {
        return Some(Decision::nothing());
    }
    let finding = advice::tolerates_cordon(&pass.replicas.object).at(Severity::Blocking);
    Some(Decision::stuck(MoveState::Queued, finding))
}

/// A handover sees to its own replacement, if that has landed on a leaving node.
pub(super) fn is_a_replacement<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
) -> Option<Decision> {
    let is_seen_to = pass.replicas.is_replacement(request.pod) && pass.has_timely_handovers();
    is_seen_to.then(|| behind_handovers(pass, request))
}

/// Its workload's count may or may not be raised.
pub(super) fn surge_is_unreadable<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
) -> Option<Decision> {
    let workload = pass.replicas.workload?;
    let finding = advice::unreadable_mark(&workload.reference(), &workload.meta)?;
    let is_kept = request.pod.is_ready() && !accepts_any_outage(pass, request);
    is_kept.then(|| Decision::stuck(MoveState::Queued, finding))
}

/// A move of its workload has failed in this drain, and its own would fail the same way.
pub(super) fn sibling_failed<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> Option<Decision> {
    let MoveRequest { pod, policy, cause, .. } = request;
    let failure = pass.notes.failure().filter(|_| pod.is_ready() && *cause == Cause::Drain)?.clone();
    Some(match fallback::is_about_the_method(&failure) {
        // A plain eviction must not count on the extra pods of a surge that is being undone.
        true if pass.is_surging => behind_surge(pass, request),
        true => fallback::evict_plainly(pass, pod, policy, failure),
        false if accepts_any_outage(pass, request) => {
            plain::decide(pass, pod, policy, &EvictReason::NoSecondCopy(failure.at(Severity::Warning)))
        }
        false => Decision::stuck(MoveState::Queued, failure),
    })
}

/// A move of its workload has failed in someone else's drain.
pub(super) fn retry_is_pending<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
) -> Option<Decision> {
    let time = pass.replicas.retry_at().filter(|_| request.cause != Cause::Drain)?;
    let failure = pass.notes.failure();
    let cause = failure.map(|it| format!(" ({}: {})", it.code, it.message)).unwrap_or_default();
    let message = format!("a move failed{cause}, and the next try is at {}", to_the_second(time));
    let finding =
        Finding::about(Code::RetryPending, Severity::Blocking, pass.replicas.object.clone(), message);
    let wait = Decision::wait(MoveState::Queued, finding, Period::FOREVER);
    Some(wait.with_findings(failure.cloned()).waking_at([time]))
}

pub(super) fn surge_is_under_way<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
) -> Option<Decision> {
    (pass.is_surging && request.pod.is_ready()).then(|| behind_surge(pass, request))
}

/// Its handover or surge may not be written.
pub(super) fn method_was_refused<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
) -> Option<Decision> {
    let MoveRequest { pod, policy, cause, .. } = request;
    let RefusedMethod { finding, retry_at } =
        fallback::refused_method(pass, pod).filter(|_| pod.is_ready())?;
    if *cause == Cause::Drain {
        return Some(fallback::evict_plainly(pass, pod, policy, finding).waking_at([retry_at]));
    }
    // The mark of a failed move opens the gate and a standing budget, which would keep the other drain out.
    let has_a_standing_budget = pass.view.cluster.budgets_of(pod).iter().any(|budget| budget.is_standing());
    if *cause != Cause::Eviction && !has_a_standing_budget {
        return None;
    }
    let mark = vec![Action::retry_later(pod, pass.now)];
    let decision = Decision::write(MoveState::GivingUp, mark, "giving up", Period::FOREVER);
    Some(
        decision
            .with_findings([finding.clone()])
            .noting([Note::Failed { node: pod.node_name(), failure: finding }]),
    )
}

fn accepts_any_outage(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>) -> bool {
    pass.consent(request.pod, &request.policy).permits.last_resort
}
