//! The states of a surge that still has pods to move, and what is done in each.

use decant_model::marks::{Cause, Surge};
use decant_model::objects::{Kind, Pod, Workload};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::workload::{Quorum, WorkloadPods};

use super::{scale_back, writes};
use crate::action::ActionKind;
use crate::failure::Failure;
use crate::fresh_check::{FreshCheck, Precondition, Query};
use crate::moves::decision::Decision;
use crate::moves::eviction::{self, Eviction};
use crate::moves::notes::Note;
use crate::moves::orders::MoveRequest;
use crate::moves::pass::WorkloadPass;
use crate::moves::progress::{MoveMethod, MoveState};
use crate::moves::timers::{Timer, TimerKind};
use crate::moves::{comeback, fallback};

/// How often to raise a count that something keeps resetting.
const MOST_ATTEMPTS: u32 = 3;
/// How long another process, or a lagging watch, may take from the record to the writes that it announces.
const WRITE_LAG: Period = Period::seconds(2);

enum SurgeState<'p, 'a> {
    /// Someone else's drain has reached more of its pods, which have these UIDs. It could evict one just as the
    /// count goes back, so they are moved in this surge too.
    Joined(Vec<Name>),
    /// No pod is left to move, or the surge is no longer wanted.
    Over,
    /// Someone else's drain began it, and one of ours now asks for one of its pods.
    TakenOver(&'p MoveRequest<'a>),
    /// A pod has left, and the record still lists it.
    Progressed,
    Overdue,
    /// The count may not be raised.
    Refused(Finding),
    /// The count is not raised yet, or not any more.
    Unraised,
    Starting,
    Settling {
        until: Timestamp,
    },
    /// The extra pods serve, and the eviction is for the drain that we are helping to make.
    AwaitingDrainer,
    Evicting(&'a Pod),
}

/// A surge, beside the pods that it has still to move.
struct SurgeView<'a> {
    workload: &'a Workload,
    surge: Surge,
    to_move: Vec<&'a Pod>,
    /// It runs while as many pods serve as the raised count asks for.
    serving_timer: Option<Timer>,
}

impl<'a> SurgeView<'a> {
    fn of(pass: &WorkloadPass<'_, 'a>, workload: &'a Workload) -> Option<Self> {
        let surge = Surge::on(&workload.meta)?;
        let is_to_move = |pod: &&Pod| {
            pod.is_active()
                && surge.pods.contains(&pod.meta.uid)
                && !pass.orders.gives_up(pod)
                && pass.cause_holds(pod, &surge.cause)
        };
        let to_move = pass.replicas.pods.iter().copied().filter(is_to_move).collect();
        let is_serving = pass.replicas.count(|pod| pass.replicas.serves_until_evicted(pod)) >= surge.raised;
        let serving_timer = is_serving.then(|| pass.timer(TimerKind::Serving, &workload.meta));
        Some(Self { workload, surge, to_move, serving_timer })
    }

    fn state<'p>(&self, pass: &WorkloadPass<'p, 'a>) -> SurgeState<'p, 'a> {
        let Self { workload, surge, to_move, serving_timer } = self;
        let count = workload.desired();
        let is_opted_in = workload.meta.annotations.is(keys::SURGE, "scale");
        let is_overridden = count < surge.raised && count != surge.original;
        let joining = self.joining(pass);
        if is_opted_in && !joining.is_empty() {
            return SurgeState::Joined(joining);
        }
        let Some(&next) = to_move.first().filter(|_| is_opted_in && !is_overridden) else {
            return SurgeState::Over;
        };
        if surge.cause != Cause::Drain
            && let Some(request) = to_move.iter().find_map(|pod| pass.orders.drain_of(pod))
        {
            return SurgeState::TakenOver(request);
        }
        if to_move.len() < surge.pods.len() {
            return SurgeState::Progressed;
        }
        if surge.deadline <= pass.now {
            return SurgeState::Overdue;
        }
        if count < surge.raised {
            return fallback::refused_raise(pass).map_or(SurgeState::Unraised, SurgeState::Refused);
        }
        // kubectl retries by name, so after our eviction its next try would hit the new member.
        let is_theirs_to_evict = surge.cause != Cause::Drain && workload.kind() == Kind::StatefulSet;
        match serving_timer.map(|timer| timer.reaches(surge.policy.settle)) {
            None => SurgeState::Starting,
            Some(until) if until > pass.now => SurgeState::Settling { until },
            Some(_) if is_theirs_to_evict => SurgeState::AwaitingDrainer,
            Some(_) => SurgeState::Evicting(next),
        }
    }

    fn joining(&self, pass: &WorkloadPass<'_, 'a>) -> Vec<Name> {
        let Self { workload, surge, .. } = self;
        let is_under_way =
            surge.cancelled.is_none() && surge.deadline > pass.now && workload.desired() == surge.raised;
        if surge.cause == Cause::Drain || !is_under_way || pass.replicas.retry_at().is_some() {
            return Vec::new();
        }
        // A pod that is younger than the surge has come back to a leaving node, and would do so again.
        let joins = |pod: &&Pod| {
            pod.is_ready()
                && pod.meta.created < surge.started
                && !surge.pods.contains(&pod.meta.uid)
                && pass.cause_holds(pod, &surge.cause)
        };
        let alike = pass.orders.requests.iter().filter(|it| it.cause == surge.cause);
        alike.map(|request| request.pod).filter(joins).map(|pod| pod.meta.uid.clone()).collect()
    }

    /// What the surge waits for, once its count is raised.
    fn describe(&self, replicas: &WorkloadPods<'_>) -> String {
        if self.serving_timer.is_some() {
            return "the extra pods serve".to_owned();
        }
        match replicas.pods.iter().find(|pod| pod.is_active() && !replicas.serves(pod)) {
            Some(pod) => format!("pod {} {}", pod.called(), replicas.describe(pod)),
            None => "an extra pod is still to be created".to_owned(),
        }
    }
}

