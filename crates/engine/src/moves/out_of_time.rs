//! A pod whose node is about to be gone. It leaves now, whatever it was waiting for.

use decant_model::marks::Cause;
use decant_model::objects::Pod;
use decant_model::policy::{Downtime, OnDeadline, Policy};
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::finding::Finding;
use decant_rules::harm::jobs;
use decant_rules::leaving::deadline;
use decant_rules::leaving::hooks;
use decant_rules::leaving::pod_rules;
use decant_rules::leaving::replacement::ReplacementStatus;
use decant_rules::workload::Quorum;

use super::decision::Decision;
use super::eviction::{self, Eviction};
use super::harm;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::MoveMethod;
use crate::action::ActionKind;
use crate::failure::Failure;

/// When the pod stops waiting. On a node that someone else is draining, the eviction is theirs unless they
/// have asked the gate for it.
pub(super) fn leave_at<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Timestamp> {
    let request =
        pass.orders.request_for(pod).filter(|request| !matches!(request.cause, Cause::Marker(_)))?;
    Some(request.deadline?.leave_at(pass.view, pod, &request.policy))
}

/// `start_replacement` gives the write for that, if one may start.
pub(super) fn evict<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    start_replacement: impl FnOnce(&MoveRequest<'a>) -> Option<Decision>,
) -> Option<Decision> {
    leave_at(pass, pod).filter(|time| *time <= pass.now)?;
    let request = pass.orders.request_for(pod)?;
    let deadline = request.deadline?;
    let is_refused = allowance::would_refuse(pass.view, pod, &request.policy)
        || pass.failure_on(pod, ActionKind::Evicted).is_some_and(Failure::is_denial);
    let is_deleted = is_refused && deadline.action == OnDeadline::Delete;
    // However short the notice, a replacement may be all that can open its budget.
    let is_held_by_budget = is_refused && !is_deleted && deadline.at > pass.now;
    if is_held_by_budget && let Some(start) = start_replacement(request) {
        return Some(start);
    }
    let policy = Policy {
        downtime: Downtime::Any,
        disable_eviction: request.policy.disable_eviction || is_deleted,
        ..request.policy
    };
    let verb = if policy.disable_eviction { "deleted" } else { "evicted" };
    let eviction = Eviction {
        warnings: overrides(pass, request, is_deleted),
        is_replaced_first: is_replaced(pass, pod),
        withdraw_until: deadline.withdraw_until(pass.view, pod, &policy),
        skips_hooks: true,
        // Its budget may yet open, but once the node is gone there is nothing to wait for.
        patience: if deadline.at > pass.now { Period::FOREVER } else { Period::ZERO },
        ..Eviction::new(&policy, Quorum::NONE, format!("{verb} in time for the deadline"))
    };
    let budget_blocker = allowance::blocker(pass.view, pod, &policy, Extra::None);
    let decision = eviction::decide(pass, pod, eviction).with_findings(budget_blocker);
    Some(decision.by(MoveMethod::Evict).waking_at([deadline.at]))
}

/// What would have kept the pod, with more time.
fn overrides<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, is_deleted: bool) -> Vec<Finding> {
    let pod = request.pod;
    let replicas = pass.replicas;
    let consent = pass.consent(pod, &request.policy);
    let is_replica = replicas.is_replicated && pod.is_ready();

    let mut set_aside = Vec::new();
    if is_deleted {
        set_aside.push("its eviction would be refused".to_owned());
    }
    if is_replica && !is_replaced(pass, pod) {
        set_aside.push("no replacement served yet".to_owned());
    }
    if let Some(outage) = harm::outage(pass, pod).filter(|_| !consent.permits.lasting_outage) {
        set_aside.push(format!("{} under a downtime of {}", outage.why_it_needs(pod), consent.downtime));
    }
    if pod_rules::wait(pass.view, pod, &request.filters, &request.policy).is_some() {
        set_aside.push("it was to be left to finish".to_owned());
    }
    if hooks::are_outstanding(pass.view, pod) {
        set_aside.push("its hooks had not succeeded".to_owned());
    }

    let mut findings = Vec::from_iter(jobs::interruption(pass.view, pod, &request.policy));
    if !set_aside.is_empty() {
        let verb = if is_deleted { "deleted" } else { "evicted" };
        findings.push(deadline::overridden(
            pod,
            &format!("it was {verb} for the deadline, though {}", set_aside.join(", and ")),
        ));
    }
    findings
}

fn is_replaced<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> bool {
    pod.is_handed_over()
        && matches!(ReplacementStatus::of(pass.view, pass.replicas, pod), ReplacementStatus::Serving)
}
