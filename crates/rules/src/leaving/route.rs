//! How a pod would best leave its node, and what stands in the way. `plan`, `drain` and the operator all ask here.

use decant_model::objects::Pod;
use decant_model::policy::Policy;

use crate::budget::allowance::{self, Extra};
use crate::comeback::parking;
use crate::finding::advice;
use crate::finding::{Code, Finding};
use crate::harm::consent::Consent;
use crate::leaving::method::{self, Method};
use crate::leaving::scale;
use crate::room::lack;
use crate::view::ClusterView;
use crate::workload::{colocated, settled};

#[derive(Debug, PartialEq)]
pub enum Route {
    /// Start the replacement first, with at most this many of the workload's handovers in flight.
    Handover {
        cap: i32,
    },
    /// Raise its workload's count by this many.
    Scale {
        extra: i32,
    },
    /// A handover should become possible by itself.
    Wait(Finding),
    /// Its budget rules out a handover. Ask for the eviction anyway: a webhook or an operator may be listening.
    Barred(Finding),
    Evict(EvictReason),
    /// It would only come straight back.
    Stay(Finding),
}

/// Why a pod is evicted with no replacement running.
#[derive(Debug, PartialEq)]
pub enum EvictReason {
    /// It is not ready, or not a replica of anything.
    NothingToKeep,
    NoSecondCopy(Finding),
    /// The old pod itself keeps a replacement from starting.
    Obstacle(Finding),
    Unsettled(Finding),
}

impl EvictReason {
    pub fn finding(&self) -> Option<&Finding> {
        match self {
            Self::NothingToKeep => None,
            Self::NoSecondCopy(finding) | Self::Obstacle(finding) | Self::Unsettled(finding) => Some(finding),
        }
    }

    /// What this means for the pod's budget.
    pub fn extra(&self) -> Extra<'_> {
        match self {
            Self::NothingToKeep => Extra::None,
            Self::NoSecondCopy(finding) | Self::Obstacle(finding) => Extra::Impossible(finding),
            Self::Unsettled(_) => Extra::Later,
        }
    }
}

/// The rules in order of precedence. The first that has something to say decides.
pub fn choose<'a>(view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy) -> Route {
    let replicas = view.workload_pods(pod);
    if !Consent::standing(view.cluster, pod, policy).permits.lasting_outage
        && let Some(finding) = advice::bound_by_template(view, pod)
    {
        return Route::Stay(finding);
    }
    if !pod.is_ready() || !replicas.is_replicated {
        return Route::Evict(EvictReason::NothingToKeep);
    }
    let method = match method::choose(view, &replicas, pod) {
        Ok(method) => method,
        Err(finding) => return Route::Evict(EvictReason::NoSecondCopy(finding)),
    };
    if let Some(finding) = parking::by_template(view, pod) {
        return Route::Evict(EvictReason::NoSecondCopy(finding));
    }
    let budget_blocker = match method {
        Method::Handover { consents, .. } => {
            let opens_zero = consents || policy.allow_zero_budgets;
            allowance::fault(view, pod, policy, Extra::Coming { opens_zero })
        }
        // A surge is as large as it needs to be, so a budget that one extra pod would not open is no bar to it.
        Method::Scale { .. } => allowance::fault(view, pod, policy, Extra::Coming { opens_zero: true })
            .filter(|finding| finding.code != Code::BudgetUnreachable),
    };
    let exhausted_budget = match budget_blocker {
        Some(finding) if finding.code != Code::BudgetExhausted => {
            return Route::Barred(allowance::left_to_operator(view, pod, policy, finding));
        }
        exhausted_or_open => exhausted_or_open,
    };
    // Its workload cannot settle before it has gone, once the first of its companions has.
    if colocated::ties_its_siblings(view.cluster, pod)
        && let Some(finding) = lack::own_neighbour_rules(view, pod)
    {
        return Route::Evict(EvictReason::Obstacle(finding));
    }
    if let Some(finding) = settled::rollout_blocker(&replicas, pod) {
        if settled::is_converging(&replicas, policy, view.now) {
            return Route::Wait(finding);
        }
        return Route::Evict(EvictReason::Unsettled(finding));
    }
    if let Some(finding) = lack::own_obstacle(view, pod) {
        return Route::Evict(EvictReason::Obstacle(finding));
    }
    match method {
        Method::Scale { workload, cap } => match scale::surge(view, workload, pod, policy, cap) {
            Ok(extra) => Route::Scale { extra },
            Err(finding) => Route::Evict(EvictReason::NoSecondCopy(finding)),
        },
        Method::Handover { cap, .. } => exhausted_budget.map_or(Route::Handover { cap }, Route::Wait),
    }
}
