//! What the Eviction API would answer, from the status that it reads: the stored one.

use decant_model::objects::{Namespace, Phase, Pod};
use decant_model::state::ClusterState;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// 201, and no budget is spent.
    Free,
    /// 201, and the budget allows one less.
    Spends,
    /// 403.
    NamespaceTerminating,
    /// 429: the status is older than the spec.
    Unobserved,
    /// 429.
    Exhausted,
    /// 500: several budgets select the pod.
    Overlap,
}

impl Answer {
    pub fn is_granted(self) -> bool {
        matches!(self, Self::Free | Self::Spends)
    }
}

/// Admission webhooks can still refuse what this grants.
pub fn predict(cluster: &ClusterState, pod: &Pod) -> Answer {
    if cluster.get::<Namespace>("", &pod.meta.namespace).is_some_and(|it| it.meta.deleted.is_some()) {
        return Answer::NamespaceTerminating;
    }
    if pod.phase != Phase::Running || pod.is_terminating() {
        return Answer::Free;
    }
    let budget = match cluster.budgets_of(pod)[..] {
        [] => return Answer::Free,
        [budget] => budget,
        _ => return Answer::Overlap,
    };
    let stored = &budget.stored;
    let is_met = stored.current_healthy >= stored.desired_healthy && stored.desired_healthy > 0;
    if !pod.has_ready_condition() && (budget.always_allows_unhealthy || is_met) {
        Answer::Free
    } else if !budget.is_observed() {
        Answer::Unobserved
    } else if stored.disruptions_allowed <= 0 {
        Answer::Exhausted
    } else {
        Answer::Spends
    }
}
