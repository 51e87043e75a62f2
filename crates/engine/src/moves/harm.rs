//! The harm that any eviction may do, whatever its method, and the fresh reads that rule it out.

use decant_model::Name;
use decant_model::objects::{Claim, Kind, Pod, Stored};
use decant_model::policy::Policy;
use decant_model::state::Scope;
use decant_rules::finding::{Finding, Severity};
use decant_rules::harm::jobs;
use decant_rules::harm::outage::{self, Cause, Outage};

use super::pass::WorkloadPass;
use super::release;
use crate::fresh_check::{FreshCheck, Precondition, Query};

pub(super) fn outage<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Outage> {
    pod.is_ready().then(|| outage::of(pass.view, pod, |other| pass.stays_up(other, pod))).flatten()
}

/// Why the pod must stay for a Service's sake. Its method has seen to its workload's own count.
pub(super) fn last_endpoint<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
) -> Option<Finding> {
    let consent = pass.consent(pod, policy);
    if consent.permits.brief_outage {
        return None;
    }
    let outage = outage(pass, pod).filter(|it| matches!(it.cause, Cause::NoEndpoint(_)))?;
    Some(outage.without_consent(pod, &consent).at(Severity::Waiting))
}

/// A role can pass to the pod at any moment.
pub(super) fn with_endpoints_kept<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    check: FreshCheck,
) -> FreshCheck {
    let is_guarded = pass.replicas.is_replicated
        && release::preparation(pass, pod).is_none()
        && !pass.consent(pod, policy).permits.brief_outage;
    if is_guarded { check.requiring(Precondition::EndpointsKept) } else { check }
}

/// Another of its pods may have failed a moment ago. Two drains cordon before they read, so one sees the other.
pub(super) fn with_job_kept(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    policy: &Policy,
    check: Option<FreshCheck>,
) -> Option<FreshCheck> {
    let Some(job) = jobs::of(pass.view, pod).filter(|_| !pass.consent(pod, policy).permits.lost_work) else {
        return check;
    };
    let mut check = check.unwrap_or_default();
    let pods = pass.replicas.active();
    if pods > 1 && job.backoff_limit.is_some_and(|limit| job.failed.saturating_add(pods) > limit) {
        check = check.reading(Query::all_of((Kind::Node, Scope::All))).reading(Query::pods_of(pass.replicas));
    }
    Some(check.reading(Query::one(job.key())).requiring(Precondition::JobSurvives(*policy)))
}

/// A claim that was deleted a moment ago would take its data with it.
pub(super) fn with_claims_kept(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    check: Option<FreshCheck>,
) -> Option<FreshCheck> {
    let is_kept = |name: &&Name| {
        let claim = pass.view.cluster.get::<Claim>(&pod.meta.namespace, name);
        claim.is_some_and(|claim| claim.meta.deleted.is_none())
    };
    let kept: Vec<Name> = pod.claims.iter().filter(is_kept).cloned().collect();
    // A handed-over pod's replacement holds the claims too.
    if kept.is_empty() || !pod.is_active() || pod.is_handed_over() {
        return check;
    }
    let check = Query::claims_of(pod).fold(check.unwrap_or_default(), FreshCheck::reading);
    Some(check.requiring(Precondition::ClaimsKept(kept)))
}
