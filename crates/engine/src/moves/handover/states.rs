//! The states of a handover, and what is done in each.

use decant_model::marks::{Cause, Handover, Requested};
use decant_model::objects::{Kind, Pod, Stored};
use decant_model::policy::Policy;
use decant_model::quantity::tally;
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::comeback::{self, Outlook};
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::leaving::ending::Ending;
use decant_rules::leaving::replacement::{ReplacementStatus, settling_reason};
use decant_rules::leaving::route::EvictReason;
use decant_rules::room::{lack, quota, scale_up};
use decant_rules::workload::Quorum;

use super::{give_up, kept_pod, writes};
use crate::moves::decision::Decision;
use crate::moves::eviction::{self, Eviction};
use crate::moves::ledger::QUOTA_LAG;
use crate::moves::notes::Note;
use crate::moves::orders::MoveRequest;
use crate::moves::pass::WorkloadPass;
use crate::moves::progress::{MoveMethod, MoveState};
use crate::moves::timers::TimerKind;
use crate::moves::{last_resort, plain};

enum HandoverState<'p, 'a> {
    /// The pod is back with its ReplicaSet, and still carries our marks.
    HandedBack,
    /// The pod has run to its end.
    Finished,
    /// The move is no longer wanted, or is past its deadline. With a finding, its workload is at fault.
    GivingUp {
        failure: Option<Finding>,
    },
    /// Someone else's drain began the move, and one of ours now asks for the pod.
    TakenOver(&'p MoveRequest<'a>),
    Starting,
    /// The replacement cannot be placed, for this reason. After `patience` the pod is evicted plainly.
    WithoutRoom {
        reason: Finding,
        patience: Period,
    },
    Settling {
        until: Timestamp,
    },
    /// The replacement has served for long enough, but the Deployment no longer wants it or the pod.
    Surplus,
    /// The replacement serves, and the pod stays all the same, for this reason.
    Kept(Finding),
    Evicting,
}

fn state<'p, 'a>(
    pass: &WorkloadPass<'p, 'a>,
    pod: &'a Pod,
    mark: &Handover,
    replacement: ReplacementStatus<'a>,
    settled_at: Option<Timestamp>,
) -> HandoverState<'p, 'a> {
    if !pod.is_handed_over() {
        return HandoverState::HandedBack;
    }
    if !pod.is_active() {
        return HandoverState::Finished;
    }
    if let Some(request) = pass.orders.drain_of(pod).filter(|_| mark.cause != Cause::Drain) {
        return HandoverState::TakenOver(request);
    }
    if pass.orders.gives_up(pod) || !pass.cause_holds(pod, &mark.cause) {
        return HandoverState::GivingUp { failure: None };
    }
    if let ReplacementStatus::Misplaced(misplaced) = replacement
        && pass.would_land_again(misplaced)
    {
        let failure = advice::tolerates_cordon(&pass.replicas.object).at(Severity::Blocking);
        return HandoverState::GivingUp { failure: Some(failure) };
    }
    if mark.deadline <= pass.now {
        // A deadline that passed while nobody was looking says nothing about the workload.
        let is_at_fault = pass.notes.has_watched(pod) && !was_overtaken(pass, mark, replacement);
        let failure = is_at_fault.then(|| failure(pass, pod, mark, replacement));
        return HandoverState::GivingUp { failure };
    }
    match settled_at {
        Some(until) if until > pass.now => HandoverState::Settling { until },
        Some(_) if Ending::of(pass.replicas, pod) == Some(Ending::HandBack) => HandoverState::Surplus,
        Some(_) => kept_pod::reason(pass, pod, mark).map_or(HandoverState::Evicting, HandoverState::Kept),
        // In someone else's drain, a plain eviction is theirs to make or to ask for.
        None if mark.cause != Cause::Drain && Requested::on(pod).is_none() => HandoverState::Starting,
        None => match lack_of_room(pass, pod, &mark.policy, replacement) {
            Some((reason, patience)) => HandoverState::WithoutRoom { reason, patience },
            None => HandoverState::Starting,
        },
    }
}

