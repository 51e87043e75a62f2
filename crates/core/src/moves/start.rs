//! The first step for a pod that is not moving yet.

use super::memory::Clock;
use super::{Request, Step, Turn, ending, evict, handover};
use crate::action::Action;
use crate::family::tally;
use crate::finding::{Code, Finding, Severity};
use crate::fit::{Old, quota};
use crate::marks::Handover;
use crate::model::{Pod, Stored};
use crate::policy::{Downtime, Policy};
use crate::rules::{self, Plain, Route, advice, budgets};
use crate::survey::Survey;
use crate::time::Period;

/// How long a quota's status may take to show that a pod has gone.
pub(super) const QUOTA_LAG: Period = Period::seconds(2);

pub(super) fn begin<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>) -> Step {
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
        return behind_siblings(turn);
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
        Route::Evict(Plain::Obstacle(finding)) if finding.code == Code::QuotaExceeded => {
            await_quota(turn, pod, &finding)
                .unwrap_or_else(|| evict::plainly(turn, pod, policy, &Plain::Obstacle(finding)))
        }
        Route::Evict(Plain::Obstacle(_) | Plain::Unsettled(_)) | Route::Wait(_)
            if has_moves_in_time(turn) =>
        {
            behind_siblings(turn)
        }
        Route::Wait(finding) => Step::Wait(vec![finding]),
        Route::Evict(plain) => evict::plainly(turn, pod, policy, &plain),
    }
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
        return behind_siblings(turn);
    }
    if let Some(finding) = quota::exceeded(turn.survey, pod, Old::Running, &turn.ledger.copied) {
        turn.has_reached(QUOTA_LAG.after(turn.survey.now));
        return Step::Wait(vec![finding.at(Severity::Waiting)]);
    }
    if turn.ledger.spare_extra_pods <= 0 {
        let message = "as many extra pods are running as --max-extra-pods allows";
        let remedy = "decant restore --all  # ends moves that nobody is looking after";
        let finding = Finding::new(Code::ExtraPodLimit, Severity::Waiting, pod.reference(), message, remedy);
        return match turn.has_stalled_since(pod, turn.memory.last_progress()) {
            true => Step::Stuck(vec![finding]),
            false => Step::Pause(message.to_owned()),
        };
    }
    turn.starting += 1;
    if !turn.is_busy() {
        turn.ledger.spare_extra_pods -= 1;
    }
    turn.ledger.copied.push(pod);
    note_departure(turn, pod);
    Step::write(handover::begin(turn, request), "handing over")
}

fn has_moves_in_time(turn: &Turn<'_, '_>) -> bool {
    turn.handed_over.iter().any(|(_, mark)| mark.deadline > turn.survey.now)
}

fn behind_siblings(turn: &Turn<'_, '_>) -> Step {
    match turn.handed_over.first() {
        Some((held, _)) if !has_moves_in_time(turn) && turn.starting == 0 => {
            Step::Wait(vec![handover::hold(held, "its move is past its deadline").at(Severity::Waiting)])
        }
        _ => Step::Pause("waiting for its turn: maxSurge caps the extra pods".to_owned()),
    }
}

/// Waits while the quota is full only because other pods are on the move.
fn await_quota(turn: &mut Turn<'_, '_>, pod: &Pod, finding: &Finding) -> Option<Step> {
    let is_transient = has_moves_in_time(turn) || will_free_quota(turn.survey, &pod.meta.namespace);
    (is_transient || !turn.has_lasted(Clock::Obstructed, pod, QUOTA_LAG))
        .then(|| Step::Pause(format!("waiting for room in {}", finding.object)))
}

/// Whether a pod of the namespace is on its way out: terminating, or handed over with a replacement placed.
pub(super) fn will_free_quota(survey: &Survey<'_>, namespace: &str) -> bool {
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
    if policy.downtime == Downtime::Never || !budgets::would_refuse(turn.survey, pod, policy) {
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
fn has_come_back<'a>(turn: &Turn<'_, 'a>, pod: &'a Pod) -> bool {
    let ignores_cordon = pod.tolerates_cordon() || advice::bound_by_template(turn.survey, pod).is_some();
    let departed =
        pod.node.as_ref().and_then(|node| turn.memory.families.get(&turn.family.id)?.departed.get(node));
    ignores_cordon && departed.is_some_and(|present| !present.contains(&pod.meta.uid))
}
