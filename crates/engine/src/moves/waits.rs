//! Waits that several kinds of move share.

use decant_model::marks::Surge;
use decant_model::objects::Pod;
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity};

use super::decision::Decision;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::timers::{Timer, TimerKind};

/// Longer than a StatefulSet takes to recreate a member that has just gone.
pub(super) const RECREATION: Period = Period::seconds(2);

/// A wait that is nobody's fault, and so has no findings until it has lasted too long.
pub(super) fn pause_until_stalled(
    pass: &WorkloadPass<'_, '_>,
    timer: Option<Timer>,
    patience: Period,
    reason: &str,
    blocker: impl FnOnce() -> Finding,
) -> Decision {
    let deadline = timer.map(|timer| timer.reaches(patience));
    let decision = match deadline {
        Some(deadline) if deadline <= pass.now => Decision::stuck(MoveState::Queued, blocker()),
        _ => Decision::pause(MoveState::Queued, reason),
    };
    decision.keeping(timer).waking_at(deadline)
}

/// A short pause once a wait for room is over, if that wait has armed this timer. Room that has just appeared may be
/// the place of a pod that has gone and is about to be recreated.
pub(super) fn confirm_room(pass: &WorkloadPass<'_, '_>, pod: &Pod, kind: TimerKind) -> Option<Decision> {
    let timer = pass.timers.kept(kind, &pod.meta.uid, pass.now)?;
    let until = timer.reaches(RECREATION);
    let pause = Decision::pause(MoveState::Queued, "room has appeared for it");
    (until > pass.now).then(|| pause.keeping([timer]).waking_at([until]))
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
    pause_until_stalled(pass, timer, request.patience(), reason, || {
        let message = "the move of another of its pods has stalled, and the rest wait behind it";
        Finding::about(Code::ExtraPodLimit, Severity::Blocking, pass.replicas.object.clone(), message)
    })
}
