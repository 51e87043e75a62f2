//! Takes a pod out of its Services, and gives proxies time to notice, before it is evicted.
//!
//! The pod's Ready condition is set to false. Its kubelet sets that back every 10 s, so nothing needs undoing
//! if Decant dies. If it does so during the wait, the wait starts again, and then has a clear run.

use decant_model::keys;
use decant_model::marks::{Cause, Handover, Intent, Surge};
use decant_model::objects::{ObjectRef, Pod};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::budget::allowance;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::withdrawal::{self, Withdrawal};
use decant_rules::remedy::Remedy;
use serde_json::json;

use super::notes::Note;
use super::pass::WorkloadPass;
use super::timers::{Timer, TimerKind};
use crate::action::{Action, ActionKind};
use crate::failure::Failure;
use crate::outcome::{Outcome, Refusal};

/// How often a pod is withdrawn before it is evicted as it is.
const MOST_TRIES: u32 = 3;
/// How many more it gets for those that we called off ourselves.
const MOST_CALLED_OFF: u32 = 3;
/// How long EndpointSlices may go on listing a withdrawn pod.
const SLICE_PATIENCE: Period = Period::seconds(10);
/// Enough for a refused eviction to be repeated: by kubectl in 5 s, by cluster-autoscaler and Karpenter within 10 s.
const YIELD_TIME: Period = Period::seconds(11);

pub(super) enum WithdrawalState {
    /// It is evicted as it is. The finding says what that risks.
    Skipped(Option<Finding>),
    /// Another tool's drain may use the budget's allowance first.
    Yielding {
        until: Timestamp,
    },
    /// It is in its Services: it has not been withdrawn yet, or its kubelet has put it back.
    Due,
    Waiting {
        reason: String,
        until: Timestamp,
    },
    /// Proxies have had their time.
    Complete,
    /// Its eviction was refused after all, so it goes back into its Services.
    InVain,
}

/// The timers of a withdrawal. Each runs only while what it times is so.
pub(super) struct Clocks {
    withdrawn: Option<Timer>,
    unlisted: Option<Timer>,
}

impl Clocks {
    pub fn of(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Self {
        let is_unlisted = pod.is_withdrawn && withdrawal::still_listed_by(pass.view, pod).is_none();
        Self {
            withdrawn: pod.is_withdrawn.then(|| pass.timer(TimerKind::Withdrawn, &pod.meta)),
            unlisted: is_unlisted.then(|| pass.timer(TimerKind::Unlisted, &pod.meta)),
        }
    }

    pub fn running(&self) -> impl Iterator<Item = Timer> + use<> {
        self.withdrawn.into_iter().chain(self.unlisted)
    }
}

pub(super) fn choose<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy) -> Withdrawal<'a> {
    withdrawal::choose(pass.view, pod, policy, |other| pass.ledger.is_ahead(other, pod))
}

pub(super) fn state<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    intent: &Intent,
    clocks: &Clocks,
    time_runs_out: Timestamp,
) -> WithdrawalState {
    let workload = &pass.replicas.object;
    let wait = match choose(pass, pod, policy) {
        Withdrawal::For(wait) => wait,
        Withdrawal::Needless => return WithdrawalState::Skipped(None),
        Withdrawal::RuledOut(service, obstacle) => {
            return WithdrawalState::Skipped(withdrawal::no_pre_stop(workload, pod, service, obstacle));
        }
    };
    let is_complete = clocks.unlisted.is_some_and(|timer| timer.reaches(wait) <= pass.now);
    if time_runs_out <= pass.now && !is_complete {
        return WithdrawalState::Skipped(Some(not_withdrawn(
            workload,
            "the deadline left proxies too little time",
        )));
    }
    let Some(withdrawn) = clocks.withdrawn else {
        return match (reason_to_go_without(pass, pod), yield_until(pass, pod, policy, intent)) {
            (Some(warning), _) => WithdrawalState::Skipped(Some(warning)),
            (None, Some(until)) => WithdrawalState::Yielding { until },
            (None, None) => WithdrawalState::Due,
        };
    };
    let is_in_vain = pass.notes.was_withdrawn_in_vain(pod) || note_refusal(pass, pod).is_some();
    if is_in_vain && withdrawal::may_rejoin(pass.view, pod) {
        return WithdrawalState::InVain;
    }
    match clocks.unlisted.map(|timer| timer.reaches(wait)) {
        Some(until) if until > pass.now => WithdrawalState::Waiting {
            reason: format!("out of its Services; proxies get {wait} to notice"),
            until,
        },
        Some(_) => WithdrawalState::Complete,
        None if withdrawn.reaches(SLICE_PATIENCE) > pass.now => WithdrawalState::Waiting {
            reason: "waiting for its EndpointSlices to drop it".to_owned(),
            until: withdrawn.reaches(SLICE_PATIENCE),
        },
        None => {
            let cause = format!("its EndpointSlices still listed it after {SLICE_PATIENCE}");
            WithdrawalState::Skipped(Some(not_withdrawn(workload, &cause)))
        }
    }
}

