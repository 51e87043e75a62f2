//! What a pod's replacement costs other workloads, by the room that it takes.

use decant_model::objects::{Pod, Stored};
use decant_model::policy::Policy;
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::room::{arrivals, bystanders};

use super::decision::{Decision, Next};
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::{Timer, TimerKind};
use super::waits;

pub(super) enum SideEffects {
    /// The move may start, with these warnings.
    Acceptable(Vec<Finding>),
    /// It may not, or not yet.
    Unacceptable(Box<Decision>),
}

/// `new_pods` is as [`bystanders::of`] takes it, and `patience` is how long the move may wait.
pub(super) fn weigh<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    new_pods: &[Old],
    policy: &Policy,
    patience: Period,
) -> SideEffects {
    let starts_no_pod = !pod.is_active() || pod.meta.controller.is_none() || pod.is_handed_over();
    if starts_no_pod {
        return SideEffects::Acceptable(Vec::new());
    }
    if let Some(wait) = new_pods.first().and_then(|old| await_last_pods(pass, pod, *old, patience)) {
        return SideEffects::Unacceptable(Box::new(wait));
    }
    let findings = of_preemption(pass, pod, new_pods, policy);
    if !findings.iter().any(Finding::blocks) {
        return SideEffects::Acceptable(findings);
    }
    // Someone may add a node, as for any other lack of room.
    let patience = if patience == Period::FOREVER { patience } else { policy.room_timeout };
    let findings = findings.into_iter().filter(Finding::blocks).collect();
    SideEffects::Unacceptable(Box::new(Decision::new(
        MoveState::Queued,
        Next::WaitUntilStalled { findings, patience },
    )))
}

pub(super) fn of_preemption<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    new_pods: &[Old],
    policy: &Policy,
) -> Vec<Finding> {
    let filters = pass.orders.request_for(pod).map(|request| request.filters.clone()).unwrap_or_default();
    bystanders::of(pass.view, pod, new_pods, policy, &filters, &pass.ahead_of(pod))
}

/// The wait for another workload's last pod to be back on a node, if this one's replacement could take its room.
fn await_last_pods<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    old: Old,
    patience: Period,
) -> Option<Decision> {
    // A last pod that comes later counts this move, and waits for it.
    if pod.is_withdrawn || pass.ledger.is_being_handed_over(pod) {
        return None;
    }
    let Some(last) = arrivals::crowded_out_by(pass.view, pod, old, &pass.ahead_of(pod)) else {
        return waits::confirm_room(pass, pod, TimerKind::Uncrowded);
    };
    let workload = &pass.view.workload_pods(last).object;
    let reason = format!("its replacement could take the only room of {workload}, which is on its way back");
    let blocker = || Finding::about(Code::NoRoom, Severity::Blocking, pod.reference(), &reason);
    let wait =
        waits::pause_until_stalled(pass, Some(pass.shared_stall_timer(pod)), patience, &reason, blocker);
    Some(wait.keeping([Timer::armed(TimerKind::Uncrowded)]))
}
