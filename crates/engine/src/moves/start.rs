//! Starts a handover or a surge, once the limits on extra pods leave room for it.

use decant_model::marks::{Cause, Surge};
use decant_model::objects::Stored;
use decant_model::text::count;
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::remedy::{Remedy, Setting};
use decant_rules::{deadline, method, quota};

use super::decision::Decision;
use super::ledger::QUOTA_LAG;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::side_effects::{self, SideEffects};
use super::waits::pause_until_stalled;
use super::{comeback, handover, scale};

/// How long the pod may wait. Someone else's drain has its own deadline.
fn patience(request: &MoveRequest<'_>) -> Period {
    if request.cause == Cause::Drain { request.policy.ready_timeout } else { Period::FOREVER }
}

pub(super) fn start_handover<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
    cap: i32,
) -> Decision {
    let pod = request.pod;
    let mut beyond_cap = None;
    // A retry has been counted against every limit already.
    if !pass.ledger.is_being_handed_over(pod) {
        let in_flight = pass.replicas.count(|other| {
            other.is_active() && (other.is_handed_over() || pass.ledger.is_being_handed_over(other))
        });
        if in_flight >= cap_in_force(pass, request, cap) {
            return behind_handovers(pass, request);
        }
        if in_flight >= cap {
            beyond_cap = Some(deadline::overridden(
                pod,
                "its replacement was started beyond maxSurge, for the deadline",
            ));
        }
        // One more missing replacement would send them back to wait for it, and into their Services again.
        if pass.has_timely_handovers()
            && pass.replicas.handovers().iter().any(|(it, _)| pass.ledger.has_intent(it))
        {
            return Decision::pause(
                MoveState::Queued,
                "waiting for its turn: a sibling is about to be evicted",
            );
        }
        if let Some(finding) = quota::exceeded(pass.view, pod, Old::Running, &pass.ledger.uncounted_by_quota)
        {
            let wait = Decision::wait(MoveState::Queued, finding.at(Severity::Waiting), patience(request));
            return wait.waking_at([QUOTA_LAG.after(pass.now)]);
        }
        if let Some(wait) = await_extra_pods(pass, request, 1) {
            return wait;
        }
    }
    let warnings = match side_effects::weigh(pass, pod, &[Old::Running], &request.policy, patience(request)) {
        SideEffects::Acceptable(warnings) => warnings,
        SideEffects::Unacceptable(decision) => return *decision,
    };
    let action = handover::begin(pass, request, warnings.into_iter().chain(beyond_cap).collect());
    Decision::write(MoveState::Starting, vec![action], "handing over", patience(request))
        .by(MoveMethod::Handover)
}

/// A deadline leaves no time for one wave after another. Only the owner's own cap for drains still holds.
fn cap_in_force(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>, cap: i32) -> i32 {
    match pass.replicas.workload.map(method::max_surge_annotation) {
        Some(Ok(annotated)) if request.deadline.is_some() => annotated.unwrap_or(i32::MAX),
        _ => cap,
    }
}

pub(super) fn start_surge<'a>(
    pass: &WorkloadPass<'_, 'a>,
    request: &MoveRequest<'a>,
    extra: i32,
) -> Decision {
    let Some(workload) = pass.replicas.workload else { return Decision::nothing() };
    if let Some(hold) = comeback::hold_member(pass, request.pod, &request.policy) {
        return hold;
    }
    if let Some(wait) = await_extra_pods(pass, request, extra) {
        return wait;
    }
    // While the count is raised, each pod that goes is replaced too.
    let extra_pods = (0..extra).map(|_| Old::Running);
    let new_pods: Vec<Old> = extra_pods.chain(pass.agenda.requests.iter().map(|_| Old::Gone)).collect();
    let warnings = match side_effects::weigh(pass, request.pod, &new_pods, &request.policy, patience(request))
    {
        SideEffects::Acceptable(warnings) => warnings,
        SideEffects::Unacceptable(decision) => return *decision,
    };
    let actions = scale::begin(pass, workload, request, extra, warnings);
    Decision::write(MoveState::Starting, actions, "scaling up", patience(request)).by(MoveMethod::Scale)
}

/// The wait for `--max-extra-pods` to leave room for this many more, if it does not now.
fn await_extra_pods(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>, extra: i32) -> Option<Decision> {
    let limit = request.max_extra_pods;
    if pass.ledger.extra_pods.saturating_add(extra) <= limit {
        return None;
    }
    let finding = |message: &str, remedy: Remedy| {
        Finding::new(Code::ExtraPodLimit, Severity::Blocking, request.pod.reference(), message, remedy)
    };
    if extra > limit {
        let message =
            format!("its budget opens with {}, but --max-extra-pods is {limit}", count(extra, "extra pod"));
        let remedy = Remedy::set([Setting::MaxExtraPods(extra)]);
        return Some(Decision::stuck(MoveState::Queued, finding(&message, remedy)));
    }
    let reason = format!("--max-extra-pods leaves no room for {}", count(extra, "more pod"));
    let remedy =
        Remedy::decant("restore --all --keep-cordons").note("ends every move, those of other drains too");
    let timer = pass.shared_stall_timer(request.pod);
    Some(pause_until_stalled(pass, Some(timer), patience(request), &reason, || finding(&reason, remedy)))
}

pub(super) fn behind_handovers(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>) -> Decision {
    let reason = "waiting for its turn: maxSurge caps the extra pods";
    // Handovers in flight have deadlines of their own. One that is held, or whose patch is refused, has none.
    if pass.has_timely_handovers() {
        return Decision::pause(MoveState::Queued, reason);
    }
    behind_stalled_move(pass, request, reason)
}

pub(super) fn behind_surge(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>) -> Decision {
    let reason = "waiting for its workload's surge";
    // The same goes for a surge.
    match pass.replicas.workload.and_then(|workload| Surge::on(&workload.meta)) {
        Some(surge) if surge.deadline > pass.now => Decision::pause(MoveState::Queued, reason),
        _ => behind_stalled_move(pass, request, reason),
    }
}

fn behind_stalled_move(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>, reason: &str) -> Decision {
    let timer = pass.stall_timer(&request.pod.meta, None);
    pause_until_stalled(pass, timer, patience(request), reason, || {
        let message = "the move of another of its pods has stalled, and the rest wait behind it";
        Finding::about(Code::ExtraPodLimit, Severity::Blocking, pass.replicas.object.clone(), message)
    })
}
