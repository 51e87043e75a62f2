//! Keeps a pod that must be able to come back for as long as something stands in its replacement's way.

use decant_model::marks::Handover;
use decant_model::objects::{Kind, Node, Pod};
use decant_model::policy::{Policy, Until};
use decant_model::time::{Period, Timestamp};
use decant_rules::comeback::{self, Obstacle, Outlook};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::route::EvictReason;
use decant_rules::remedy::{Remedy, Setting};
use decant_rules::room::{arrivals, scale_up};
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::next_pod;

use super::decision::Decision;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::{Timer, TimerKind};
use super::waits;

/// The API server gives a webhook at most 30 s to answer.
const ADMISSION_PATIENCE: Period = Period::seconds(35);
/// How soon to look again for a handover that is expected. Nothing in the cluster changes if none comes.
const HANDOVER_RECHECK: Period = Period::millis(100);

enum ComebackState {
    Obstructed(Obstacle),
    /// Later intents would take its room. They are about to be used or dropped.
    AwaitingOtherIntents(Finding),
    /// A handover's replacement is about to show whether the admission webhooks answer.
    AwaitingAdmission(Timestamp),
    Clear,
}

fn state<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, reason: &EvictReason) -> ComebackState {
    // The scheduler's own word outranks our reckoning.
    if let Some(refused) = reason.finding().filter(|finding| finding.code == Code::NoRoom) {
        return ComebackState::Obstructed(Obstacle::may_clear(refused.clone()));
    }
    if let Some(obstacle) = comeback::obstacle(pass.view, pod, &pass.ahead_of(pod)) {
        return ComebackState::Obstructed(obstacle);
    }
    // A later intent can have been stored first, by a process that has not seen ours.
    if pass.ledger.with_intent(|other| pass.ledger.is_ahead(pod, other)).next().is_some() {
        let all = pass.ledger.in_flight(|other| other.meta.uid != pod.meta.uid);
        if let Some(obstacle) = comeback::obstacle(pass.view, pod, &all) {
            return ComebackState::AwaitingOtherIntents(obstacle.finding.at(Severity::Waiting));
        }
    }
    admission_tested_by(pass, pod).map_or(ComebackState::Clear, ComebackState::AwaitingAdmission)
}

/// `None` if the pod may go. `kept` says why it has to be able to come back.
pub(super) fn hold<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    reason: &EvictReason,
    kept: Finding,
) -> Option<Decision> {
    match state(pass, pod, reason) {
        ComebackState::Obstructed(obstacle) => {
            Some(keep(pass, pod, policy, kept, obstacle).keeping([Timer::armed(TimerKind::Unobstructed)]))
        }
        ComebackState::AwaitingOtherIntents(taken) => {
            Some(Decision::wait(MoveState::Declaring, taken, policy.ready_timeout).keeping_intent())
        }
        ComebackState::AwaitingAdmission(until) => {
            let reason = "waiting to see whether admission lets new pods be created";
            Some(Decision::pause(MoveState::Queued, reason).waking_at([until]))
        }
        ComebackState::Clear => waits::confirm_room(pass, pod, TimerKind::Unobstructed),
    }
}

/// The same for a surge, whose extra pod does not replace a StatefulSet's member: that has to come back itself.
pub(super) fn hold_member<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
) -> Option<Decision> {
    let is_member = pass.replicas.workload.is_some_and(|workload| workload.kind() == Kind::StatefulSet);
    if !is_member || policy.until != Until::Replaced {
        return None;
    }
    hold(pass, pod, policy, &EvictReason::NothingToKeep, not_replaceable(pass.replicas, pod))
}

pub(super) fn not_replaceable(replicas: &WorkloadPods<'_>, pod: &Pod) -> Finding {
    let message = format!(
        "the drain is to last until it is replaced, and the replacement of pod {} could not start",
        pod.called()
    );
    let remedy = Remedy::set([Setting::Until(Until::Empty)])
        .note("the workload is then left short of that pod, and is down if that was its last");
    Finding::new(Code::NotReplaceable, Severity::Blocking, replicas.object.clone(), message, remedy)
}

pub(super) fn keep(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    policy: &Policy,
    kept: Finding,
    obstacle: Obstacle,
) -> Decision {
    let Obstacle { finding, outlook } = obstacle;
    let decision = match outlook {
        Outlook::Clearing => {
            let reason = format!("{}: {}", finding.object, finding.message);
            let timer = Some(pass.shared_stall_timer(pod));
            waits::pause_until_stalled(pass, timer, policy.ready_timeout, &reason, || kept)
        }
        Outlook::MayClear => {
            let timer = pass.timer(TimerKind::NoRoom, &pod.meta);
            let deadline = timer.reaches(policy.room_timeout);
            let is_node_coming = || {
                let is_scaling_up = || scale_up::is_under_way(pass.view, pod) == Some(true);
                finding.code == Code::NoRoom
                    && (is_another_node_returning(pass, pod, policy) || is_scaling_up())
            };
            // A pod that it depends on may have just gone, and be about to be recreated.
            let alarm_at = timer.reaches(waits::RECREATION.min(policy.room_timeout));
            let decision = if alarm_at > pass.now {
                Decision::pause(MoveState::Queued, format!("{}: {}", finding.object, finding.message))
            } else if deadline > pass.now || is_node_coming() {
                Decision::wait(MoveState::Queued, kept, policy.ready_timeout)
            } else {
                Decision::stuck(MoveState::Queued, kept)
            };
            decision.keeping([timer]).waking_at([alarm_at, deadline])
        }
        Outlook::Lasting => Decision::stuck(MoveState::Queued, kept),
    };
    decision.with_findings([finding])
}

fn is_another_node_returning(pass: &WorkloadPass<'_, '_>, pod: &Pod, policy: &Policy) -> bool {
    let is_out = |node: &Node| node.has_our_cordon() && Some(&node.meta.name) != pod.node.as_ref();
    policy.node_returns && pass.view.cluster.all::<Node>().any(is_out)
}

/// A webhook can be down with every pod of its own serving, which shows only once someone creates a pod.
/// This is the latest time by which the handovers under way will have tried, or when to look for one again.
fn admission_tested_by<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Timestamp> {
    let view = pass.view;
    if pod.is_withdrawn || comeback::webhooks_covering(view, &next_pod::of(view.cluster, pod)).is_empty() {
        return None;
    }
    let deadline = |arrival: arrivals::Arrival<'a>| {
        let started = if pass.ledger.is_being_handed_over(arrival.pod) {
            pass.now
        } else {
            Handover::on(arrival.pod)?.started
        };
        arrivals::is_landing(view, arrival).then(|| ADMISSION_PATIENCE.after(started))
    };
    let arrivals = arrivals::all(view, &pass.ledger.in_flight(|_| false));
    let expected = pass.ledger.expects_handover.then(|| HANDOVER_RECHECK.after(pass.now));
    expected.or_else(|| arrivals.into_iter().filter_map(deadline).max().filter(|time| *time > pass.now))
}
