//! What a drain would do, worked out from reads alone by the rules that the drain itself follows.

mod rehearsal;

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef};
use decant_model::policy::{Filters, Policy};
use decant_model::state::Scope;
use decant_rules::finding::{Finding, Severity};
use decant_rules::view::ClusterView;
use serde::Serialize;

use self::rehearsal::Rehearsal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ready,
    Waiting,
    /// Nothing blocks, but pods, owners or budgets could not be read.
    Unknown,
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    Handover,
    Scale,
    Evict,
    Skip,
    Blocked,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub verdict: Verdict,
    /// The resources that the plan needed and could not read.
    pub unchecked: BTreeSet<String>,
    pub nodes: Vec<NodePlan>,
}

#[derive(Debug, Serialize)]
pub struct NodePlan {
    pub name: Name,
    pub verdict: Verdict,
    /// What keeps node autoscalers from ever picking this node: budgets at 0, and pods that opt out.
    #[serde(rename = "pinnedBy")]
    pub pinned_by: BTreeSet<ObjectRef>,
    /// About the node itself.
    pub findings: Vec<Finding>,
    pub pods: Vec<PodPlan>,
}

#[derive(Debug, Serialize)]
pub struct PodPlan {
    pub namespace: Name,
    pub name: Name,
    pub workload: ObjectRef,
    pub action: Intent,
    pub findings: Vec<Finding>,
}

/// The nodes of a group leave together. Each group is planned as if no other left.
pub fn plan(view: &ClusterView<'_>, groups: &[Vec<Name>], policy: &Policy, filters: &Filters) -> Plan {
    view.need(Kind::Pod, Scope::All);
    view.need(Kind::Node, Scope::All);
    let mut nodes: Vec<_> =
        groups.iter().flat_map(|group| Rehearsal::new(view, group, policy, filters).run()).collect();
    let lacking = view.lacking();
    let is_blind =
        lacking.iter().any(|(kind, _)| matches!(kind, Kind::Pod | Kind::Budget) || kind.is_workload());
    if is_blind {
        nodes.iter_mut().for_each(|node| node.verdict = node.verdict.max(Verdict::Unknown));
    }
    let verdict = nodes.iter().map(|node| node.verdict).max().unwrap_or(Verdict::Ready);
    Plan { verdict, unchecked: lacking.iter().map(|(kind, _)| kind.to_string()).collect(), nodes }
}

impl Verdict {
    fn of(pods: &[PodPlan]) -> Self {
        match pods.iter().flat_map(|pod| &pod.findings).map(|finding| finding.severity).max() {
            Some(Severity::Blocking) => Self::Blocked,
            Some(Severity::Waiting) => Self::Waiting,
            _ => Self::Ready,
        }
    }
}

#[cfg(test)]
mod tests;
