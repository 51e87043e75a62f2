//! The first step for a pod that is not moving yet.

use super::memory::Clock;
use super::{Request, Step, Turn, ending, evict, handover, scale};
use crate::action::Action;
use crate::family::tally;
use crate::finding::{Code, Finding, Severity};
use crate::fit::{Old, quota};
use crate::marks::{Cause, Handover, RetryAfter};
use crate::model::{Pod, Stored};
use crate::policy::{Downtime, Policy};
use crate::rules::{self, Plain, Route, advice, budgets};
use crate::survey::Survey;
use crate::text::count;
use crate::time::{Period, to_the_second};

/// How long a quota's status may take to show that a pod has gone.
pub(super) const QUOTA_LAG: Period = Period::seconds(2);

/// `fellows` are the family's ready pods that are asked for, this one among them.
pub(super) fn begin<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>, fellows: &[&Pod]) -> Step {
    let (survey, pod, policy) = (turn.survey, request.pod, &request.policy);
    turn.patience = policy.ready_timeout;
    if pod.is_terminating() {
        return await_exit(turn, pod);
    }
    if has_come_back(turn, pod) {
        let finding = advice::tolerates_cordon(&turn.family.object).at(Severity::Blocking);
        return if policy.downtime == Downtime::Any { Step::Idle } else { Step::Stuck(vec![finding]) };
    }
    // The handovers in flight have deadlines, and see to a replacement that lands on a leaving node.
    let is_replacement = turn.handed_over.iter().any(|(_, mark)| !mark.elders.include(pod));
    if is_replacement && turn.handed_over.iter().any(|(_, mark)| mark.deadline > survey.now) {
        return behind_siblings(turn, pod);
    }
    if turn.is_surging && pod.is_ready() && turn.notes().failure.is_none() {
        return Step::Pause("waiting for its workload's surge".to_owned());
    }
    if request.cause != Cause::Drain {
        return assist(turn, request, fellows);
    }
    if let Some(failure) = failure(turn).filter(|_| pod.is_ready()) {
        return match policy.downtime {
            Downtime::Any => {
                evict::plainly(turn, pod, policy, &Plain::NoSecondCopy(failure.at(Severity::Warning)))
            }
            _ => Step::Stuck(vec![failure]),
        };
    }
    match rules::route(survey, pod, policy) {
        Route::Stay(finding) => Step::Stuck(vec![finding]),
        Route::Barred(finding) => ask_anyway(turn, pod, policy, finding),
        Route::Handover { cap } => hand_over(turn, request, cap),
        Route::Scale { extra } => scale_up(turn, request, fellows, extra),
        Route::Evict(Plain::Obstacle(finding)) if finding.code == Code::QuotaExceeded => {
            await_quota(turn, pod, &finding)
                .unwrap_or_else(|| evict::plainly(turn, pod, policy, &Plain::Obstacle(finding)))
        }
        Route::Evict(Plain::Obstacle(_) | Plain::Unsettled(_)) | Route::Wait(_)
            if has_moves_in_time(turn) =>
        {
            behind_siblings(turn, pod)
        }
        Route::Wait(finding) => Step::Wait(vec![finding]),
        Route::Evict(plain) => evict::plainly(turn, pod, policy, &plain),
    }
}

/// In someone else's drain we only add pods. Whatever else a pod needs is for them to do or wait for.
fn assist<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>, fellows: &[&Pod]) -> Step {
    let (survey, pod, policy) = (turn.survey, request.pod, &request.policy);
    turn.patience = Period::FOREVER;
    let retry =
        turn.family.pods.iter().filter_map(|pod| RetryAfter::on(&pod.meta)).map(|retry| retry.time).max();
    if let Some(time) = retry.filter(|time| !turn.has_reached(*time)) {
        let (object, message) = (
            turn.family.object.clone(),
            format!("a move failed, and the next try is at {}", to_the_second(time)),
        );
        return Step::Wait(vec![Finding::new(
            Code::RetryPending,
            Severity::Blocking,
            object.clone(),
            message,
            object.kubectl("describe"),
        )]);
    }
    turn.notes().failure = None;
    match rules::route(survey, pod, policy) {
        _ if turn.is_surging => Step::Pause("waiting for its workload's surge".to_owned()),
        Route::Handover { cap } => hand_over(turn, request, cap),
        Route::Scale { extra } => scale_up(turn, request, fellows, extra),
        Route::Wait(finding) | Route::Barred(finding) | Route::Stay(finding) => Step::Wait(vec![finding]),
        Route::Evict(plain) => budgets::hindrance(survey, pod, policy, plain.extra())
            .map_or(Step::Idle, |it| Step::Wait(vec![it])),
    }
}

