//! What becomes of a pod whose method is refused or cannot work. The user is told why it falls back from one of these to the next:
//!
//! 1. A handover or, where the workload has opted in, a scale surge.
//! 2. A plain eviction, as far as the budget and `--downtime` allow.
//! 3. Under `--downtime any`, an eviction that waits for nothing but the budget, as kubectl's does.
//!    That is `last_resort`.

use decant_model::objects::{Key, Pod};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance;
use decant_rules::budget::allowance::Extra;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::route::EvictReason;
use decant_rules::remedy::Remedy;

use super::decision::Decision;
use super::pass::WorkloadPass;
use super::plain;
use super::progress::MoveState;
use crate::action::ActionKind;
use crate::failure::Failure;

/// How long a refusal stands before the method is tried again. Someone may have changed the policy.
const REFUSAL_LIFETIME: Period = Period::seconds(40);

pub(super) struct RefusedMethod {
    pub finding: Finding,
    pub retry_at: Timestamp,
}

/// The final refusal of the first write of the pod's handover or surge.
pub(super) fn refused_method(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<RefusedMethod> {
    let handover = pass.failure_on(pod, ActionKind::HandedOver).map(|failure| (failure, "a handover"));
    let surge = || {
        let workload = pass.replicas.workload.filter(|_| !pass.is_surging)?;
        Some((pass.writes.failure_on(workload.key(), &workload.meta, ActionKind::Marked)?, "a scale surge"))
    };
    let (failure, method) = handover.or_else(surge).filter(|(failure, _)| failure.is_final())?;
    let retry_at = REFUSAL_LIFETIME.after(failure.at);
    let still_stands = retry_at > pass.now || pass.ledger.has_intent(pod);
    still_stands.then(|| RefusedMethod { finding: refusal(pass, method, failure), retry_at })
}

/// The final refusal of a write that raises the count, once the surge is on record.
pub(super) fn refused_raise(pass: &WorkloadPass<'_, '_>) -> Option<Finding> {
    let workload = pass.replicas.workload?;
    let of_count = pass.writes.failure_on(workload.key(), &workload.meta, ActionKind::ScaledUp);
    let of_minimums = pass.view.cluster.autoscalers_of(workload).filter_map(|autoscaler| {
        pass.writes.failure_on(
            Key::new(autoscaler.kind(), &autoscaler.meta),
            &autoscaler.meta,
            ActionKind::Marked,
        )
    });
    let failure = of_minimums.chain(of_count).find(|failure| failure.is_final())?;
    Some(refusal(pass, "a scale surge", failure))
}

fn refusal(pass: &WorkloadPass<'_, '_>, method: &str, failure: &Failure) -> Finding {
    let message = format!("{method} was refused: {}", failure.outcome.error().unwrap_or_default());
    let remedy = failure
        .missing_grant()
        .unwrap_or_else(|| Remedy::advice("allow that write, so that its replacements can start first"));
    Finding::new(Code::WriteFailed, Severity::Blocking, pass.replicas.object.clone(), message, remedy)
}

/// Whether it is the method that has failed, and not the workload's new pods.
pub(super) fn is_about_the_method(failure: &Finding) -> bool {
    matches!(failure.code, Code::WriteFailed | Code::SurgeReverted)
}

/// A plain eviction, unless the pod's budget could only ever be opened by an extra pod.
pub(super) fn evict_plainly<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    failure: Finding,
) -> Decision {
    let budget = allowance::governing(pass.view, pod, policy)
        .filter(|_| allowance::would_refuse(pass.view, pod, policy));
    if budget.is_some_and(|budget| pass.view.budget(budget).tolerance() <= 0) {
        let budget_blocker = allowance::blocker(pass.view, pod, policy, Extra::Impossible(&failure));
        return Decision::stuck(MoveState::Queued, failure).with_findings(budget_blocker);
    }
    plain::decide(pass, pod, policy, &EvictReason::NoSecondCopy(failure.at(Severity::Warning)))
}