fn failure<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    mark: &Handover,
    replacement: ReplacementStatus<'_>,
) -> Finding {
    // Past its deadline Decant removes the replacement itself, and that is not what went wrong.
    let has_served = matches!(replacement, ReplacementStatus::Serving);
    match kept_pod::reason(pass, pod, mark) {
        Some(reason) if has_served || mark.deadline <= pass.now => reason.at(Severity::Blocking),
        _ => replacement.failure(pass.replicas, mark),
    }
}

/// Whether another tool's drain seems to have used the replacements to evict siblings: enough new pods serve, and
/// nothing is wrong with the one that is still awaited.
fn was_overtaken(pass: &WorkloadPass<'_, '_>, mark: &Handover, replacement: ReplacementStatus<'_>) -> bool {
    let replicas = pass.replicas;
    let is_on_its_way = match replacement {
        ReplacementStatus::Serving => false,
        ReplacementStatus::NotCreated => replicas.create_failure().is_none(),
        ReplacementStatus::Misplaced(_) => true,
        ReplacementStatus::NotServing(awaited) => awaited.trouble.is_none(),
    };
    let new_and_serving = replicas.count(|other| !mark.preexisting.include(other) && replicas.serves(other));
    mark.cause != Cause::Drain && is_on_its_way && new_and_serving >= tally(replicas.handovers())
}

pub(in crate::moves) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let mark = &Handover::on(pod)?;
    let policy = &mark.policy;
    let replacement = ReplacementStatus::of(pass.view, pass.replicas, pod);
    let is_serving = matches!(replacement, ReplacementStatus::Serving);
    let serving_timer = is_serving.then(|| pass.timer(TimerKind::Serving, &pod.meta));
    let is_due = pass.orders.drain_of(pod).is_some_and(|it| it.deadline.is_some() && !it.goes_last);
    let settle = if is_due { Period::ZERO } else { policy.settle };
    let settled_at = serving_timer.map(|timer| timer.reaches(settle));
    let starting = || Decision::pause(MoveState::Starting, replacement.describe(pass.replicas));

    let decision = match state(pass, pod, mark, replacement, settled_at) {
        HandoverState::HandedBack => return Some(clean_up(pass, pod, mark)),
        HandoverState::Finished => {
            eviction::decide(pass, pod, Eviction::new(policy, Quorum::NONE, "evicted: it has finished"))
        }
        HandoverState::GivingUp { failure } => give_up::decide(pass, pod, mark, settled_at, failure),
        HandoverState::TakenOver(request) => {
            let action = writes::take_over(pod, mark, request, pass.now);
            Decision::write(
                MoveState::Starting,
                vec![action],
                "taking its move over",
                request.policy.ready_timeout,
            )
        }
        HandoverState::Starting => starting(),
        HandoverState::WithoutRoom { reason, patience } => {
            let timer = pass.timer(TimerKind::Unplaced, &pod.meta);
            let due = timer.reaches(patience);
            let fallback = (due <= pass.now).then(|| evict_plainly(pass, pod, policy, reason)).flatten();
            fallback.unwrap_or_else(starting).keeping([timer]).waking_at([due])
        }
        HandoverState::Settling { until } => {
            Decision::pause(MoveState::Settling, settling_reason(mark)).waking_at([until])
        }
        HandoverState::Surplus => {
            let action = writes::hand_back(pass, pod, mark, None);
            Decision::write(MoveState::GivingUp, vec![action], "handing back", policy.ready_timeout)
        }
        HandoverState::Kept(reason) => Decision::wait(MoveState::Settling, reason, Period::FOREVER),
        HandoverState::Evicting => {
            let eviction = beside_full_deployment(pass, policy, "evicted: its replacement serves");
            let eviction = Eviction { is_replaced_first: true, ..eviction };
            let budget_blocker = allowance::blocker(pass.view, pod, policy, Extra::Serving);
            eviction::decide(pass, pod, eviction).with_findings(budget_blocker)
        }
    };
    let is_held_up = !is_serving || kept_pod::reason(pass, pod, mark).is_some();
    let watched = (mark.deadline > pass.now).then(|| Note::Watched {
        pod: pod.meta.uid.clone(),
        deadline: mark.deadline,
        failure: (is_held_up && !was_overtaken(pass, mark, replacement))
            .then(|| failure(pass, pod, mark, replacement)),
    });
    Some(decision.by(MoveMethod::Handover).keeping(serving_timer).waking_at([mark.deadline]).noting(watched))
}

