//! A scale surge from first write to last: raise the count, let the pods go, and put the count back.
//!
//! The record on the workload is written first and removed last. Between them each write to the count
//! holds only if the count is still what we left, so a user's own change is kept, and only if the record is the one
//! that it was decided on, so a process with an old view undoes no later surge.

use std::rc::Rc;

use decant_model::marks::{self, Cause, Floor, RetryAfter, Surge};
use decant_model::objects::{Autoscaler, Kind, Pod, Stored, Workload};
use decant_model::quantity::tally;
use decant_model::state::Scope;
use decant_model::text::count;
use decant_model::time::Period;
use decant_model::{Name, keys};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::not_ready_reason;
use decant_rules::{allowance, scale};

use super::memory::{Clock, Memory};
use super::step::Step;
use super::turn::Turn;
use super::{Pass, Request, handover, start};
use crate::action::{Action, ActionKind, Patch, Write};

/// How often to raise a count that something keeps resetting.
const MOST_ATTEMPTS: u32 = 3;
/// How long another process, or a lagging watch, may take from the record to the writes that it announces.
const WRITE_LAG: Period = Period::seconds(2);

/// How long an eviction that was decided before a change of the record may take to show.
const EVICTION_LAG: Period = Period::seconds(5);

/// `pods` all leave under the one surge, one at a time.
pub(super) fn begin(
    turn: &Turn<'_, '_>,
    workload: &Workload,
    request: &Request<'_>,
    pods: &[&Pod],
    extra: i32,
) -> Step {
    let now = turn.view.now;
    let surge = Surge {
        cause: request.cause.clone(),
        started: now,
        deadline: request.policy.ready_timeout.after(now),
        policy: request.policy,
        node: request.pod.node.clone().unwrap_or_default(),
        pods: pods.iter().map(|pod| pod.meta.uid.clone()).collect(),
        original: workload.desired(),
        raised: workload.desired().saturating_add(extra),
        attempts: 1,
        withdrawn: None,
    };
    // The pods will be gone before the surge is, and then only this leads `restore` from the node to it.
    let key = keys::scaling_in(&workload.meta.namespace);
    let node = turn
        .view
        .cluster
        .node_of(request.pod)
        .filter(|it| surge.cause == Cause::Drain && !it.meta.annotations.has(&key));
    let pointer = node.map(|node| {
        Action::on_node(ActionKind::Marked, node, Patch::default().annotate(&key, "true"), "noted a surge")
    });
    Step::Sequence(
        pointer.into_iter().chain(raise(turn, workload, &surge)).collect(),
        "scaling up".to_owned(),
    )
}

