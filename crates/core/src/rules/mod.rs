//! How a pod would best leave its node, and what stands in the way. `plan`, `drain` and the operator all ask here.

pub mod advice;
pub mod budgets;
pub mod downtime;
pub mod filters;
pub mod method;
pub mod room;
pub mod scale;
pub mod settled;

use self::budgets::Extra;
use self::method::Method;
use crate::finding::{Code, Finding};
use crate::model::Pod;
use crate::policy::{Downtime, Policy};
use crate::survey::Survey;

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
    Evict(Plain),
    /// It would only come straight back.
    Stay(Finding),
}

/// Why a pod is evicted with no replacement running.
#[derive(Debug, PartialEq)]
pub enum Plain {
    /// It is not ready, or not a replica of anything.
    NothingToKeep,
    NoSecondCopy(Finding),
    /// The old pod itself keeps a replacement from starting.
    Obstacle(Finding),
    Unsettled(Finding),
}

impl Plain {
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

/// The rules in order of precedence.
pub fn route<'a>(survey: &Survey<'a>, pod: &'a Pod, policy: &Policy) -> Route {
    let family = survey.family(pod);
    if let Some(finding) = advice::bound_by_template(survey, pod).filter(|_| policy.downtime != Downtime::Any)
    {
        return Route::Stay(finding);
    }
    if !pod.is_ready() || !family.is_replicated {
        return Route::Evict(Plain::NothingToKeep);
    }
    let method = method::choose(survey, &family, pod);
    let (opens_zero, cap) = match method {
        Method::Handover { consents, cap } => (consents || policy.allow_zero_budgets, cap),
        Method::Scale { cap } => (true, cap),
        Method::Evict(finding) => return Route::Evict(Plain::NoSecondCopy(finding)),
    };
    // A surge is as large as it needs to be, so a budget that one extra pod would not open is no bar to it.
    let is_scaled = matches!(method, Method::Scale { .. });
    let hindrance = budgets::hindrance(survey, pod, policy, Extra::Coming { opens_zero })
        .filter(|finding| !(is_scaled && finding.code == Code::BudgetUnreachable));
    if let Some(finding) = hindrance.clone().filter(|finding| finding.code != Code::BudgetExhausted) {
        return Route::Barred(finding);
    }
    if let Some(finding) = settled::unrest(survey, &family, pod) {
        let is_converging = settled::is_converging(survey, &family, policy);
        return if is_converging { Route::Wait(finding) } else { Route::Evict(Plain::Unsettled(finding)) };
    }
    if let Some(finding) = room::own_obstacle(survey, pod) {
        return Route::Evict(Plain::Obstacle(finding));
    }
    match family.workload.filter(|_| is_scaled) {
        Some(workload) => match scale::surge(survey, workload, pod, policy, cap) {
            Ok(extra) => Route::Scale { extra },
            Err(finding) => Route::Evict(Plain::NoSecondCopy(finding)),
        },
        None => hindrance.map_or(Route::Handover { cap }, Route::Wait),
    }
}
