//! What a simulation concludes, and what it had to do without.

use std::collections::BTreeSet;

use decant_model::objects::Kind;
use decant_model::state::Source;
use decant_rules::finding::{Finding, Severity};
use decant_rules::view::ClusterView;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ready,
    Waiting,
    /// Nothing blocks, but pods, owners, budgets or volumes could not be read.
    Unknown,
    Blocked,
}

impl Verdict {
    pub(crate) fn of<'f>(findings: impl Iterator<Item = &'f Finding>) -> Self {
        match findings.map(|finding| finding.severity).max() {
            Some(Severity::Blocking) => Self::Blocked,
            Some(Severity::Waiting) => Self::Waiting,
            _ => Self::Ready,
        }
    }
}

pub(crate) struct Unread(BTreeSet<Source>);

impl Unread {
    pub fn in_view(view: &ClusterView<'_>) -> Self {
        // Few dumps hold these kinds, and most clusters need none of them, so only a denial is worth a word.
        let is_rare = |kind: &Kind| {
            Kind::WEBHOOKS.contains(kind)
                || matches!(
                    kind,
                    Kind::PriorityClass
                        | Kind::RuntimeClass
                        | Kind::ServiceAccount
                        | Kind::DeviceClass
                        | Kind::DaemonSet
                        | Kind::LimitRange
                )
        };
        let mut lacking = view.lacking();
        lacking
            .retain(|(kind, scope)| !is_rare(kind) || view.cluster.coverage.failure(*kind, scope).is_some());
        Self(lacking)
    }

    /// Whether nothing can be called ready without it.
    pub fn is_blinding(&self) -> bool {
        self.0.iter().any(|(kind, _)| {
            matches!(kind, Kind::Pod | Kind::Budget | Kind::Claim | Kind::Volume) || kind.is_workload()
        })
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.0.iter().map(|(kind, _)| kind.to_string()).collect()
    }
}
