//! Whether a pod's hooks let it go, and when they are tried.

use decant_model::marks::{Cause, HookRun, HookStage, Requested};
use decant_model::objects::Pod;
use decant_model::policy::{Downtime, Policy};
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::hooks::Hooks;
use decant_rules::leaving::route::{self, EvictReason, Route};
use decant_rules::remedy::Setting;
use decant_rules::workload::{Quorum, leaders, roles, settled};

use super::attempt::Attempt;
use super::successor;
use crate::fresh_check::{FreshCheck, Precondition, Query};
use crate::moves::decision::Decision;
use crate::moves::intent;
use crate::moves::pass::WorkloadPass;
use crate::moves::progress::MoveState;
use crate::moves::siblings::Siblings;
use crate::outbox::LONGEST_RETRY;

const FIRST_RETRY: Period = Period::millis(500);
/// The pace once a person is needed. A NodeDrain goes on trying.
const SLOW_RETRY: Period = Period::seconds(30);

/// What its hooks mean for a pod's eviction.
pub(in crate::moves) enum Clearance {
    /// A fresh read must agree, if they have succeeded: a member may just have joined, or the pod have come to lead.
    Granted(Option<Precondition>),
    /// It goes without them, with this warning.
    Overridden(Finding),
    NotYet(Box<Decision>),
}

enum HookState<'p, 'a> {
    NoneDue,
    Succeeded,
    /// It goes without them, for this reason.
    Overridden(Finding),
    /// They cannot run in this process.
    Refused(Finding),
    /// A try is due, or its health check is running.
    Due(Attempt<'p, 'a>),
    Failed {
        finding: Finding,
        retry_at: Timestamp,
    },
    /// The leader's hook has succeeded, and its role has yet to pass on.
    AwaitingSuccessor {
        finding: Finding,
        until: Timestamp,
    },
}

fn state<'p, 'a>(pass: &'p WorkloadPass<'p, 'a>, pod: &'a Pod) -> HookState<'p, 'a> {
    let refused = |finding: Finding| match goes_without(pass, pod) {
        true => HookState::Overridden(finding),
        false => HookState::Refused(finding),
    };
    let hooks = match Hooks::due(pass.view.cluster, pod) {
        Ok(Some(hooks)) => hooks,
        Ok(None) => return HookState::NoneDue,
        Err(fault) => return refused(fault),
    };
    if let Some(run) = hooks.success(pass.view, pod) {
        return after_success(pass, pod, &run);
    }
    let not_allowed = hooks.not_allowed(&pass.replicas.object);
    let Some(attempt) = Attempt::new(pass, pod, hooks) else { return refused(not_allowed) };
    let Some((run, finding)) = attempt.last_failure().filter(|(run, _)| !run.is_under_way()) else {
        return HookState::Due(attempt);
    };
    let is_forbidden = run.stage == HookStage::Forbidden;
    let is_last_resort = pass.consent(pod, &attempt.request.policy).permits.last_resort;
    if (is_forbidden && goes_without(pass, pod)) || (finding.blocks() && is_last_resort) {
        return HookState::Overridden(finding);
    }
    let pause =
        if finding.blocks() { SLOW_RETRY } else { FIRST_RETRY.backed_off(run.failures, LONGEST_RETRY) };
    match pause.after(run.at) {
        retry_at if retry_at > pass.now => HookState::Failed { finding, retry_at },
        _ => HookState::Due(attempt),
    }
}

/// Whether the pod leaves even if its hooks cannot run. The gate never holds another tool's drain for that.
fn goes_without(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> bool {
    match pass.orders.drain_of(pod) {
        Some(request) => request.deadline.is_some() || pass.consent(pod, &request.policy).permits.last_resort,
        None => Requested::on(pod).is_some(),
    }
}

fn after_success<'p, 'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, run: &HookRun) -> HookState<'p, 'a> {
    let Some(request) = pass.orders.request_for(pod) else { return HookState::Succeeded };
    let Some(finding) = successor::awaited(pass, pod, run) else { return HookState::Succeeded };
    let Policy { ready_timeout, room_timeout, .. } = request.policy;
    // An election is a brief outage for writers. With consent, the role is still given its chance to move.
    let may_cause_election =
        request.cause != Cause::Drain || pass.consent(pod, &request.policy).permits.brief_outage;
    let soonest = room_timeout.min(ready_timeout).after(run.at);
    let until = if may_cause_election { soonest } else { soonest.max(ready_timeout.after(run.since)) };
    match (until > pass.now, may_cause_election) {
        (true, _) => HookState::AwaitingSuccessor { finding, until },
        (false, true) => HookState::Overridden(finding),
        (false, false) => {
            let remedy = finding
                .remedy
                .clone()
                .naming("or accept an election with", Setting::Downtime(Downtime::Brief));
            HookState::Refused(Finding { remedy, ..finding.at(Severity::Blocking) })
        }
    }
}

