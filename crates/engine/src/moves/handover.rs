//! A handover from first write to last.
//!
//! The pod's controller reference is moved from its ReplicaSet to the Deployment. The ReplicaSet then
//! starts a replacement, while the pod goes on serving and counting in its budget.

use decant_model::keys;
use decant_model::marks::{self, Cause, Handover, PreexistingPods, Requested, RetryAfter, Returned};
use decant_model::objects::{Kind, ObjectRef, Owner, Pod, ScaleUp, Stored, Trouble, Workload};
use decant_model::state::Scope;
use decant_model::text::shell_word;
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::route::EvictReason;
use decant_rules::{advice, allowance, quota, room};
use serde_json::{Value, json};

use super::ending::{self, Ending};
use super::gate::Gate;
use super::memory::Clock;
use super::step::Step;
use super::turn::Turn;
use super::{Request, evict, start};
use crate::action::{Action, ActionKind, Patch, Recheck};

/// Low enough to lose to any sibling, and far from the value at which Karpenter stops counting a pod.
const DELETION_COST: &str = "-1000";
/// How long giving up waits for EndpointSlices or a budget's status to catch up with a Ready replacement.
const CATCH_UP: Period = Period::seconds(5);

pub(super) fn begin(turn: &Turn<'_, '_>, request: &Request<'_>) -> Action {
    let (pod, now) = (request.pod, turn.view.now);
    let mark = Handover {
        cause: request.cause.clone(),
        started: now,
        deadline: request.policy.ready_timeout.after(now),
        policy: request.policy,
        replica_set: pod.meta.controller.as_deref().cloned().unwrap_or_default(),
        preexisting: PreexistingPods::among(&turn.replicas.pods),
        // cluster-autoscaler would take a pod that a Deployment controls for an unreplicated one.
        added_safe_to_evict: !pod.meta.annotations.has(keys::SAFE_TO_EVICT),
        failures: RetryAfter::on(&pod.meta).map_or(0, |retry| retry.failures),
        returned: None,
    };
    let deployment = turn.replicas.workload.map(|deployment| deployment.as_owner()).unwrap_or_default();
    let mut patch =
        reparent(pod, &deployment).annotate(keys::MOVE, marks::encode(&mark)).unannotate(keys::RETRY_AFTER);
    if mark.added_safe_to_evict {
        patch = patch.annotate(keys::SAFE_TO_EVICT, "true");
    }
    Action::on_pod(ActionKind::HandedOver, pod, patch, "starting its replacement")
        .warning_of(advice::do_not_disrupt(pod))
}

/// Owner references merge by UID, so any other owners stay.
fn reparent(pod: &Pod, to: &Owner) -> Patch {
    let from = pod.meta.controller.as_ref().map(|owner| &owner.uid);
    Patch::default().set(&["metadata", "ownerReferences"], json!([{"$patch": "delete", "uid": from}, to]))
}

