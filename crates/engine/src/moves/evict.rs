//! Evicting a pod before its replacement runs, at a pace that its workload can bear.

use decant_model::objects::{Kind, Pod, Stored};
use decant_model::policy::{Downtime, Policy};
use decant_model::quantity::tally;
use decant_model::state::Scope;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::{Old, Placement, Room};
use decant_rules::route::EvictReason;
use decant_rules::workload_pods::not_ready_reason;
use decant_rules::{advice, allowance, downtime, room, settled};

use super::memory::{Clock, Refusal};
use super::start;
use super::step::Step;
use super::turn::Turn;
use crate::action::{Action, Outcome};

pub(super) fn plainly<'a>(
    turn: &mut Turn<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    plain: &EvictReason,
) -> Step {
    let view = turn.view;
    let blocker = allowance::blocker(view, pod, policy, plain.extra());
    let mut warnings: Vec<_> =
        room::pinned(view, pod).into_iter().chain(advice::do_not_disrupt(pod)).collect();
    if let Some(reason) = plain.finding() {
        if let Some(awaited) = awaited_replacement(turn, pod, policy) {
            return Step::Wait(Vec::from_iter(blocker)).noting([awaited]);
        }
        warnings.push(reason.clone().at(Severity::Warning));
        if turn.replicas.ready - turn.evicting <= 1 {
            match last_ready(turn, pod, policy, plain) {
                Ok(warning) => warnings.push(warning),
                Err(step) => return step.noting(blocker).noting([reason.clone()]),
            }
        }
        // A pod that is waiting to be asked for again must not hold up its siblings. Once it is due it
        // counts, even if its budget should refuse: that may have opened by the time we ask.
        let is_resting = |it: &Refusal| {
            it.retry_at() > view.now
                && (it.outcome != Outcome::OverBudget || allowance::would_refuse(view, pod, policy))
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
    Step::write(Action::evict(pod, policy, message).warning_of(warnings), "evicting").noting(blocker)
}

/// The warning with which the family's last ready pod may go, or the step to take if it may not.
fn last_ready<'a>(
    turn: &mut Turn<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    plain: &EvictReason,
) -> Result<Finding, Step> {
    let view = turn.view;
    let mut nowhere = None;
    let finding = downtime::last_ready(&turn.replicas, pod, policy.downtime, plain, || {
        // The scheduler's own word outranks our reckoning.
        let refused = plain.finding().filter(|finding| finding.code == Code::NoRoom).cloned();
        nowhere = refused.or_else(|| room::pinned(view, pod)).or_else(|| {
            // Only this rare question needs the whole cluster's pods.
            view.need(Kind::Pod, Scope::All);
            room::nowhere(view, pod, &room_after_others(turn, pod))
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
    let may_clear = matches!(plain, EvictReason::Unsettled(_))
        || may_get_room && !turn.has_lasted(Clock::Obstructed, pod, policy.room_timeout);
    let findings = [finding].into_iter().chain(nowhere).collect();
    Err(if may_clear { Step::Wait(findings) } else { Step::Stuck(findings) })
}

/// The room that is left once every pod already on its way has taken its share.
fn room_after_others<'a>(turn: &Turn<'_, 'a>, pod: &'a Pod) -> Room<'a> {
    let view = turn.view;
    let is_on_its_way = |other: &&'a Pod| match other.node {
        None => other.is_active() && other.trouble.is_none(),
        Some(_) => {
            other.is_terminating()
                && view.is_on_leaving_node(other)
                && view.workload_pods(other).missing() > 0
        }
    };
    let mut placement = Placement::new(view, &pod.node);
    for other in view.cluster.all::<Pod>().filter(is_on_its_way).chain(turn.ledger.displaced.iter().copied())
    {
        placement.commit(other, &placement.find(other, Old::Gone));
    }
    placement.find(pod, Old::Gone)
}

fn is_serving(turn: &Turn<'_, '_>, pod: &Pod) -> bool {
    turn.replicas.is_available(pod, turn.view.now) && turn.view.cluster.service_awaiting(pod).is_none()
}

fn serving(turn: &Turn<'_, '_>) -> i32 {
    tally(turn.replicas.pods.iter().filter(|pod| is_serving(turn, pod)))
}

/// The replacement to wait for before another of the family's pods may go.
fn awaited_replacement<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod, policy: &Policy) -> Option<Finding> {
    let view = turn.view;
    let owed = turn.notes().owed;
    let replicas = &turn.replicas;
    let unplaced = tally(replicas.pods.iter().filter(|pod| pod.is_active() && pod.is_unschedulable()));
    let starting =
        tally(replicas.pods.iter().filter(|pod| settled::is_starting(view, replicas, pod, policy)));
    // Those that our own evictions cost, or that anyone's did, as far as they can start.
    let ours = owed.min(replicas.desired().unwrap_or(owed)) - serving(turn) - unplaced;
    let coming = ours.max(starting.saturating_add(replicas.missing())).saturating_add(turn.evicting);
    let at_once =
        allowance::governing(view, pod, policy).map_or(1, |budget| view.budget(budget).tolerance().max(1));
    // However much a budget allows, the last ready pod waits for those on their way.
    let is_last = replicas.ready - turn.evicting <= 1 && policy.downtime != Downtime::Any;
    if coming < if is_last { 1 } else { at_once } {
        return None;
    }
    let laggard =
        replicas.pods.iter().find(|pod| pod.is_active() && !pod.is_unschedulable() && !is_serving(turn, pod));
    let (object, detail) = match (laggard, replicas.create_failure()) {
        (Some(pod), _) if pod.is_ready() => (pod.reference(), "it is not serving yet".to_owned()),
        (Some(pod), _) => (pod.reference(), format!("it {}", not_ready_reason(pod))),
        (None, Some(failure)) => {
            (replicas.object.clone(), format!("it cannot create a replacement ({failure})"))
        }
        (None, None) => (replicas.object.clone(), "a replacement is still to be created".to_owned()),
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