/// An eviction that leaves the Deployment serving in full. Only the handover's own deadline ends its wait.
fn beside_full_deployment<'e>(
    pass: &WorkloadPass<'_, '_>,
    policy: &'e Policy,
    message: &str,
) -> Eviction<'e> {
    let quorum = Quorum::Serving(pass.replicas.desired().unwrap_or(0));
    Eviction { patience: Period::FOREVER, ..Eviction::new(policy, quorum, message) }
}

/// A replacement that has to go again.
pub(in crate::moves) fn misplaced_replacement<'a>(pass: &WorkloadPass<'_, 'a>) -> Option<(&'a Pod, Policy)> {
    unwanted_replacement(pass).or_else(|| replacement_on_leaving_node(pass))
}

/// One that is ready beside a pod that is kept, once their move is given up. A ReplicaSet that had both would
/// choose for itself which of its pods to remove.
fn unwanted_replacement<'a>(pass: &WorkloadPass<'_, 'a>) -> Option<(&'a Pod, Policy)> {
    let replicas = pass.replicas;
    let is_in_the_way = |(pod, mark): &&(&'a Pod, Handover)| {
        let status = || ReplacementStatus::of(pass.view, replicas, pod);
        kept_pod::reason(pass, pod, mark).is_some()
            && Ending::of(replicas, pod) == Some(Ending::Evict)
            && matches!(state(pass, pod, mark, status(), None), HandoverState::GivingUp { .. })
    };
    let (_, mark) = replicas.handovers().iter().find(is_in_the_way)?;
    let is_a_replacement =
        |pod: &&Pod| pod.is_ready() && !pod.is_handed_over() && !mark.preexisting.include(pod);
    let newest = replicas
        .pods
        .iter()
        .copied()
        .filter(is_a_replacement)
        .max_by_key(|it| (it.meta.created, &it.meta.name));
    Some((newest?, mark.policy))
}

/// Its ReplicaSet then tries again elsewhere.
fn replacement_on_leaving_node<'a>(pass: &WorkloadPass<'_, 'a>) -> Option<(&'a Pod, Policy)> {
    let (oldest, mark) = pass.replicas.handovers().first()?;
    let is_misplaced = |pod: &&Pod| pass.replicas.is_replacement(pod) && pass.view.is_on_leaving_node(pod);
    if !pass.replicas.pods.iter().any(is_misplaced) {
        return None;
    }
    let status = ReplacementStatus::of(pass.view, pass.replicas, oldest);
    let ReplacementStatus::Misplaced(pod) = status else { return None };
    // A handover that is ending needs no better replacement. This one does not serve, so it is not settling.
    let settled_at = None;
    let is_still_starting = matches!(state(pass, oldest, mark, status, settled_at), HandoverState::Starting);
    is_still_starting.then_some((pod, mark.policy))
}