/// The next step for a pod that carries one of our marks.
pub(super) fn tend<'a>(
    turn: &mut Turn<'_, 'a>,
    pod: &'a Pod,
    request: Option<&Request<'a>>,
    is_abandoned: bool,
) -> Step {
    let Some(mark) = Handover::on(pod) else { return expire_marks(turn, pod, request, is_abandoned) };
    turn.patience = request.map_or(mark.policy, |request| request.policy).ready_timeout;
    if pod.is_terminating() {
        return start::await_exit(turn, pod);
    }
    if !ending::is_handed_over(pod) {
        return clean_up(turn, pod, &mark);
    }
    if !pod.is_active() {
        return Step::write(Action::evict(pod, &mark.policy, "evicted: it has finished"), "evicting");
    }
    let gate = Gate::of(turn.view, &turn.replicas, &turn.handed_over, pod);
    let has_served = matches!(gate, Gate::Open) && turn.has_lasted(Clock::Serving, pod, mark.policy.settle);
    if is_abandoned || !cause_holds(turn, pod, &mark.cause) {
        return give_up(turn, pod, &mark, has_served, None);
    }
    if let Gate::Misplaced(replacement) = gate
        && turn
            .view
            .cluster
            .node_of(replacement)
            .is_some_and(|node| replacement.needs.tolerates_taints_of(node))
    {
        let failure = advice::tolerates_cordon(&turn.replicas.object).at(Severity::Blocking);
        return give_up(turn, pod, &mark, true, Some(failure));
    }
    if turn.has_reached(mark.deadline) {
        // A deadline that passed while nobody was looking says nothing about the workload.
        let was_watched = turn.notes().watched.contains_key(&pod.meta.uid);
        let failure = was_watched.then(|| gate.failure(&turn.replicas, &mark));
        return give_up(turn, pod, &mark, has_served, failure);
    }
    let outlook = (mark.deadline, gate.failure(&turn.replicas, &mark));
    turn.notes().watched.insert(pod.meta.uid.clone(), outlook);
    let waiting = Step::Pause(gate.reason(&turn.replicas));
    match gate {
        Gate::Open if has_served => finish(turn, pod, &mark),
        Gate::Open => Step::Pause(format!("the replacement serves; settling for {}", mark.policy.settle)),
        Gate::Misplaced(replacement) => reschedule(turn, pod, replacement, &mark).unwrap_or(waiting),
        // In someone else's drain, a plain eviction is theirs to make.
        Gate::Missing | Gate::NotReady(_) if mark.cause == Cause::Drain => {
            without_room(turn, pod, &mark, &gate).unwrap_or(waiting)
        }
        _ => waiting,
    }
}

pub(super) fn cause_holds(turn: &Turn<'_, '_>, pod: &Pod, cause: &Cause) -> bool {
    // The marker may be one that only the process that began the move was told about.
    let has_marker = |marker| turn.view.cluster.node_of(pod).is_some_and(|node| node.has_taint(marker));
    match cause {
        Cause::Eviction => Requested::on(pod).is_some(),
        Cause::Marker(marker) if has_marker(marker) => true,
        _ => turn.view.is_on_leaving_node(pod),
    }
}

fn finish<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod, mark: &Handover) -> Step {
    if Ending::of(&turn.replicas, &turn.handed_over, pod, turn.view.now) == Some(Ending::HandBack) {
        return Step::write(hand_back(turn, pod, mark, false), "handing back");
    }
    let action = Action::evict(pod, &mark.policy, "evicted: its replacement serves");
    // Only the handover's own deadline ends this wait.
    turn.patience = Period::FOREVER;
    // The extra pod is here, though the budget's status may not show it yet.
    let blocker =
        allowance::blocker(turn.view, pod, &mark.policy, allowance::Extra::Coming { opens_zero: true });
    Step::write(action, "evicting").noting(blocker)
}

/// Evicts a replacement that landed on a leaving node, so that its ReplicaSet tries again elsewhere.
fn reschedule(turn: &mut Turn<'_, '_>, pod: &Pod, replacement: &Pod, mark: &Handover) -> Option<Step> {
    let is_first = turn.handed_over.first().is_some_and(|(first, _)| first.meta.uid == pod.meta.uid);
    // Another process that has not seen the cordon yet may be evicting the old pod right now.
    let is_spare = !replacement.is_ready()
        || turn.replicas.desired().is_some_and(|desired| turn.replicas.ready > desired)
            && turn.has_lasted(Clock::Misplaced, replacement, CATCH_UP);
    let action = || Action::evict(replacement, &mark.policy, "evicted: it landed on a node that is leaving");
    (is_first && is_spare).then(|| Step::write(action(), "moving its replacement on"))
}

