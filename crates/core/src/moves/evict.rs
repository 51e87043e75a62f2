//! Evicting a pod before its replacement runs, at a pace that its workload can bear.

use super::memory::{Clock, Refusal};
use super::{Step, Turn, start};
use crate::action::{Action, Outcome};
use crate::cluster::Scope;
use crate::family::{plight, tally};
use crate::finding::{Code, Finding, Severity};
use crate::fit::{Old, Placement, Room};
use crate::model::{Kind, Pod, Stored};
use crate::policy::{Downtime, Policy};
use crate::rules::{Plain, advice, budgets, downtime, room, settled};

pub(super) fn plainly<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod, policy: &Policy, plain: &Plain) -> Step {
    let survey = turn.survey;
    let hindrance = budgets::hindrance(survey, pod, policy, plain.extra());
    let mut warnings: Vec<_> =
        room::pinned(survey, pod).into_iter().chain(advice::do_not_disrupt(pod)).collect();
    if let Some(reason) = plain.finding() {
        if let Some(awaited) = awaited_replacement(turn, pod, policy) {
            return Step::Wait(Vec::from_iter(hindrance)).noting([awaited]);
        }
        warnings.push(reason.clone().at(Severity::Warning));
        if turn.family.ready - turn.evicting <= 1 {
            match last_ready(turn, pod, policy, plain) {
                Ok(warning) => warnings.push(warning),
                Err(step) => return step.noting(hindrance).noting([reason.clone()]),
            }
        }
        // A pod that is waiting to be asked for again must not hold up its siblings. Once it is due it
        // counts, even if its budget should refuse: that may have opened by the time we ask.
        let is_resting = |it: &Refusal| {
            it.retry_at() > survey.now
                && (it.outcome != Outcome::OverBudget || budgets::would_refuse(survey, pod, policy))
        };
        if !turn.memory.refusal(&Action::evict(pod, policy, "")).is_some_and(is_resting) {
            turn.evicting += 1;
            turn.ledger.displaced.push(pod);
        }
        if !turn.is_busy() {
            let serving = serving(turn);
            let notes = turn.notes();
            notes.owed = notes.owed.max(serving);
        }
    }
    start::note_departure(turn, pod);
    let message = match plain.finding() {
        Some(reason) => format!("evicted before its replacement: {}", reason.message),
        None => "evicted".to_owned(),
    };
    Step::write(Action::evict(pod, policy, message).warning_of(warnings), "evicting").noting(hindrance)
}

/// The warning with which the family's last ready pod may go, or the step to take if it may not.
fn last_ready<'a>(
    turn: &mut Turn<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    plain: &Plain,
) -> Result<Finding, Step> {
    let survey = turn.survey;
    let mut nowhere = None;
    let finding = downtime::last_ready(&turn.family, pod, policy.downtime, plain, || {
        // The scheduler's own word outranks our reckoning.
        let refused = plain.finding().filter(|finding| finding.code == Code::NoRoom).cloned();
        nowhere = refused.or_else(|| room::pinned(survey, pod)).or_else(|| {
            // Only this rare question needs the whole cluster's pods.
            survey.need(Kind::Pod, Scope::All);
            room::nowhere(survey, pod, &room_after_others(turn, pod))
        });
        nowhere.is_none()
    });
    let has_siblings_coming = turn.evicting > 0 && policy.downtime != Downtime::Any;
    if has_siblings_coming {
        return Err(Step::Pause("waiting for its siblings' replacements".to_owned()));
    }
    if !finding.blocks() {
        return Ok(finding);
    }
    let may_get_room = nowhere.as_ref().is_some_and(|it| it.code == Code::NoRoom);
    let may_clear = matches!(plain, Plain::Unsettled(_))
        || may_get_room && !turn.has_lasted(Clock::Obstructed, pod, policy.room_timeout);
    let findings = [finding].into_iter().chain(nowhere).collect();
    Err(if may_clear { Step::Wait(findings) } else { Step::Stuck(findings) })
}

/// The room that is left once every pod already on its way has taken its share.
fn room_after_others<'a>(turn: &Turn<'_, 'a>, pod: &'a Pod) -> Room<'a> {
    let survey = turn.survey;
    let is_on_its_way = |other: &&'a Pod| match other.node {
        None => other.is_active() && other.trouble.is_none(),
        Some(_) => {
            other.is_terminating() && survey.is_on_leaving_node(other) && survey.family(other).missing() > 0
        }
    };
    let mut placement = Placement::new(survey, &pod.node);
    for other in
        survey.cluster.all::<Pod>().filter(is_on_its_way).chain(turn.ledger.displaced.iter().copied())
    {
        placement.commit(other, &placement.find(other, Old::Gone));
    }
    placement.find(pod, Old::Gone)
}

fn is_serving(turn: &Turn<'_, '_>, pod: &Pod) -> bool {
    turn.family.is_available(pod, turn.survey.now) && turn.survey.cluster.service_awaiting(pod).is_none()
}

fn serving(turn: &Turn<'_, '_>) -> i32 {
    tally(turn.family.pods.iter().filter(|pod| is_serving(turn, pod)))
}

/// The replacement to wait for before another of the family's pods may go.
fn awaited_replacement<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod, policy: &Policy) -> Option<Finding> {
    let survey = turn.survey;
    let owed = turn.notes().owed;
    let family = &turn.family;
    let unplaced = tally(family.pods.iter().filter(|pod| pod.is_active() && pod.is_unschedulable()));
    let starting = tally(family.pods.iter().filter(|pod| settled::is_starting(survey, family, pod, policy)));
    // Those that our own evictions cost, or that anyone's did, as far as they can start.
    let ours = owed.min(family.desired().unwrap_or(owed)) - serving(turn) - unplaced;
    let coming = ours.max(starting.saturating_add(family.missing())).saturating_add(turn.evicting);
    let at_once =
        budgets::governing(survey, pod, policy).map_or(1, |budget| survey.budget(budget).tolerance().max(1));
    // However much a budget allows, the last ready pod waits for those on their way.
    let is_last = family.ready - turn.evicting <= 1 && policy.downtime != Downtime::Any;
    if coming < if is_last { 1 } else { at_once } {
        return None;
    }
    let laggard =
        family.pods.iter().find(|pod| pod.is_active() && !pod.is_unschedulable() && !is_serving(turn, pod));
    let (object, detail) = match (laggard, family.create_failure()) {
        (Some(pod), _) if pod.is_ready() => (pod.reference(), "it is not serving yet".to_owned()),
        (Some(pod), _) => (pod.reference(), format!("it {}", plight(pod))),
        (None, Some(failure)) => {
            (family.object.clone(), format!("it cannot create a replacement ({failure})"))
        }
        (None, None) => (family.object.clone(), "a replacement is still to be created".to_owned()),
    };
    let remedy = object.kubectl("describe");
    Some(Finding::new(
        Code::ReplacementNotReady,
        Severity::Waiting,
        object,
        detail + ", and the next pod waits for that",
        remedy,
    ))
}