const AWAITING_DRAINER: &str = "the budget is open, and the drain has not evicted the pod";

/// The next step for the record on this workload. Its pods are evicted by [`evict_next`].
pub(in crate::moves) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, workload: &'a Workload) -> Decision {
    let Some(current) = SurgeView::of(pass, workload) else {
        let unreadable = advice::unreadable_mark(&workload.reference(), &workload.meta);
        return match unreadable {
            Some(finding) if !workload.inherits_annotations() => Decision::stuck(MoveState::Held, finding),
            _ => scale_back::release_copy(pass, workload, &Surge::default()),
        };
    };
    let surge = &current.surge;
    if workload.inherits_annotations() {
        return scale_back::release_copy(pass, workload, surge);
    }
    // Asked for here, so that nothing is undone before the autoscalers have been read.
    let _ = decant_rules::leaving::scale::autoscaler(pass.view, workload);
    let timeout = surge.policy.ready_timeout;
    let rewrite = |record: Surge, message: &str| {
        let action = writes::record(workload, &record).with_message(message);
        Decision::write(MoveState::Starting, vec![action], "scaled up", timeout)
    };

    let decision = match current.state(pass) {
        SurgeState::Joined(joining) => {
            let pods = [&surge.pods[..], &joining].concat();
            let message = writes::pods_to_move(&pods);
            rewrite(Surge { pods, ..surge.clone() }, &message)
        }
        SurgeState::Over => return scale_back::decide(pass, workload, surge).by(MoveMethod::Scale),
        SurgeState::TakenOver(request) => {
            let policy = request.policy;
            let deadline = policy.ready_timeout.after(pass.now);
            let record = Surge { cause: Cause::Drain, policy, deadline, ..surge.clone() };
            let pointer = writes::point_node_at(pass, workload, &record);
            let action = writes::record(workload, &record).with_message("took its surge over");
            Decision::write(
                MoveState::Starting,
                pointer.into_iter().chain([action]).collect(),
                "scaled up",
                timeout,
            )
        }
        SurgeState::Progressed => {
            let pods: Vec<_> = current.to_move.iter().map(|pod| pod.meta.uid.clone()).collect();
            let message = writes::pods_to_move(&pods);
            // The next pod's settle starts afresh, so the timer is not kept.
            let record = Surge { pods, deadline: timeout.after(pass.now), ..surge.clone() };
            return rewrite(record, &message).by(MoveMethod::Scale);
        }
        SurgeState::Overdue => fail(pass, &current, overdue(pass, &current)),
        SurgeState::Refused(failure) => fail(pass, &current, failure),
        SurgeState::Unraised => raise_again(pass, &current),
        SurgeState::Starting => Decision::pause(MoveState::Starting, current.describe(pass.replicas)),
        SurgeState::Settling { until } => {
            Decision::pause(MoveState::Settling, "the extra pods serve").waking_at([until])
        }
        SurgeState::AwaitingDrainer => Decision::pause(MoveState::Evicting, AWAITING_DRAINER),
        SurgeState::Evicting(_) => Decision::pause(MoveState::Evicting, "the extra pods serve"),
    };
    let is_raised = workload.desired() >= surge.raised;
    let raised = is_raised.then_some(Note::Raised { started: surge.started, attempt: surge.attempts });
    decision.by(MoveMethod::Scale).keeping(current.serving_timer).waking_at([surge.deadline]).noting(raised)
}

