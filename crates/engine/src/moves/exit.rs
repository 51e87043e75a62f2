//! The wait for a pod that has been evicted to be gone.

use decant_model::keys;
use decant_model::marks::Handover;
use decant_model::objects::{Pod, Stored};
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity, advice};
use decant_rules::leaving::filters;
use decant_rules::maintenance::unreachable;

use super::decision::Decision;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::TimerKind;
use crate::write_log::EVICTION_MEMORY;

/// In Kubernetes 1.31, a kubelet's last deletion of a pod first moves its `deletionTimestamp` back by the whole
/// grace period. So a pod that has stopped in good time looks overdue for a moment.
const LAST_DELETION: Period = Period::seconds(2);

/// Decant never forces a deletion, since the pod's process may still run.
pub(super) fn while_terminating(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Decision> {
    if !pod.is_terminating() {
        return None;
    }
    // A move ends with its pod, but one that will not go holds up only a drain that still asks for it.
    let is_overdue =
        advice::overdue_at(pod).is_some_and(|time| time <= pass.now) || is_on_a_dead_node(pass, pod);
    if pass.orders.request_for(pod).is_none() && (!pod.meta.annotations.has(keys::MOVE) || is_overdue) {
        return Some(Decision::nothing());
    }
    let timer = pass.timer(TimerKind::Terminating, &pod.meta);
    let deadline = timer.reaches(ready_timeout(pass, pod));
    let Some(finding) = advice::stuck_terminating(pass.view, pod) else {
        return Some(
            Decision::pause(MoveState::Terminating, "terminating").keeping([timer]).waking_at([deadline]),
        );
    };
    let overdue = pass.timer(TimerKind::Overdue, &pod.meta);
    let deadline = if is_on_a_dead_node(pass, pod) { pass.now } else { deadline };
    let waited_out_at = pass.orders.request_for(pod).and_then(|it| filters::waited_out_at(pod, &it.filters));
    let deadline = deadline.max(overdue.reaches(LAST_DELETION)).max(waited_out_at.unwrap_or_default());
    let decision = if deadline > pass.now {
        Decision::pause(MoveState::Terminating, finding.message)
    } else {
        Decision::stuck(MoveState::Terminating, finding)
    };
    Some(decision.keeping([timer, overdue]).waking_at([deadline]))
}

fn is_on_a_dead_node(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> bool {
    pass.view.cluster.node_of(pod).is_some_and(|node| unreachable::is_dead(node, pass.now))
}

/// A webhook can accept an eviction and delete the pod only later.
pub(super) fn once_evicted(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Decision> {
    if !pass.writes.was_evicted(pod) {
        return None;
    }
    let timer = pass.timer(TimerKind::Terminating, &pod.meta);
    // It must be reported well before the eviction is forgotten, and so made again.
    let longest = Period(EVICTION_MEMORY.0 / 2);
    let deadline = timer.reaches(ready_timeout(pass, pod).min(longest));
    let decision = if deadline > pass.now {
        Decision::pause(MoveState::Terminating, "evicted")
    } else {
        let message = "its eviction was accepted, and it has not been deleted";
        let finding = Finding::about(Code::PodStuckTerminating, Severity::Blocking, pod.reference(), message);
        Decision::stuck(MoveState::Terminating, finding)
    };
    Some(decision.keeping([timer]).waking_at([deadline]).keeping_withdrawal())
}

fn ready_timeout(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Period {
    let requested = pass.orders.request_for(pod).map(|request| request.policy);
    requested.or_else(|| Some(Handover::on(pod)?.policy)).unwrap_or_default().ready_timeout
}