pub(in crate::moves) fn evict_misplaced<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let (_, policy) = misplaced_replacement(pass).filter(|(other, _)| other.meta.uid == pod.meta.uid)?;
    let message = match pass.view.is_on_leaving_node(pod) {
        true => "evicted: it landed on a node that is leaving",
        false => "evicted: the pod that it was to replace is staying",
    };
    // It has had no time to take on work, and a hook may be the very reason why its move is being undone.
    let eviction = Eviction { skips_hooks: true, ..beside_full_deployment(pass, &policy, message) };
    Some(eviction::decide(pass, pod, eviction).by(MoveMethod::Evict))
}

/// Why the replacement cannot be placed, and how long to give that to clear.
fn lack_of_room<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    replacement: ReplacementStatus<'a>,
) -> Option<(Finding, Period)> {
    let view = pass.view;
    let namespace = &pod.meta.namespace;
    match replacement {
        ReplacementStatus::NotServing(waiting) if let Some(message) = waiting.why_unschedulable() => {
            if let Some(obstacle) = lack::unplaced_by_own_rules(view, pod) {
                return Some((obstacle, Period::ZERO));
            }
            let may_get_a_node = scale_up::is_under_way(view, pod).unwrap_or(true);
            (!may_get_a_node).then(|| (lack::no_room(view, pod, message), policy.room_timeout))
        }
        ReplacementStatus::NotCreated if let Some(refusal) = refused_creation(pass, pod, policy) => {
            Some(refusal)
        }
        ReplacementStatus::NotCreated => {
            let failure =
                pass.replicas.create_failure().filter(|failure| failure.contains("exceeded quota"))?;
            // A ReplicaSet backs off, so its last failure can outlast the shortage.
            let reason = if view.cluster.knows(Kind::Quota, namespace) {
                quota::exceeded(view, pod, Old::Running, &[])?
            } else {
                Finding { code: Code::QuotaExceeded, ..lack::no_room(view, pod, failure) }
            };
            (!quota::will_be_freed(view, namespace)).then_some((reason, QUOTA_LAG))
        }
        _ => None,
    }
}

/// A replacement that admission refuses is no reason to evict the pod, short of `--downtime any`.
fn refused_creation<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
) -> Option<(Finding, Period)> {
    let failure = pass.replicas.create_failure().filter(|failure| !failure.contains("exceeded quota"))?;
    if !last_resort::is_open(pass, pod, policy) {
        return None;
    }
    let message = format!("it is failing to create pods: {failure}");
    let finding =
        Finding::about(Code::ReplacementRefused, Severity::Warning, pass.replicas.object.clone(), message);
    let obstacle = comeback::obstacle_besides_room(pass.view, pod, &pass.ahead_of(pod));
    let is_lasting = obstacle.is_some_and(|obstacle| obstacle.outlook == Outlook::Lasting);
    Some((finding, if is_lasting { Period::ZERO } else { policy.room_timeout }))
}

/// The plain eviction, if its budget and `--downtime` allow one now.
///
/// The pod is evicted as it is. Handing it back first would only delete the waiting replacement and make another.
fn evict_plainly<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    reason: Finding,
) -> Option<Decision> {
    if allowance::would_refuse(pass.view, pod, policy) {
        return None;
    }
    let decision = plain::decide(pass, pod, policy, &EvictReason::Obstacle(reason));
    decision.is_going_ahead().then_some(decision)
}

/// Takes our marks off a pod that is back with its ReplicaSet, once that has shed its surplus.
fn clean_up(pass: &WorkloadPass<'_, '_>, pod: &Pod, mark: &Handover) -> Decision {
    let patience = pass.orders.request_for(pod).map_or(mark.policy, |request| request.policy).ready_timeout;
    if pod.is_active() && pass.replicas.has_surplus() {
        let reason = "its ReplicaSet has not removed the surplus pod yet";
        let finding = advice::held(&pod.reference(), &pod.node_name(), reason).at(Severity::Waiting);
        return Decision::wait(MoveState::CleaningUp, finding, patience);
    }
    Decision::write(
        MoveState::CleaningUp,
        vec![writes::unmark(pod, mark)],
        "removing Decant's annotations",
        patience,
    )
}