/// The pod that the workload's surge is ready to let go.
pub(in crate::moves) fn next_to_evict<'a>(pass: &WorkloadPass<'_, 'a>) -> Option<(&'a Pod, Surge)> {
    let current = SurgeView::of(pass, pass.replicas.workload?)?;
    match current.state(pass) {
        SurgeState::Evicting(pod) => Some((pod, current.surge)),
        _ => None,
    }
}

pub(in crate::moves) fn evict_next<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let (_, surge) = next_to_evict(pass).filter(|(next, _)| next.meta.uid == pod.meta.uid)?;
    // The extra member may have taken the only room.
    if let Some(hold) = comeback::hold_member(pass, pod, &surge.policy) {
        return Some(hold.by(MoveMethod::Scale));
    }
    let record = pass.replicas.workload.map(|workload| Query::one(workload.key()));
    let eviction = Eviction {
        check: record
            .into_iter()
            .fold(FreshCheck::default(), FreshCheck::reading)
            .requiring(Precondition::Surging),
        // Only the surge's own deadline ends this wait.
        patience: Period::FOREVER,
        ..Eviction::new(&surge.policy, Quorum::Serving(surge.raised - 1), "evicted: an extra pod serves")
    };
    let budget_blocker = allowance::blocker(pass.view, pod, &surge.policy, Extra::Later);
    Some(eviction::decide(pass, pod, eviction).with_findings(budget_blocker).by(MoveMethod::Scale))
}

/// Only a raise that is known to have been made, and was then undone, counts as an attempt.
fn raise_again<'a>(pass: &WorkloadPass<'_, 'a>, current: &SurgeView<'a>) -> Decision {
    let SurgeView { workload, surge, .. } = current;
    let timer = pass.timer(TimerKind::Unraised, &workload.meta);
    let due = timer.reaches(WRITE_LAG);
    let was_undone = pass.notes.was_raised(surge);
    let decision = if due > pass.now {
        Decision::pause(MoveState::Starting, "scaling up")
    } else if was_undone && surge.attempts >= MOST_ATTEMPTS {
        fail(pass, current, reverted(workload, surge))
    } else {
        let attempt = Surge { attempts: surge.attempts + u32::from(was_undone), ..surge.clone() };
        Decision::write(
            MoveState::Starting,
            writes::raise(pass, workload, &attempt),
            "scaling up",
            Period::FOREVER,
        )
    };
    decision.keeping([timer]).waking_at([due])
}

fn reverted(workload: &Workload, surge: &Surge) -> Finding {
    let culprit = match &workload.replicas_manager {
        Some(manager) => format!("field manager {manager:?}"),
        None => "something".to_owned(),
    };
    let message = format!("{culprit} set spec.replicas back to {} each time it was raised", surge.original);
    let remedy = Remedy::advice(
        "have it ignore spec.replicas, or move a Deployment by handover, which writes no spec",
    );
    Finding::new(Code::SurgeReverted, Severity::Blocking, workload.reference(), message, remedy)
}

/// What is to blame for a surge that has reached its deadline.
fn overdue<'a>(pass: &WorkloadPass<'_, 'a>, current: &SurgeView<'a>) -> Finding {
    let SurgeView { workload, surge, to_move, serving_timer } = current;
    let object = workload.reference();
    let refusal = |failure: &Failure| failure.finding(ActionKind::ScaledUp, &object);
    let refused_raise =
        pass.writes.failure_on(workload.key(), &workload.meta, ActionKind::ScaledUp).and_then(refusal);
    let next_pod = to_move.first().filter(|_| serving_timer.is_some());
    let closed_budget =
        next_pod.and_then(|pod| allowance::blocker(pass.view, pod, &surge.policy, Extra::Later));
    let held_member = next_pod.filter(|pod| comeback::hold_member(pass, pod, &surge.policy).is_some());
    let not_replaceable = held_member.map(|pod| comeback::not_replaceable(pass.replicas, pod));
    if let Some(finding) = refused_raise.or(closed_budget).or(not_replaceable) {
        return finding.at(Severity::Blocking);
    }
    let is_theirs = serving_timer.is_some() && surge.cause != Cause::Drain;
    let detail = if is_theirs { AWAITING_DRAINER.to_owned() } else { current.describe(pass.replicas) };
    let message = format!("after {}, {detail}", surge.policy.ready_timeout);
    Finding::about(Code::ReplacementNotReady, Severity::Blocking, object, message)
}

fn fail<'a>(pass: &WorkloadPass<'_, 'a>, current: &SurgeView<'a>, failure: Finding) -> Decision {
    let SurgeView { workload, surge, to_move, .. } = current;
    let actions = writes::give_up(pass, workload, surge, to_move, &failure);
    let failed = Note::Failed { node: surge.node.clone(), failure };
    Decision::write(MoveState::GivingUp, actions, "giving up", surge.policy.ready_timeout).noting([failed])
}
