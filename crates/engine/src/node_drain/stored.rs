//! Findings as a NodeDrain's status holds them.

use decant_model::objects::{NodeStatus, StoredFinding, StoredNotBack};
use decant_model::state::ClusterState;
use decant_rules::finding::{Finding, ranked};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::remedy::Reader;

const MOST_FINDINGS: usize = 5;

/// The gravest few, with remedies that suit a NodeDrain.
pub(super) fn findings(all: &[Finding], reader: &Reader, cluster: &ClusterState) -> Vec<StoredFinding> {
    let store = |it: Finding| StoredFinding {
        code: it.code.to_string(),
        severity: it.severity.to_string(),
        remedy: it.remedy.addressed(reader, cluster).to_string(),
        object: it.object,
        message: it.message,
    };
    ranked(all).into_iter().take(MOST_FINDINGS).map(store).collect()
}

pub(super) fn not_back(workload: &NotBack, reader: &Reader, cluster: &ClusterState) -> StoredNotBack {
    StoredNotBack {
        workload: workload.workload.clone(),
        ready: workload.ready,
        wanted: workload.wanted,
        findings: findings(&workload.findings, reader, cluster),
    }
}

/// What keeps the node from being drained, on one line.
pub(super) fn blocker(node: &NodeStatus) -> Option<String> {
    let it = node.blocker()?;
    Some(format!("node {}: {}: {}: {}. Remedy: {}", node.name, it.code, it.object, it.message, it.remedy))
}