fn raise(turn: &Turn<'_, '_>, workload: &Workload, surge: &Surge) -> Vec<Action> {
    let below = |scaler: &&Autoscaler| scaler.min.unwrap_or(0) < surge.raised;
    let floor = scale::autoscaler(turn.view, workload).ok().flatten().filter(below).map(|scaler| {
        let mark = Floor {
            original: Floor::on(&scaler.meta).map_or(scaler.min, |it| it.original),
            raised: surge.raised,
            since: turn.view.now,
        };
        let patch = Patch::default()
            .set(&["spec", scaler.min_field()], surge.raised)
            .annotate(keys::FLOOR, marks::encode(&mark));
        let message = format!("raised spec.{} to {}", scaler.min_field(), surge.raised);
        Action::on_autoscaler(ActionKind::Marked, scaler, &surge.node, patch.guarded(&scaler.meta), message)
    });
    // An autoscaler would get there too, but only at its next tick.
    let write =
        Write::Scale { from: workload.desired(), to: surge.raised, record: marks::encode(surge).into() };
    let message = format!("scaled from {} to {}", workload.desired(), surge.raised);
    [
        Some(record(workload, surge)),
        floor,
        Some(Action::on_workload(ActionKind::ScaledUp, workload, &surge.node, write, message)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn record(workload: &Workload, surge: &Surge) -> Action {
    let write = Patch::default().annotate(keys::SCALE, marks::encode(surge)).guarded(&workload.meta);
    Action::on_workload(
        ActionKind::Marked,
        workload,
        &surge.node,
        write,
        format!("{} to move by scaling", count(tally(&surge.pods), "pod")),
    )
}

/// The next step of a surge. `staying` says of a pod that it is no longer to be moved.
pub(super) fn tend<'a>(
    turn: &mut Turn<'_, 'a>,
    workload: &'a Workload,
    surge: &Surge,
    staying: impl Fn(&Pod) -> bool,
) -> Step {
    let (view, replicas) = (turn.view, Rc::clone(&turn.replicas));
    turn.patience = surge.policy.ready_timeout;
    // Asked for here, so that nothing is undone before the autoscalers have been read.
    let _ = scale::autoscaler(view, workload);
    let listed =
        replicas.pods.iter().copied().filter(|pod| pod.is_active() && surge.pods.contains(&pod.meta.uid));
    let leaving: Vec<_> =
        listed.filter(|pod| !staying(pod) && handover::cause_holds(turn, pod, &surge.cause)).collect();
    let is_wanted = workload.meta.annotations.is(keys::SURGE, "scale");
    let is_overridden = workload.desired() < surge.raised && workload.desired() != surge.original;
    let Some(&next) = leaving.first().filter(|_| is_wanted && !is_overridden) else {
        return wind_up(turn, workload, surge);
    };

    if leaving.len() < surge.pods.len() {
        let pods = leaving.iter().map(|pod| pod.meta.uid.clone()).collect();
        let progressed =
            Surge { pods, deadline: surge.policy.ready_timeout.after(view.now), ..surge.clone() };
        return Step::Sequence(vec![record(workload, &progressed)], "scaled up".to_owned());
    }
    if workload.desired() < surge.raised {
        if !turn.has_lasted(Clock::Obstructed, next, WRITE_LAG) {
            return Step::Pause("scaling up".to_owned());
        }
        if surge.attempts >= MOST_ATTEMPTS {
            return fail(turn, workload, surge, &leaving, reverted(workload, surge));
        }
        return Step::Sequence(
            raise(turn, workload, &Surge { attempts: surge.attempts + 1, ..surge.clone() }),
            "scaling up".to_owned(),
        );
    }

    let serves =
        |pod: &Pod| replicas.is_available(pod, view.now) && view.cluster.service_awaiting(pod).is_none();
    let is_serving = tally(replicas.pods.iter().filter(|pod| serves(pod))) >= surge.raised;
    let has_settled = is_serving && turn.has_lasted(Clock::Serving, next, surge.policy.settle);
    // kubectl retries by name, so after our eviction its next try would hit the new pod.
    let is_theirs_to_evict = surge.cause != Cause::Drain && workload.kind() == Kind::StatefulSet;
    let reason = match replicas.pods.iter().find(|pod| pod.is_active() && !serves(pod)) {
        _ if has_settled && is_theirs_to_evict => {
            "the budget is open, and the drain has not evicted the pod".to_owned()
        }
        _ if is_serving => "the extra pods serve".to_owned(),
        Some(pod) if !pod.is_ready() => format!("pod {} {}", pod.meta.name, not_ready_reason(pod)),
        Some(pod) => format!("pod {} is not serving yet", pod.meta.name),
        None => "an extra pod is still to be created".to_owned(),
    };
    let blocker =
        allowance::blocker(view, next, &surge.policy, allowance::Extra::Later).filter(|_| is_serving);
    if turn.has_reached(surge.deadline) {
        let (object, message) =
            (workload.reference(), format!("after {}, {reason}", surge.policy.ready_timeout));
        let late = Finding::new(
            Code::ReplacementNotReady,
            Severity::Blocking,
            object.clone(),
            message,
            object.kubectl("describe"),
        );
        return fail(turn, workload, surge, &leaving, blocker.map_or(late, |it| it.at(Severity::Blocking)));
    }
    if !has_settled || is_theirs_to_evict {
        return Step::Pause(reason);
    }
    start::note_departure(turn, next);
    turn.patience = Period::FOREVER;
    Step::write(Action::evict(next, &surge.policy, "evicted: an extra pod serves"), "evicting")
        .noting(blocker)
}

fn reverted(workload: &Workload, surge: &Surge) -> Finding {
    let by = workload.replicas_manager.as_ref().map(|manager| format!("field manager {manager:?}"));
    let message = format!(
        "{} set spec.replicas back to {} each time it was raised",
        by.as_deref().unwrap_or("something"),
        surge.original
    );
    let remedy = "# have it ignore spec.replicas, or move a Deployment by handover, which writes no spec";
    Finding::new(Code::SurgeReverted, Severity::Blocking, workload.reference(), message, remedy)
}

/// Marks the pods so that nothing tries again soon, then empties the surge's list, which winds it up.
fn fail(
    turn: &mut Turn<'_, '_>,
    workload: &Workload,
    surge: &Surge,
    pods: &[&Pod],
    failure: Finding,
) -> Step {
    let now = turn.view.now;
    let unattended =
        pods.iter().filter(|pod| !turn.view.cluster.node_of(pod).is_some_and(|node| node.has_our_cordon()));
    let back_off = |pod: &&Pod| {
        let retry = RetryAfter::following(RetryAfter::on(&pod.meta).map_or(0, |it| it.failures), now);
        Action::on_pod(
            ActionKind::Marked,
            pod,
            Patch::default().annotate(keys::RETRY_AFTER, marks::encode(&retry)),
            "will be retried later",
        )
    };
    let mut actions: Vec<_> = unattended.map(back_off).collect();
    let ended =
        record(workload, &Surge { pods: Vec::new(), deadline: now, withdrawn: Some(now), ..surge.clone() });
    actions.push(
        Action { kind_of_action: ActionKind::GaveUp, message: failure.message.clone(), ..ended }
            .warning_of((surge.cause != Cause::Drain).then(|| failure.clone())),
    );
    turn.notes().failure = Some(failure);
    Step::Sequence(actions, "giving up".to_owned())
}

fn wind_up(turn: &mut Turn<'_, '_>, workload: &Workload, surge: &Surge) -> Step {
    let (now, replicas) = (turn.view.now, Rc::clone(&turn.replicas));
    let is_ours = workload.desired() == surge.raised;
    // Another process may be evicting one of its pods now. Scaling back too would take two.
    if is_ours {
        if replicas.pods.iter().any(|pod| pod.is_active() && surge.pods.contains(&pod.meta.uid)) {
            let withdrawn = Surge {
                pods: Vec::new(),
                deadline: surge.policy.ready_timeout.after(now),
                withdrawn: Some(now),
                ..surge.clone()
            };
            return Step::Sequence(vec![record(workload, &withdrawn)], "giving up".to_owned());
        }
        if surge.withdrawn.is_some_and(|time| !turn.has_reached(EVICTION_LAG.after(time))) {
            return Step::Pause("scaling back".to_owned());
        }
    }
    // A StatefulSet sheds its highest ordinals however the others are, so those must be back first.
    if is_ours && workload.kind() == Kind::StatefulSet {
        let lasting = replicas
            .pods
            .iter()
            .filter(|pod| workload.position_of(&pod.meta.name).is_some_and(|it| it < surge.original));
        let is_whole = tally(lasting.filter(|pod| replicas.is_available(pod, now))) >= surge.original;
        let is_own_deadline = surge.pods.is_empty();
        if !is_whole && !is_own_deadline {
            let emptied =
                Surge { pods: Vec::new(), deadline: surge.policy.ready_timeout.after(now), ..surge.clone() };
            return Step::Sequence(vec![record(workload, &emptied)], "scaled up".to_owned());
        }
        if !is_whole && !turn.has_reached(surge.deadline) {
            return Step::Pause("waiting for the moved member before scaling back".to_owned());
        }
        let is_extra =
            |pod: &&&Pod| workload.position_of(&pod.meta.name).is_some_and(|it| it >= surge.original);
        if let Some(extra) = replicas.pods.iter().filter(is_extra).find(|pod| !is_whole && pod.is_ready()) {
            return Step::Stuck(vec![handover::held(
                &extra.reference(),
                &surge.node,
                "it stands in for a member that is not available",
            )]);
        }
    }
    let kinds = [Kind::ScaledObject, Kind::Hpa].into_iter();
    let scalers = kinds
        .flat_map(|kind| turn.view.cluster.objects_in(kind, &workload.meta.namespace))
        .filter_map(|it| it.as_autoscaler());
    let mut actions: Vec<_> = scalers
        .filter(|it| it.target == workload.as_target())
        .flat_map(|it| lower(it, &surge.node))
        .collect();
    if is_ours {
        // Lowering the floor alone never scales back while an HPA's metrics are failing.
        let record = workload.meta.annotations.get(keys::SCALE).cloned().unwrap_or_default();
        let write = Write::Scale { from: surge.raised, to: surge.original, record };
        actions.push(Action::on_workload(
            ActionKind::ScaledBack,
            workload,
            &surge.node,
            write,
            format!("scaled back to {}", surge.original),
        ));
    }
    actions.push(release(workload, surge));
    Step::Sequence(actions, "scaling back".to_owned())
}

fn release(workload: &Workload, surge: &Surge) -> Action {
    // Another process may be raising the count on the strength of this record.
    let raised = Some(surge.raised).filter(|_| surge.extra_pods() > 0 && !super::is_copy(workload));
    Action::on_workload(
        ActionKind::Unmarked,
        workload,
        &surge.node,
        Write::release(keys::SCALE, &workload.meta, raised),
        "marks removed",
    )
}

/// Puts an autoscaler's floor back, if it is still ours. One that was absent becomes absent again.
fn lower(scaler: &Autoscaler, node: &Name) -> Vec<Action> {
    let Some(floor) = Floor::on(&scaler.meta) else { return Vec::new() };
    let patch = Patch::default().set(&["spec", scaler.min_field()], floor.original).guarded(&scaler.meta);
    let restore = Action::on_autoscaler(
        ActionKind::Marked,
        scaler,
        node,
        patch,
        format!("restored spec.{}", scaler.min_field()),
    );
    let release = Action::on_autoscaler(
        ActionKind::Unmarked,
        scaler,
        node,
        Write::release(keys::FLOOR, &scaler.meta, None),
        "marks removed",
    );
    (scaler.min == Some(floor.raised)).then_some(restore).into_iter().chain([release]).collect()
}

/// Lowers a raised floor whose surge is gone, as when its workload was deleted.
pub(super) fn lower_if_orphaned(
    view: &ClusterView<'_>,
    memory: &mut Memory,
    pass: &mut Pass,
    scaler: &Autoscaler,
) {
    let (cluster, namespace) = (view.cluster, &scaler.meta.namespace);
    let Some(floor) = Floor::on(&scaler.meta) else { return };
    let kind = Kind::ALL.iter().find(|kind| kind.is_workload() && kind.name() == scaler.target.kind);
    let is_known = view.need(Kind::Pod, Scope::namespace(namespace))
        && view.need(*kind.unwrap_or(&Kind::CustomOwner), Scope::namespace(namespace));
    let mut surging = cluster.marked().filter_map(|object| object.as_workload());
    if !is_known || surging.any(|it| it.meta.namespace == *namespace && it.as_target() == scaler.target) {
        return;
    }
    match Period(WRITE_LAG.0 * 3).after(floor.since) {
        due if due > view.now => pass.wake_by(due),
        _ => {
            _ = lower(scaler, &Name::default())
                .into_iter()
                .next()
                .map(|it| super::write_with_retry(memory, pass, it, view.now))
        }
    }
}

/// Takes the record off a ReplicaSet, once its Deployment has lost it.
pub(super) fn release_copy(turn: &mut Turn<'_, '_>, replica_set: &Workload, surge: &Surge) -> Step {
    turn.patience = surge.policy.ready_timeout;
    // The copy can reach us before the original does, and until the controller catches up it copies again.
    let is_early = !turn.has_reached(WRITE_LAG.after(surge.started));
    if is_early
        || turn.replicas.workload.is_some_and(|deployment| !deployment.observed)
            && !turn.has_reached(surge.deadline)
    {
        return Step::Pause("removing our marks".to_owned());
    }
    Step::Sequence(vec![release(replica_set, surge)], "removing our marks".to_owned())
}
