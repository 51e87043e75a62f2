//! Starts a pod's move, by the route that the rules choose and as far as the limits on extra pods allow.

use decant_model::keys;
use decant_model::marks::Cause;
use decant_model::objects::{Pod, Stored};
use decant_model::policy::Policy;
use decant_model::text::count;
use decant_model::time::Period;
use decant_rules::budget::allowance;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::leaving::route::{self, EvictReason, Route};
use decant_rules::leaving::{deadline, method};
use decant_rules::remedy::{Remedy, Setting};
use decant_rules::room::quota;
use decant_rules::workload::{Quorum, roles, settled};

use super::decision::Decision;
use super::eviction::{self, Eviction};
use super::ledger::QUOTA_LAG;
use super::notes::Note;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::side_effects::{self, SideEffects};
use super::timers::TimerKind;
use super::waits::{behind_handovers, pause_until_stalled};
use super::{comeback, handover, harm, plain, scale, switchover};

pub(super) fn by_route<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let request = pass.orders.request_for(pod)?;
    let policy = &request.policy;
    let decision = match route::choose(pass.view, pod, policy) {
        Route::Handover { cap } => start_handover(pass, request, cap),
        Route::Scale { extra } => start_surge(pass, request, extra),
        // In someone else's drain we only add pods. Whatever else a pod needs is for them to do or wait for.
        Route::Wait(finding) | Route::Barred(finding) | Route::Stay(finding)
            if request.cause != Cause::Drain =>
        {
            Decision::wait(MoveState::Queued, finding, Period::FOREVER)
        }
        Route::Evict(reason) if request.cause != Cause::Drain => {
            match allowance::blocker(pass.view, pod, policy, reason.extra()) {
                Some(finding) => Decision::wait(MoveState::Queued, finding, Period::FOREVER),
                None => Decision::nothing(),
            }
        }
        Route::Stay(finding) => Decision::stuck(MoveState::Queued, finding),
        Route::Barred(finding) => ask_anyway(pass, pod, policy, finding),
        // The handovers in flight are what unsettles the workload, or takes the room.
        Route::Wait(_) | Route::Evict(EvictReason::Obstacle(_) | EvictReason::Unsettled(_))
            if pass.has_timely_handovers() =>
        {
            behind_handovers(pass, request)
        }
        Route::Wait(finding) => Decision::wait(MoveState::Queued, finding, policy.ready_timeout),
        Route::Evict(EvictReason::Obstacle(finding)) if finding.code == Code::QuotaExceeded => {
            await_quota(pass, request, finding)
        }
        Route::Evict(reason) => plain::decide(pass, pod, policy, &reason),
    };
    let note = match request.cause {
        Cause::Drain => switchover::note(pass, pod),
        _ => Some(Note::TryingAgain),
    };
    let patience_ends = settled::patience_ends(pass.replicas, settled::start_patience(policy), pass.now);
    Some(decision.noting(note).waking_at(patience_ends))
}

/// The write that starts the pod's replacement, if it has none and one may start now.
pub(super) fn replacement<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> Option<Decision> {
    if request.pod.meta.annotations.has(keys::MOVE) {
        return None;
    }
    let decision = match route::choose(pass.view, request.pod, &request.policy) {
        Route::Handover { cap } => start_handover(pass, request, cap),
        // A surge evicts as soon as its extra pods serve.
        Route::Scale { extra } if !request.goes_last => start_surge(pass, request, extra),
        _ => return None,
    };
    (decision.state == MoveState::Starting).then_some(decision)
}

fn start_handover<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, cap: i32) -> Decision {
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
            let wait = Decision::wait(MoveState::Queued, finding.at(Severity::Waiting), request.patience());
            return wait.waking_at([QUOTA_LAG.after(pass.now)]);
        }
        if let Some(wait) = await_extra_pods(pass, request, 1) {
            return wait;
        }
    }
    let warnings = match side_effects::weigh(pass, pod, &[Old::Running], &request.policy, request.patience())
    {
        SideEffects::Acceptable(warnings) => warnings,
        SideEffects::Unacceptable(decision) => return *decision,
    };
    let action = handover::begin(pass, request, warnings.into_iter().chain(beyond_cap).collect());
    Decision::write(MoveState::Starting, vec![action], "handing over", request.patience())
        .by(MoveMethod::Handover)
}

/// A deadline leaves no time for one wave after another. Only the owner's own cap for drains still holds.
fn cap_in_force(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>, cap: i32) -> i32 {
    match pass.replicas.workload.map(method::max_surge_annotation) {
        Some(Ok(annotated)) if request.deadline.is_some() => annotated.unwrap_or(i32::MAX),
        _ => cap,
    }
}

fn start_surge<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, extra: i32) -> Decision {
    let Some(workload) = pass.replicas.workload else { return Decision::nothing() };
    if let Some(hold) = comeback::hold_member(pass, request.pod, &request.policy) {
        return hold;
    }
    if let Some(wait) = await_extra_pods(pass, request, extra) {
        return wait;
    }
    // While the count is raised, each pod that goes is replaced too.
    let extra_pods = (0..extra).map(|_| Old::Running);
    let new_pods: Vec<Old> = extra_pods.chain(pass.orders.requests.iter().map(|_| Old::Gone)).collect();
    let warnings =
        match side_effects::weigh(pass, request.pod, &new_pods, &request.policy, request.patience()) {
            SideEffects::Acceptable(warnings) => warnings,
            SideEffects::Unacceptable(decision) => return *decision,
        };
    let actions = scale::begin(pass, workload, request, extra, warnings);
    Decision::write(MoveState::Starting, actions, "scaling up", request.patience()).by(MoveMethod::Scale)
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
    Some(pause_until_stalled(pass, Some(timer), request.patience(), &reason, || finding(&reason, remedy)))
}

/// A quota may be full only because other pods are on the move, or because its status lags.
fn await_quota<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>, quota_full: Finding) -> Decision {
    let pod = request.pod;
    let (timer, patience) = if quota::will_be_freed(pass.view, &pod.meta.namespace) {
        (pass.shared_stall_timer(pod), request.policy.ready_timeout)
    } else {
        (pass.timer(TimerKind::QuotaFull, &pod.meta), QUOTA_LAG)
    };
    let deadline = timer.reaches(patience);
    let decision = if deadline > pass.now {
        Decision::pause(MoveState::Queued, format!("waiting for room in {}", quota_full.object))
    } else {
        plain::decide(pass, pod, &request.policy, &EvictReason::Obstacle(quota_full))
    };
    decision.keeping([timer]).waking_at([deadline])
}

/// A webhook or an operator may move the pod in answer to a refused eviction. We ask only while the budget
/// will refuse, so that asking cannot cost a ready pod.
fn ask_anyway<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy, barred: Finding) -> Decision {
    let cluster = pass.view.cluster;
    // Another pod's replacement could open the budget between our read and our request.
    let mut covered = cluster.budgets_of(pod).into_iter().flat_map(|budget| cluster.pods_covered_by(budget));
    let may_open = covered.any(|other| other.meta.annotations.has(keys::MOVE));
    let risks_an_outage = !pass.consent(pod, policy).permits.brief_outage
        && !roles::has_an_operator(pass.view, pod)
        && harm::outage(pass, pod).is_some();
    if risks_an_outage || may_open || !allowance::would_refuse(pass.view, pod, policy) {
        return Decision::wait(MoveState::Queued, barred, policy.ready_timeout);
    }
    let eviction = Eviction::new(policy, Quorum::NONE, "evicted");
    eviction::request_despite_closed_budget(pass, pod, eviction).with_findings([barred])
}
