//! Budgets: computed beside stored status, then what is wrong.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::BudgetStatus;
use decant_model::text::{join, path};
use decant_rules::budget::report::BudgetReport;

use super::{findings, found_none, table, unchecked};

pub fn text(
    budgets: &[BudgetReport],
    unread: &BTreeSet<String>,
    namespace: Option<&Name>,
    wide: bool,
) -> String {
    if budgets.is_empty() {
        return found_none("budgets", namespace, unread);
    }
    let row = |budget: &BudgetReport| {
        let workloads = budget.workloads.iter().map(|it| format!("{}/{}", it.short_kind(), it.name));
        vec![
            path(&budget.namespace, &budget.name),
            budget.limit.clone(),
            budget.computed.as_ref().map_or_else(|| "unknown".to_owned(), status),
            status(&budget.stored),
            join(workloads, ","),
        ]
    };
    table(&["BUDGET", "LIMIT", "COMPUTED", "STORED", "COVERS"], budgets.iter().map(row), wide)
        + "\nCOMPUTED and STORED are disruptions allowed (healthy/needed).\n"
        + &findings(budgets.iter().flat_map(|it| &it.findings))
        + &unchecked(unread)
}

fn status(status: &BudgetStatus) -> String {
    match status.reason.as_str() {
        BudgetStatus::SYNC_FAILED => "0 (failed)".to_owned(),
        _ => {
            format!("{} ({}/{})", status.disruptions_allowed, status.current_healthy, status.desired_healthy)
        }
    }
}