/// The pod's method has found that its turn has come. `check` is the fresh read that says so.
pub(in crate::moves) fn decide<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    check: impl FnOnce() -> FreshCheck,
) -> Clearance {
    let waiting = |decision: Decision| intent::holding(pass, pod, Period::FOREVER, decision);
    let decision = match state(pass, pod) {
        HookState::NoneDue => return Clearance::Granted(None),
        HookState::Succeeded => return Clearance::Granted(Some(Precondition::HooksSucceeded)),
        HookState::Overridden(finding) => return Clearance::Overridden(finding.at(Severity::Warning)),
        HookState::Refused(finding) => Decision::stuck(MoveState::RunningHooks, finding),
        HookState::Due(attempt) => await_siblings(&attempt).unwrap_or_else(|| attempt.advance(check)),
        HookState::Failed { finding, retry_at } if finding.blocks() => {
            Decision::stuck(MoveState::RunningHooks, finding).waking_at([retry_at])
        }
        HookState::Failed { finding, retry_at } => {
            waiting(Decision::wait(MoveState::RunningHooks, finding, Period::FOREVER)).waking_at([retry_at])
        }
        HookState::AwaitingSuccessor { finding, until } => {
            waiting(Decision::pause(MoveState::RunningHooks, finding.message)).waking_at([until])
        }
    };
    Clearance::NotYet(Box::new(decision))
}

/// The rule for a hook that may be just what lets its pod go: a leader's, or one that an operator's budget waits for.
pub(in crate::moves) fn before_the_budget<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let view = pass.view;
    let request =
        pass.orders.request_for(pod).filter(|it| matches!(it.cause, Cause::Drain | Cause::Eviction))?;
    Hooks::due(view.cluster, pod).ok()??.before_eviction?;
    let is_held_by_its_operator = || {
        let has_no_other_way =
            matches!(route::choose(view, pod, &request.policy), Route::Barred(_) | Route::Evict(_));
        let is_whole =
            pass.replicas.missing() == 0 && pass.replicas.count(Pod::is_ready) == pass.replicas.active();
        roles::has_an_operator(view, pod)
            && allowance::would_refuse(view, pod, &request.policy)
            && has_no_other_way
            && is_whole
    };
    let has_led = HookRun::on(pod).is_some_and(|run| run.role.is_some());
    if !has_led && !leaders::can_step_down(view, pod) && !is_held_by_its_operator() {
        return None;
    }
    if let HookState::Due(attempt) = state(pass, pod)
        && let Some(wait) = await_any_sibling(&attempt)
    {
        return Some(wait);
    }
    let check = || {
        let others =
            pass.replicas.count_lasting(|it| it.meta.uid != pod.meta.uid && pass.replicas.serves(it));
        let slack = Precondition::Slack {
            quorum: Quorum::Serving(others),
            budget: None,
            leaving_without_intent: Vec::new(),
        };
        FreshCheck::default().reading(Query::pods_of(pass.replicas)).requiring(slack)
    };
    match decide(pass, pod, check) {
        Clearance::Granted(_) | Clearance::Overridden(_) => None,
        Clearance::NotYet(decision) => Some(*decision),
    }
}

/// A health check says nothing of a member that is not there, so its set loses one at a time.
fn await_siblings(attempt: &Attempt<'_, '_>) -> Option<Decision> {
    attempt.hooks.health_check.as_ref()?;
    await_any_sibling(attempt)
}

/// The wait for the members that are leaving or starting. A leader also waits for those that are still to leave,
/// since its role could pass to one of them.
fn await_any_sibling<'a>(&Attempt { pass, pod, request, .. }: &Attempt<'_, 'a>) -> Option<Decision> {
    let goes_first = |other: &&'a Pod| {
        other.is_ready() && pass.ledger.is_requested(other) && !leaders::is_leader(pass.view, other)
    };
    let siblings = Siblings::of(pass, pod, &request.policy, &EvictReason::NothingToKeep);
    let message = if siblings.coming_back > 0 {
        format!("the hooks of pod {} wait for its other members to be back", pod.called())
    } else if leaders::is_leader(pass.view, pod) && pass.replicas.pods.iter().any(goes_first) {
        format!("pod {} leads, and waits for its followers to move first", pod.called())
    } else {
        return None;
    };
    let finding =
        Finding::about(Code::ReplacementNotReady, Severity::Waiting, pass.replicas.object.clone(), message);
    let patience_ends = settled::patience_ends(pass.replicas, siblings.patience, pass.now);
    Some(Decision::wait(MoveState::Queued, finding, request.patience()).waking_at(patience_ends))
}

/// Why a handed-over pod stays after all. `is_overdue` says that its handover has no time left for another try.
pub(in crate::moves) fn reason_to_keep<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    is_overdue: bool,
) -> Option<Finding> {
    let unfinished = || {
        let message = format!("the hooks of pod {} have not succeeded", pod.called());
        Finding::about(Code::HookFailed, Severity::Waiting, pass.replicas.object.clone(), message)
    };
    match state(pass, pod) {
        HookState::NoneDue | HookState::Succeeded | HookState::Overridden(_) => None,
        HookState::Refused(_) if pass.orders.request_for(pod).is_none() => Some(unfinished()),
        HookState::Refused(finding) => Some(finding),
        _ if !is_overdue || goes_without(pass, pod) => None,
        HookState::Due(attempt) => {
            Some(attempt.last_failure().map_or_else(unfinished, |(_, finding)| finding))
        }
        HookState::Failed { finding, .. } | HookState::AwaitingSuccessor { finding, .. } => Some(finding),
    }
}