/// Falls back on a plain eviction once a replacement has had its time to find room.
///
/// The pod is evicted as it is. Handing it back first would only delete the waiting replacement and make another.
fn without_room<'a>(turn: &mut Turn<'_, 'a>, pod: &'a Pod, mark: &Handover, gate: &Gate<'a>) -> Option<Step> {
    let (view, policy) = (turn.view, &mark.policy);
    let (reason, patience) = match gate {
        Gate::NotReady(replacement @ Pod { trouble: Some(Trouble::Unschedulable(message)), .. }) => {
            let namespace = &pod.meta.namespace;
            let can_tell = view.need(Kind::ScaleUp, Scope::namespace(namespace));
            let is_answered = |it: &ScaleUp| it.pod.as_ref() == Some(&replacement.meta.uid);
            match room::own_neighbour_rules(view, pod) {
                Some(obstacle) => (obstacle, Period::ZERO),
                None if !can_tell || view.cluster.all_in(namespace).any(is_answered) => return None,
                None => (room::no_room(view, pod, message), policy.room_timeout),
            }
        }
        Gate::Missing => {
            let failure =
                turn.replicas.create_failure().filter(|failure| failure.contains("exceeded quota"))?;
            // A ReplicaSet backs off, so its last failure can outlast the shortage.
            let reason = match view.cluster.knows(Kind::Quota, &pod.meta.namespace) {
                true => quota::exceeded(view, pod, Old::Running, &[])?,
                false => Finding { code: Code::QuotaExceeded, ..room::no_room(view, pod, failure) },
            };
            if start::will_free_quota(view, &pod.meta.namespace) {
                return None;
            }
            (reason, start::QUOTA_LAG)
        }
        _ => return None,
    };
    if !turn.has_lasted(Clock::NoRoom, pod, patience) || allowance::would_refuse(view, pod, policy) {
        return None;
    }
    Some(evict::plainly(turn, pod, policy, &EvictReason::Obstacle(reason)))
        .filter(|step| matches!(step, Step::Write { .. }))
}

/// Ends the move in whichever direction loses no ready pod.
fn give_up<'a>(
    turn: &mut Turn<'_, 'a>,
    pod: &'a Pod,
    mark: &Handover,
    has_served: bool,
    failure: Option<Finding>,
) -> Step {
    let has_waited =
        turn.has_lasted(Clock::GivingUp, pod, Period(CATCH_UP.0 + mark.policy.settle.min(CATCH_UP).0));
    let action = match Ending::of(&turn.replicas, &turn.handed_over, pod, turn.view.now) {
        Some(Ending::Evict) if has_served || has_waited => rechecked(
            turn,
            Action::evict(pod, &mark.policy, "evicted: its replacement is ready"),
            Ending::Evict,
        ),
        Some(Ending::HandBack) => {
            if failure.is_some() {
                turn.notes().failure.clone_from(&failure);
            }
            // A drain reports the failure as the pod's own; nobody else would.
            hand_back(turn, pod, mark, failure.is_some())
                .warning_of(failure.filter(|_| mark.cause != Cause::Drain))
        }
        // A younger move's ending, or a moment's lag, may yet decide this one.
        _ if !has_waited => return Step::Pause("finishing its move".to_owned()),
        _ => {
            let reason = "its ReplicaSet no longer wants it, and the Deployment is not available without it";
            return Step::Stuck(vec![hold(pod, reason)]).noting(failure);
        }
    };
    let refusal = turn.memory.refusal(&action).and_then(|refusal| refusal.finding(&action));
    match refusal.filter(|_| has_waited) {
        Some(refusal) => Step::Held { action: Box::new(action), finding: hold(pod, &refusal.message) },
        None => {
            turn.patience = Period::FOREVER;
            Step::write(action, "finishing its move")
        }
    }
}

pub(crate) fn held(pod: &ObjectRef, node: &str, reason: &str) -> Finding {
    let message = format!("it is still running as an extra pod: {reason}");
    let remedy = format!("decant restore {}  # once that is mended", shell_word(node));
    Finding::new(Code::PodHeld, Severity::Blocking, pod.clone(), message, remedy)
}

pub(super) fn hold(pod: &Pod, reason: &str) -> Finding {
    held(&pod.reference(), pod.node.as_deref().unwrap_or_default(), reason)
}