fn scale_up<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>, fellows: &[&Pod], extra: i32) -> Step {
    let Some(workload) = turn.family.workload else { return Step::Idle };
    if let Some(wait) = reserve(turn, request.pod, extra) {
        return wait;
    }
    turn.is_surging = true;
    scale::begin(turn, workload, request, fellows, extra)
}

/// Takes extra pods out of `--max-extra-pods`, or returns the wait for them.
fn reserve(turn: &mut Turn<'_, '_>, pod: &Pod, extra: i32) -> Option<Step> {
    if turn.ledger.spare_extra_pods >= extra {
        // The writes of a busy lane have been counted already.
        turn.ledger.spare_extra_pods -= if turn.is_busy() { 0 } else { extra };
        return None;
    }
    let message = format!("--max-extra-pods leaves no room for {}", count(extra, "more pod"));
    let remedy = "decant restore --all  # ends moves that nobody is looking after";
    let finding = Finding::new(Code::ExtraPodLimit, Severity::Waiting, pod.reference(), &message, remedy);
    let has_stalled = turn.has_stalled_since(&pod.meta.uid, turn.memory.last_progress());
    Some(if has_stalled { Step::Stuck(vec![finding]) } else { Step::Pause(message) })
}

/// Why a handover of this family has failed, whichever process it was that handed the pod back.
fn failure(turn: &mut Turn<'_, '_>) -> Option<Finding> {
    let (family, now) = (std::rc::Rc::clone(&turn.family), turn.survey.now);
    let notes = turn.notes();
    let back_home = family.pods.iter().filter(|pod| pod.is_active() && !ending::is_handed_over(pod));
    let overdue =
        back_home.filter_map(|pod| notes.watched.get(&pod.meta.uid)).find(|(deadline, _)| *deadline <= now);
    notes.failure = notes.failure.take().or_else(|| Some(overdue?.1.clone()));
    notes.failure.clone()
}

fn hand_over<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>, cap: i32) -> Step {
    let pod = request.pod;
    if tally(&turn.handed_over).saturating_add(turn.starting) >= cap {
        return behind_siblings(turn, pod);
    }
    if let Some(finding) = quota::exceeded(turn.survey, pod, Old::Running, &turn.ledger.copied) {
        turn.has_reached(QUOTA_LAG.after(turn.survey.now));
        return Step::Wait(vec![finding.at(Severity::Waiting)]);
    }
    if let Some(wait) = reserve(turn, pod, 1) {
        return wait;
    }
    turn.starting += 1;
    turn.ledger.copied.push(pod);
    note_departure(turn, pod);
    Step::write(handover::begin(turn, request), "handing over")
}

fn has_moves_in_time(turn: &Turn<'_, '_>) -> bool {
    turn.handed_over.iter().any(|(_, mark)| mark.deadline > turn.survey.now)
}

fn behind_siblings(turn: &mut Turn<'_, '_>, pod: &Pod) -> Step {
    // Moves in flight have deadlines of their own. One that is held, or whose patch is refused, has none.
    if has_moves_in_time(turn)
        || !turn.has_stalled_since(&pod.meta.uid, turn.memory.progress_of(&turn.family.id))
    {
        return Step::Pause("waiting for its turn: maxSurge caps the extra pods".to_owned());
    }
    let (object, message) = (
        turn.family.object.clone(),
        "the move of another of its pods has stalled, and the rest wait behind it",
    );
    Step::Stuck(vec![Finding::new(
        Code::ExtraPodLimit,
        Severity::Blocking,
        object.clone(),
        message,
        object.kubectl("describe"),
    )])
}

