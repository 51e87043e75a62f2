//! What `decant budgets` says about one budget.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Budget, BudgetStatus, ObjectRef};
use serde::Serialize;

use crate::budget::{SyncFailure, faults};
use crate::finding::{Finding, Severity, ranked};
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
    let closed = || (counted.status().disruptions_allowed == 0).then(|| faults::exhausted(&counted));
    findings.extend(
        faults::matches_nothing(&counted)
            .or_else(|| faults::sync_failed(&counted))
            .or_else(|| {
                faults::zero(budget).map(|it| if budget.is_standing() { faults::standing(it) } else { it })
            })
            .or_else(|| faults::unreachable(&counted, true))
            // A handover opens this one, but no other drain can.
            .or_else(|| faults::unreachable(&counted, false).map(|finding| finding.at(Severity::Warning)))
            .or_else(closed),
    );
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