fn hand_back(turn: &Turn<'_, '_>, pod: &Pod, mark: &Handover, has_failed: bool) -> Action {
    let recorded = Some(mark.replica_set.clone()).filter(|owner| !owner.uid.is_empty());
    let rebuilt = |set: &Workload| Owner { block_owner_deletion: Some(true), ..set.as_owner() };
    let mut home =
        recorded.or_else(|| ending::home(&turn.replicas, pod, mark).map(rebuilt)).unwrap_or_default();
    // Some clusters let few users set this field, and getting the pod home matters more.
    if turn.memory.has_failed(&pod.meta.uid, ActionKind::HandedBack) {
        home.block_owner_deletion = None;
    }
    let returned = Returned { deletion_cost: pod.meta.annotations.get(keys::DELETION_COST).cloned() };
    // With the low cost, the ReplicaSet sheds this pod rather than a replacement that turns Ready meanwhile.
    let mut patch = (reparent(pod, &home).annotate(keys::DELETION_COST, DELETION_COST))
        .annotate(keys::MOVE, marks::encode(&Handover { returned: Some(returned), ..mark.clone() }));
    // No unattended controller starts anything on a node that Decant cordoned.
    if has_failed && !turn.view.cluster.node_of(pod).is_some_and(|node| node.has_our_cordon()) {
        patch = patch
            .annotate(keys::RETRY_AFTER, marks::encode(&RetryAfter::following(mark.failures, turn.view.now)));
    }
    rechecked(
        turn,
        Action::on_pod(ActionKind::HandedBack, pod, patch, "handed back to its ReplicaSet"),
        Ending::HandBack,
    )
}

fn rechecked(turn: &Turn<'_, '_>, action: Action, ending: Ending) -> Action {
    let recheck = |it: &Workload| Recheck::Ending {
        deployment: it.meta.name.clone(),
        selector: it.selector.clone(),
        ending,
    };
    Action { recheck: turn.replicas.workload.map(recheck), ..action }
}

/// Takes our marks off a pod that is back with its ReplicaSet, once that has shed its surplus.
fn clean_up(turn: &mut Turn<'_, '_>, pod: &Pod, mark: &Handover) -> Step {
    if turn.replicas.has_surplus && pod.is_active() {
        return Step::Wait(vec![
            hold(pod, "its ReplicaSet has not removed the surplus pod yet").at(Severity::Waiting),
        ]);
    }
    let annotations = &pod.meta.annotations;
    let mut patch = Patch::default().unannotate(keys::MOVE);
    if let Some(returned) =
        mark.returned.as_ref().filter(|_| annotations.is(keys::DELETION_COST, DELETION_COST))
    {
        patch = patch.annotate(keys::DELETION_COST, &returned.deletion_cost);
    }
    if mark.added_safe_to_evict && annotations.is(keys::SAFE_TO_EVICT, "true") {
        patch = patch.annotate(keys::SAFE_TO_EVICT, Value::Null);
    }
    Step::write(Action::on_pod(ActionKind::Unmarked, pod, patch, "marks removed"), "removing our marks")
}

/// Removes a retry-after mark once its node is staying, a request once it is old, and both if a person takes over.
fn expire_marks(
    turn: &mut Turn<'_, '_>,
    pod: &Pod,
    request: Option<&Request<'_>>,
    is_abandoned: bool,
) -> Step {
    let is_our_own = turn.notes().failure.is_some();
    let is_taken_over =
        !is_our_own && (is_abandoned || request.is_some_and(|request| request.cause == Cause::Drain));
    let requested = Requested::on(pod);
    let mut patch = Patch::default();
    if RetryAfter::on(&pod.meta).is_some()
        && (is_taken_over || requested.is_none() && !turn.view.is_on_leaving_node(pod))
    {
        patch = patch.unannotate(keys::RETRY_AFTER);
    }
    if requested.is_some_and(|it| is_abandoned || turn.has_reached(it.forgotten_at())) {
        patch = patch.unannotate(keys::EVICTION_REQUESTED);
    }
    if pod.is_terminating() || patch.is_empty() {
        return Step::Idle;
    }
    turn.patience = CATCH_UP;
    Step::write(Action::on_pod(ActionKind::Unmarked, pod, patch, "marks removed"), "removing our marks")
}
