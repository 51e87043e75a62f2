//! The first step for a pod that is not moving yet.

use decant_model::marks::{Cause, Handover, RetryAfter};
use decant_model::objects::{Pod, Stored};
use decant_model::policy::{Downtime, Policy};
use decant_model::quantity::tally;
use decant_model::text::count;
use decant_model::time::{Period, to_the_second};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::route::{self, EvictReason, Route};
use decant_rules::view::ClusterView;
use decant_rules::{advice, allowance, quota};

use super::memory::Clock;
use super::step::Step;
use super::turn::Turn;
use super::{Request, ending, evict, handover, scale};
use crate::action::Action;

/// How long a quota's status may take to show that a pod has gone.
pub(super) const QUOTA_LAG: Period = Period::seconds(2);

/// `fellows` are the family's ready pods that are asked for, this one among them.
pub(super) fn begin<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>, fellows: &[&Pod]) -> Step {
    let (view, pod, policy) = (turn.view, request.pod, &request.policy);
    turn.patience = policy.ready_timeout;
    if pod.is_terminating() {
        return await_exit(turn, pod);
    }
    if has_come_back(turn, pod) {
        let finding = advice::tolerates_cordon(&turn.replicas.object).at(Severity::Blocking);
        return if policy.downtime == Downtime::Any { Step::Idle } else { Step::Stuck(vec![finding]) };
    }
    // The handovers in flight have deadlines, and see to a replacement that lands on a leaving node.
    let is_replacement = turn.handed_over.iter().any(|(_, mark)| !mark.preexisting.include(pod));
    if is_replacement && turn.handed_over.iter().any(|(_, mark)| mark.deadline > view.now) {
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
                evict::plainly(turn, pod, policy, &EvictReason::NoSecondCopy(failure.at(Severity::Warning)))
            }
            _ => Step::Stuck(vec![failure]),
        };
    }
    match route::choose(view, pod, policy) {
        Route::Stay(finding) => Step::Stuck(vec![finding]),
        Route::Barred(finding) => ask_anyway(turn, pod, policy, finding),
        Route::Handover { cap } => hand_over(turn, request, cap),
        Route::Scale { extra } => scale_up(turn, request, fellows, extra),
        Route::Evict(EvictReason::Obstacle(finding)) if finding.code == Code::QuotaExceeded => {
            await_quota(turn, pod, &finding)
                .unwrap_or_else(|| evict::plainly(turn, pod, policy, &EvictReason::Obstacle(finding)))
        }
        Route::Evict(EvictReason::Obstacle(_) | EvictReason::Unsettled(_)) | Route::Wait(_)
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
    let (view, pod, policy) = (turn.view, request.pod, &request.policy);
    turn.patience = Period::FOREVER;
    let retry =
        turn.replicas.pods.iter().filter_map(|pod| RetryAfter::on(&pod.meta)).map(|retry| retry.time).max();
    if let Some(time) = retry.filter(|time| !turn.has_reached(*time)) {
        let (object, message) = (
            turn.replicas.object.clone(),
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
    match route::choose(view, pod, policy) {
        _ if turn.is_surging => Step::Pause("waiting for its workload's surge".to_owned()),
        Route::Handover { cap } => hand_over(turn, request, cap),
        Route::Scale { extra } => scale_up(turn, request, fellows, extra),
        Route::Wait(finding) | Route::Barred(finding) | Route::Stay(finding) => Step::Wait(vec![finding]),
        Route::Evict(plain) => {
            allowance::blocker(view, pod, policy, plain.extra()).map_or(Step::Idle, |it| Step::Wait(vec![it]))
        }
    }
}

fn scale_up<'a>(turn: &mut Turn<'_, 'a>, request: &Request<'a>, fellows: &[&Pod], extra: i32) -> Step {
    let Some(workload) = turn.replicas.workload else { return Step::Idle };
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
    let (replicas, now) = (std::rc::Rc::clone(&turn.replicas), turn.view.now);
    let notes = turn.notes();
    let back_home = replicas.pods.iter().filter(|pod| pod.is_active() && !ending::is_handed_over(pod));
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
    if let Some(finding) = quota::exceeded(turn.view, pod, Old::Running, &turn.ledger.copied) {
        turn.has_reached(QUOTA_LAG.after(turn.view.now));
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
    turn.handed_over.iter().any(|(_, mark)| mark.deadline > turn.view.now)
}

fn behind_siblings(turn: &mut Turn<'_, '_>, pod: &Pod) -> Step {
    // Moves in flight have deadlines of their own. One that is held, or whose patch is refused, has none.
    if has_moves_in_time(turn)
        || !turn.has_stalled_since(&pod.meta.uid, turn.memory.progress_of(&turn.replicas.id))
    {
        return Step::Pause("waiting for its turn: maxSurge caps the extra pods".to_owned());
    }
    let (object, message) = (
        turn.replicas.object.clone(),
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
    let is_transient = has_moves_in_time(turn) || will_free_quota(turn.view, &pod.meta.namespace);
    let may_clear = is_transient && !turn.has_stalled_since(&pod.meta.uid, turn.memory.last_progress());
    (may_clear || !is_transient && !turn.has_lasted(Clock::Obstructed, pod, QUOTA_LAG))
        .then(|| Step::Pause(format!("waiting for room in {}", finding.object)))
}

/// Whether a pod of the namespace is on its way out: terminating, or handed over with a replacement placed.
pub(crate) fn will_free_quota(view: &ClusterView<'_>, namespace: &str) -> bool {
    view.cluster.all_in::<Pod>(namespace).any(|pod| match pod.meta.deleted {
        Some(_) => advice::stuck_terminating(view, pod).is_none(),
        None => Handover::on(pod).filter(|mark| mark.deadline > view.now).is_some_and(|mark| {
            let replicas = view.workload_pods(pod);
            replicas.desired().is_some_and(|desired| replicas.active > desired)
                && replicas.pods.iter().any(|other| other.node.is_some() && !mark.preexisting.include(other))
        }),
    })
}

/// Asks only while the budget will refuse, so that asking cannot cost a ready pod.
fn ask_anyway(turn: &Turn<'_, '_>, pod: &Pod, policy: &Policy, finding: Finding) -> Step {
    let cluster = turn.view.cluster;
    // Another pod's replacement could open the budget between our look and our request.
    let may_open = cluster
        .budgets_of(pod)
        .iter()
        .flat_map(|it| cluster.pods_covered_by(it))
        .any(|it| Handover::on(it).is_some());
    if policy.downtime == Downtime::Never || may_open || !allowance::would_refuse(turn.view, pod, policy) {
        return Step::Wait(vec![finding]);
    }
    Step::write(Action::evict(pod, policy, "evicted"), "evicting").noting([finding])
}

pub(super) fn await_exit(turn: &mut Turn<'_, '_>, pod: &Pod) -> Step {
    let has_waited = turn.has_lasted(Clock::Terminating, pod, turn.patience);
    if let Some(overdue) = advice::overdue_at(pod) {
        turn.has_reached(overdue);
    }
    match advice::stuck_terminating(turn.view, pod) {
        Some(finding) if has_waited => Step::Stuck(vec![finding]),
        Some(finding) => Step::Pause(finding.message),
        None => Step::Pause("terminating".to_owned()),
    }
}

pub(super) fn note_departure(turn: &mut Turn<'_, '_>, pod: &Pod) {
    let replicas = std::rc::Rc::clone(&turn.replicas);
    let present = || replicas.pods.iter().map(|pod| pod.meta.uid.clone()).collect();
    turn.notes().departed.entry(pod.node.clone().unwrap_or_default()).or_insert_with(present);
}

/// Whether the pod replaces one that we took from the same node, so that moving it would never end.
fn has_come_back<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod) -> bool {
    /// A few pods can be scheduled just before the scheduler sees a cordon. More are being bound past it.
    const MOST_LATECOMERS: usize = 3;
    let tolerates = |node| pod.needs.tolerates_taints_of(node);
    let ignores_cordon = turn.view.cluster.node_of(pod).is_some_and(tolerates)
        || advice::bound_by_template(turn.view, pod).is_some();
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
