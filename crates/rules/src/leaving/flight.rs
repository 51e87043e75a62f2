//! A pod's move as its marks show it, whichever process began it. The gate, `status` and the metrics all ask here.

use decant_model::marks::{Cause, Handover, HookRun, HookStage, Intent, Surge};
use decant_model::objects::Pod;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use serde::Serialize;

use super::replacement::ReplacementStatus;
use crate::budget::allowance;
use crate::view::ClusterView;

/// A process that is running takes a move's next step well within this.
pub const SILENCE: Period = Period::seconds(60);

/// The mark of a move that starts an extra pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Flight {
    Handover(Handover),
    Scale(Surge),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FlightState {
    Starting,
    Settling,
    RunningHooks,
    Withdrawing,
    Evicting,
    CleaningUp,
    /// No process is seeing to it.
    Abandoned,
}

impl Flight {
    pub fn of(cluster: &ClusterState, pod: &Pod) -> Option<Self> {
        if !pod.is_active() {
            return None;
        }
        if let Some(mark) = Handover::on(pod) {
            return Some(Self::Handover(mark));
        }
        let surge = Surge::on(&cluster.workload_of(pod)?.meta)?;
        surge.pods.contains(&pod.meta.uid).then_some(Self::Scale(surge))
    }

    /// As metrics and statuses name it.
    pub fn method(&self) -> &'static str {
        match self {
            Self::Handover(_) => "handover",
            Self::Scale(_) => "scale",
        }
    }

    pub fn cause(&self) -> &Cause {
        match self {
            Self::Handover(mark) => &mark.cause,
            Self::Scale(surge) => &surge.cause,
        }
    }

    pub fn started(&self) -> Timestamp {
        match self {
            Self::Handover(mark) => mark.started,
            Self::Scale(surge) => surge.started,
        }
    }

    pub fn deadline(&self) -> Timestamp {
        match self {
            Self::Handover(mark) => mark.deadline,
            Self::Scale(surge) => surge.deadline,
        }
    }

    /// The pod is back with its ReplicaSet, and only its marks are left.
    pub fn is_handed_back(&self) -> bool {
        matches!(self, Self::Handover(mark) if mark.returned.is_some())
    }

    pub fn state<'a>(&self, view: &ClusterView<'a>, pod: &'a Pod) -> FlightState {
        let is_silent_since = |time| SILENCE.after(time) <= view.now;
        if let Some(state) = of_eviction(view, pod) {
            return state;
        }
        if is_silent_since(self.deadline()) {
            return FlightState::Abandoned;
        }
        if self.is_handed_back() {
            return FlightState::CleaningUp;
        }
        let Self::Handover(mark) = self else { return FlightState::Starting };
        let Ok(settled_at) = settled_at(view, pod, mark) else { return FlightState::Starting };
        // A process would be waiting for a closed budget too.
        let is_overdue = is_silent_since(settled_at.max(mark.policy.settle.after(mark.started)))
            && !allowance::would_refuse(view, pod, &mark.policy);
        if is_overdue { FlightState::Abandoned } else { FlightState::Settling }
    }
}

/// Where the last part of any move stands. `None` until the pod carries an intent.
pub fn of_eviction(view: &ClusterView<'_>, pod: &Pod) -> Option<FlightState> {
    Some(match Intent::on(pod)? {
        intent if intent.expires <= view.now => FlightState::Abandoned,
        _ if pod.is_withdrawn => FlightState::Withdrawing,
        _ if HookRun::on(pod).is_some_and(|run| run.stage != HookStage::Succeeded) => {
            FlightState::RunningHooks
        }
        _ => FlightState::Evicting,
    })
}

/// When the replacement has served for `--settle`, by the pods' own times, or else why it does not serve.
pub fn settled_at<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    mark: &Handover,
) -> Result<Timestamp, ReplacementStatus<'a>> {
    let replicas = view.workload_pods(pod);
    let replacement = ReplacementStatus::of(view, &replicas, pod);
    if !matches!(replacement, ReplacementStatus::Serving) {
        return Err(replacement);
    }
    let replacements = replicas.pods.iter().filter(|other| !mark.preexisting.include(other));
    let newest = replacements.filter_map(|other| other.ready_since.max(replicas.available_at(other))).max();
    Ok(mark.policy.settle.after(newest.unwrap_or_default()))
}
