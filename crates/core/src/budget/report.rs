//! What `decant budgets` says about one budget.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{SyncFailure, faults};
use crate::Name;
use crate::finding::{Finding, Severity, ranked};
use crate::model::{Budget, BudgetStatus, ObjectRef};
use crate::survey::Survey;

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

pub fn report<'a>(survey: &Survey<'a>, budget: &'a Budget) -> BudgetReport {
    let view = survey.budget(budget);
    let computed = match &view.computed {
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
        view.pods.iter().filter_map(|pod| faults::overlap(&survey.cluster.budgets_of(pod))).collect();
    let closed = || (view.status().disruptions_allowed == 0).then(|| faults::exhausted(&view));
    findings.extend(
        faults::matches_nothing(&view)
            .or_else(|| faults::sync_failed(&view))
            .or_else(|| {
                faults::zero(budget).map(|it| if budget.is_standing() { faults::standing(it) } else { it })
            })
            .or_else(|| faults::unreachable(&view, true))
            // A handover opens this one, but no other drain can.
            .or_else(|| faults::unreachable(&view, false).map(|finding| finding.at(Severity::Warning)))
            .or_else(closed),
    );
    findings.extend(faults::operator_managed(budget));
    BudgetReport {
        namespace: budget.meta.namespace.clone(),
        name: budget.meta.name.clone(),
        limit: budget.limit.to_string(),
        computed,
        stored: budget.stored.clone(),
        workloads: view.pods.iter().map(|pod| survey.family(pod).object.clone()).collect(),
        findings: ranked(&findings),
    }
}
