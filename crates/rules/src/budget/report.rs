//! What `decant budgets` says about one budget.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Budget, BudgetStatus, ObjectRef, Pod};
use serde::Serialize;

use crate::budget::allowance;
use crate::budget::{BudgetView, SyncFailure, faults};
use crate::finding::{Finding, Severity, ranked};
use crate::leaving::method::{self, Method};
use crate::remedy::Remedy;
use crate::view::ClusterView;

#[derive(Debug, Serialize)]
pub struct BudgetReport {
    pub namespace: Name,
    pub name: Name,
    pub limit: String,
    /// `None` where the pods or their owners could not be read.
    pub computed: Option<BudgetStatus>,
    pub stored: BudgetStatus,
    pub workloads: BTreeSet<ObjectRef>,
    pub findings: Vec<Finding>,
}

pub fn report<'a>(view: &ClusterView<'a>, budget: &'a Budget) -> BudgetReport {
    let counted = view.budget(budget);
    let computed = match &counted.computed {
        Ok(computed) => Some(computed.status.clone()),
        Err(SyncFailure::Unread(_)) => None,
        // A failed sync zeroes the allowance and leaves the other counters as they were.
        Err(SyncFailure::NoScale { .. }) => Some(BudgetStatus {
            disruptions_allowed: 0,
            reason: BudgetStatus::SYNC_FAILED.into(),
            ..budget.stored.clone()
        }),
    };
    let mut findings: Vec<_> =
        counted.pods.iter().filter_map(|pod| faults::overlap(&view.cluster.budgets_of(pod))).collect();
    findings.extend(gravest_fault(view, &counted));
    findings.extend(faults::operator_managed(budget));
    BudgetReport {
        namespace: budget.meta.namespace.clone(),
        name: budget.meta.name.clone(),
        limit: budget.limit.to_string(),
        computed,
        stored: budget.stored.clone(),
        workloads: counted.pods.iter().map(|pod| view.workload_pods(pod).object.clone()).collect(),
        findings: ranked(&findings),
    }
}

fn gravest_fault<'a>(view: &ClusterView<'a>, counted: &BudgetView<'a>) -> Option<Finding> {
    // A manifest has no status, and without its pods none can be worked out.
    let has_status = counted.computed.is_ok() || counted.budget.stored != BudgetStatus::default();
    let is_closed = has_status && counted.status().disruptions_allowed == 0;
    faults::matches_nothing(counted)
        .or_else(|| faults::sync_failed(counted))
        .or_else(|| zero(view, counted))
        .or_else(|| faults::unreachable(counted, true))
        .or_else(|| needs_an_extra_pod(view, counted))
        .or_else(|| is_closed.then(|| faults::exhausted(counted)))
}

fn zero<'a>(view: &ClusterView<'a>, counted: &BudgetView<'a>) -> Option<Finding> {
    let zero = faults::zero(counted.budget)?;
    if counted.budget.is_standing() {
        return Some(faults::standing(zero));
    }
    Some(match counted.pods.first().filter(|_| moves_with_extra_pods(view, counted)) {
        Some(pod) if is_handed_over(view, pod, true) => opened_by_decant(zero),
        Some(pod) if is_handed_over(view, pod, false) => allowance::offer_consent(view, pod, zero),
        _ => zero,
    })
}

/// Decant opens such a budget if it may start an extra pod, and no other drain can.
fn needs_an_extra_pod<'a>(view: &ClusterView<'a>, counted: &BudgetView<'a>) -> Option<Finding> {
    let finding = faults::unreachable(counted, false)?.at(Severity::Warning);
    Some(if moves_with_extra_pods(view, counted) { opened_by_decant(finding) } else { finding })
}

fn moves_with_extra_pods<'a>(view: &ClusterView<'a>, counted: &BudgetView<'a>) -> bool {
    counted.pods.iter().all(|pod| method::choose(view, &view.workload_pods(pod), pod).is_ok())
}

fn is_handed_over<'a>(view: &ClusterView<'a>, pod: &'a Pod, has_consent: bool) -> bool {
    let method = method::choose(view, &view.workload_pods(pod), pod);
    matches!(method, Ok(Method::Handover { consents, .. }) if consents == has_consent)
}

/// Loosening it would let other drains take down a pod that Decant moves with no gap.
fn opened_by_decant(finding: Finding) -> Finding {
    let advice = "keep it: Decant opens it with an extra pod, and its operator does so for other drains";
    Finding { remedy: Remedy::advice(advice), ..finding }
}