/// Until when the budget's allowance is left to another tool's drain, if it cannot spare every leaving pod.
///
/// A budget learns of a withdrawal only at its next count, and until then would let a sibling go on the same
/// allowance. A drain that is retrying takes the allowance before this time.
fn yield_until<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    intent: &Intent,
) -> Option<Timestamp> {
    let until = YIELD_TIME.after(intent.since);
    if until <= pass.now || pass.ledger.is_under_deadline(pod) || !is_in_anothers_drain(pass, pod) {
        return None;
    }
    let budget = allowance::governing(pass.view, pod, policy)?;
    let may_go = |other: &Pod| pass.ledger.has_intent(other) || pass.ledger.is_evictable_by_others(other);
    (!pass.view.budget(budget).is_met_without(may_go)).then_some(until)
}

/// Whether the move began for another tool's drain. A cordon that is not ours does not tell, since people
/// often cordon a whole pool before they drain it with Decant.
fn is_in_anothers_drain(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> bool {
    let of_handover = Handover::on(pod).map(|mark| mark.cause);
    let of_surge = || Some(Surge::on(&pass.replicas.workload?.meta)?.cause);
    of_handover.or_else(of_surge).is_some_and(|cause| cause != Cause::Drain)
}

/// What to remember if the pod's eviction has been refused since it was withdrawn.
pub(super) fn note_refusal(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Note> {
    let failure = pass.failure_on(pod, ActionKind::Evicted).filter(|_| pod.is_withdrawn)?;
    let is_refusal = failure.is_denial() || failure.outcome == Outcome::Refused(Refusal::OverBudget);
    let is_since = failure.at > pass.timer(TimerKind::Withdrawn, &pod.meta).since();
    (is_refusal && is_since).then(|| Note::WithdrawnInVain { pod: pod.meta.uid.clone() })
}

/// Why a pod that is in its Services is not withdrawn, or not again.
fn reason_to_go_without(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Finding> {
    let workload = &pass.replicas.object;
    let withdrawals = pass.notes.withdrawals_of(pod);
    let called_off = pass.notes.rejoins_of(pod).min(MOST_CALLED_OFF);
    let is_final = |failure: &&Failure| failure.is_denial() || failure.is_persistent();
    if let Some(failure) = pass.failure_on(pod, ActionKind::Withdrawn).filter(is_final) {
        Some(refused(pod, failure))
    } else if pass.notes.was_withdrawn_in_vain(pod) {
        Some(not_withdrawn(
            workload,
            "its first eviction was refused, and withdrawing it again would make it flap",
        ))
    } else if withdrawals >= MOST_TRIES + called_off {
        Some(not_withdrawn(
            workload,
            &format!("it became ready again after each of {withdrawals} withdrawals"),
        ))
    } else {
        None
    }
}

/// A withdrawal takes seconds, and only an intent keeps other drains from counting on the pod meanwhile.
pub(super) fn risk_without_intent<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
) -> Option<Finding> {
    let workload = &pass.replicas.object;
    match choose(pass, pod, policy) {
        Withdrawal::For(_) => Some(not_withdrawn(workload, "it could not be annotated first")),
        Withdrawal::Needless => None,
        Withdrawal::RuledOut(service, obstacle) => withdrawal::no_pre_stop(workload, pod, service, obstacle),
    }
}

fn not_withdrawn(workload: &ObjectRef, cause: &str) -> Finding {
    let message = format!("a pod was evicted while still in its Services: {cause}");
    let remedy = withdrawal::add_pre_stop(workload);
    Finding::new(Code::NotWithdrawn, Severity::Warning, workload.clone(), message, remedy)
}

/// It names no pod, so that it is told once however many there are.
fn refused(pod: &Pod, failure: &Failure) -> Finding {
    let error = failure.outcome.error().unwrap_or("it changed each time before Decant's write");
    let error = error.trim_start_matches(&format!("pods {:?} is forbidden: ", pod.meta.name));
    let message = format!("its pods are evicted while still in their Services: {error}");
    let remedy = Remedy::advice("allow patch on pods/status, or turn withdrawal off");
    Finding::new(Code::NotWithdrawn, Severity::Warning, ObjectRef::node(&pod.node_name()), message, remedy)
}

/// `lastProbeTime`, which kubelets leave empty, keeps the time since which the pod had been ready.
pub(super) fn withdraw(pod: &Pod, now: Timestamp) -> Action {
    let condition = json!({
        "type": "Ready",
        "status": "False",
        "reason": keys::WITHDRAWN_REASON,
        "message": "Decant has taken the pod out of its Services, and is about to evict it",
        "lastProbeTime": pod.ready_since.map(to_the_second),
        "lastTransitionTime": to_the_second(now),
    });
    Action::on_pod_condition(ActionKind::Withdrawn, pod, condition)
        .for_node(&pod.node_name())
        .with_message("withdrawn from its Services")
}