/// Waits while the quota is full only because other pods are on the move.
fn await_quota(turn: &mut Turn<'_, '_>, pod: &Pod, finding: &Finding) -> Option<Step> {
    let is_transient = has_moves_in_time(turn) || will_free_quota(turn.survey, &pod.meta.namespace);
    let may_clear = is_transient && !turn.has_stalled_since(&pod.meta.uid, turn.memory.last_progress());
    (may_clear || !is_transient && !turn.has_lasted(Clock::Obstructed, pod, QUOTA_LAG))
        .then(|| Step::Pause(format!("waiting for room in {}", finding.object)))
}

/// Whether a pod of the namespace is on its way out: terminating, or handed over with a replacement placed.
pub(crate) fn will_free_quota(survey: &Survey<'_>, namespace: &str) -> bool {
    survey.cluster.all_in::<Pod>(namespace).any(|pod| match pod.meta.deleted {
        Some(_) => advice::stuck_terminating(survey, pod).is_none(),
        None => Handover::on(pod).filter(|mark| mark.deadline > survey.now).is_some_and(|mark| {
            let family = survey.family(pod);
            family.desired().is_some_and(|desired| family.active > desired)
                && family.pods.iter().any(|other| other.node.is_some() && !mark.elders.include(other))
        }),
    })
}

/// Asks only while the budget will refuse, so that asking cannot cost a ready pod.
fn ask_anyway(turn: &Turn<'_, '_>, pod: &Pod, policy: &Policy, finding: Finding) -> Step {
    let cluster = turn.survey.cluster;
    // Another pod's replacement could open the budget between our look and our request.
    let may_open = cluster
        .budgets_of(pod)
        .iter()
        .flat_map(|it| cluster.pods_covered_by(it))
        .any(|it| Handover::on(it).is_some());
    if policy.downtime == Downtime::Never || may_open || !budgets::would_refuse(turn.survey, pod, policy) {
        return Step::Wait(vec![finding]);
    }
    Step::write(Action::evict(pod, policy, "evicted"), "evicting").noting([finding])
}

pub(super) fn await_exit(turn: &mut Turn<'_, '_>, pod: &Pod) -> Step {
    let has_waited = turn.has_lasted(Clock::Terminating, pod, turn.patience);
    if let Some(overdue) = advice::overdue_at(pod) {
        turn.has_reached(overdue);
    }
    match advice::stuck_terminating(turn.survey, pod) {
        Some(finding) if has_waited => Step::Stuck(vec![finding]),
        Some(finding) => Step::Pause(finding.message),
        None => Step::Pause("terminating".to_owned()),
    }
}

pub(super) fn note_departure(turn: &mut Turn<'_, '_>, pod: &Pod) {
    let family = std::rc::Rc::clone(&turn.family);
    let present = || family.pods.iter().map(|pod| pod.meta.uid.clone()).collect();
    turn.notes().departed.entry(pod.node.clone().unwrap_or_default()).or_insert_with(present);
}

/// Whether the pod replaces one that we took from the same node, so that moving it would never end.
fn has_come_back<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod) -> bool {
    /// A few pods can be scheduled just before the scheduler sees a cordon. More are being bound past it.
    const MOST_LATECOMERS: usize = 3;
    let tolerates = |node| pod.needs.tolerates_taints_of(node);
    let ignores_cordon = turn.survey.cluster.node_of(pod).is_some_and(tolerates)
        || advice::bound_by_template(turn.survey, pod).is_some();
    let notes = turn.notes();
    if pod
        .node
        .as_ref()
        .and_then(|node| notes.departed.get(node))
        .is_none_or(|present| present.contains(&pod.meta.uid))
    {
        return false;
    }
    notes.returned.insert(pod.meta.uid.clone());
    ignores_cordon || notes.returned.len() > MOST_LATECOMERS
}
