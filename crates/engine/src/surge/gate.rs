//! The gate's answer to an eviction, and the moves that its refusals ask for.
//!
//! Any replica answers. It leaves a mark on the pod, and the leader starts the move from that.

use decant_model::marks::{self, Cause, Handover, Intent, Preparation, Requested};
use decant_model::objects::{Kind, Node, Pod, Scaler, Stored};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_model::{Name, keys};
use decant_rules::finding::{Code, Finding};
use decant_rules::fit::Old;
use decant_rules::leaving::deadline;
use decant_rules::leaving::flight;
use decant_rules::leaving::method::{self, Method};
use decant_rules::leaving::replacement::settling_reason;
use decant_rules::leaving::route::{self, EvictReason, Route};
use decant_rules::leaving::withdrawal::{self, Withdrawal};
use decant_rules::room::arrivals::InFlight;
use decant_rules::room::{bystanders, quota};
use decant_rules::view::ClusterView;
use decant_rules::workload::roles;
use serde_json::json;

use super::consent::{Consent, SurgeOptions, consent, is_own};
use super::in_place;
use crate::action::{Action, ActionKind, Write};
use crate::moves::MoveRequest;

/// How long after a handover's deadline the leader gets to hand the pod back.
const HAND_BACK: Period = Period::seconds(15);

/// How long the leader gets to begin a withdrawal. A new one is elected, and an old one's intent expires, in less.
const LEADER_PATIENCE: Period = Period::seconds(45);

/// How long a pod is held on a spot node that may be gone at any moment.
const SPOT_HOLD: Period = Period::seconds(30);

#[derive(Debug)]
pub struct Hold {
    /// What the caller is told.
    pub message: String,
    /// The write that asks for the move, unless one has.
    pub record: Option<Action>,
    /// The eviction is left to the caller, who should ask again soon, since a withdrawal does not last.
    pub is_left_to_caller: bool,
}

/// Who asks for an eviction, and how.
#[derive(Default)]
pub struct Caller {
    pub name: Name,
    pub grace_period: Option<i64>,
    /// The write that has just been sent for an earlier request of theirs, which the view may not show yet.
    pub last_record: Option<Action>,
}

impl Hold {
    fn until(reason: &str, record: Option<Action>) -> Self {
        let message = format!("Decant is replacing this pod first, and then evicts it: {reason}");
        Self { message, record, is_left_to_caller: false }
    }

    fn in_place(reason: &str, record: Option<Action>) -> Self {
        let message = format!("Decant is preparing this pod, and then lets you evict it: {reason}");
        Self { message, record, is_left_to_caller: true }
    }
}

pub(super) fn covers(cluster: &ClusterState, options: &SurgeOptions, pod: &Pod) -> bool {
    let namespace = &pod.meta.namespace;
    let is_suspended = |name| cluster.get::<Scaler>(namespace, name).is_some_and(|scaler| scaler.suspend);
    options.has_gate
        && consent(cluster, options, namespace) == Consent::Enabled
        && !is_own(options, pod)
        && !cluster.node_of(pod).is_some_and(Node::is_skipped)
        && !cluster.budgets_of(pod).into_iter().any(|budget| is_suspended(&budget.meta.name))
}

/// Whether its replacement would preempt what the operator may not lose.
fn lacks_consent<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> bool {
    let SurgeOptions { policy, filters, .. } = options;
    bystanders::of(view, pod, &[Old::Running], policy, filters, &InFlight::default())
        .iter()
        .any(Finding::blocks)
}

/// A replacement would not take a primary's place in its Service, so holding one gains nothing.
fn may_hand_over<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    pod.is_ready()
        && roles::service_of(view, pod).is_none()
        && matches!(method::choose(view, &view.workload_pods(pod), pod), Ok(Method::Handover { .. }))
}

/// `None` lets the eviction through to the budget, as if Decant were not there.
pub fn hold<'a>(
    view: &ClusterView<'a>,
    options: &SurgeOptions,
    pod: &'a Pod,
    caller: &Caller,
) -> Option<Hold> {
    let now = view.now;
    if !pod.is_ready()
        || !covers(view.cluster, options, pod)
        || options.is_out_of_time(view, pod, caller.grace_period)
    {
        return None;
    }
    if let Some(mark) = Handover::on(pod) {
        let is_live = mark.returned.is_none() && HAND_BACK.after(mark.deadline) > now;
        // The operator has begun it for the node's marker alone, and may do more once the eviction is asked for.
        let record = matches!(mark.cause, Cause::Marker(_))
            .then(|| record(view, options, pod, caller, None))
            .flatten();
        return awaited(view, options, pod, &mark)
            .filter(|_| is_live)
            .map(|reason| Hold::until(&reason, record));
    }
    if let Some(renewed) = in_place::renewed(view, options, pod) {
        return Some(Hold::in_place("its earlier preparation is out of date", Some(note(pod, &renewed))));
    }
    let requested = Requested::on(pod);
    if requested.as_ref().is_some_and(|it| it.deadline <= now) {
        return None;
    }
    let hold = match awaited_handover(view, options, pod) {
        Some(reason) => Hold::until(&reason, record(view, options, pod, caller, None)),
        None => Hold::in_place(
            &in_place::awaited(view, options, pod)?,
            record(view, options, pod, caller, Some(Preparation::UnderWay)),
        ),
    };
    if requested.is_none()
        && !view.is_on_leaving_node(pod)
        && let Some(other) = other_move(view, pod, caller)
    {
        let message =
            format!("Decant is moving {} for this user; ask again once that has gone", other.reference());
        return Some(Hold { message, record: None, is_left_to_caller: false });
    }
    Some(hold)
}

fn is_prepared_in_place(pod: &Pod) -> bool {
    Requested::on(pod).is_some_and(|it| it.preparation.is_some())
}

/// What a handover that has yet to begin waits for. `None` if there will be none.
fn awaited_handover<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> Option<String> {
    if is_prepared_in_place(pod) || view.workload_pods(pod).retry_at().is_some() || !may_hand_over(view, pod)
    {
        return None;
    }
    Some(match route::choose(view, pod, &options.policy) {
        Route::Handover { .. } if lacks_consent(view, options, pod) => return None,
        Route::Handover { .. } => "its replacement is about to be started".to_owned(),
        Route::Wait(finding) => format!("{}: {}", finding.object, finding.message),
        // It had room when it was first asked for, or will have once the other moves end.
        Route::Evict(EvictReason::Obstacle(it))
            if it.code == Code::QuotaExceeded
                && (Requested::on(pod).is_some() || quota::will_be_freed(view, &pod.meta.namespace)) =>
        {
            format!("waiting for room in {}", it.object)
        }
        Route::Evict(EvictReason::Unsettled(_)) if is_kept_for_last(view, pod) => {
            "it is the last ready pod, and its siblings have found no room".to_owned()
        }
        _ => return None,
    })
}

/// Of a workload that lacks room, one pod is held as a single replica would be. It is chosen by its name, since a
/// drain asks for them all at once.
fn is_kept_for_last<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let replicas = view.workload_pods(pod);
    let mut ready = replicas.pods.iter().filter(|it| it.is_ready());
    replicas.pods.iter().any(|it| it.is_active() && it.is_unschedulable())
        && ready.all(|it| view.is_on_leaving_node(it) && it.meta.name >= pod.meta.name)
}

/// The write that notes the request on the pod, unless one has.
fn record(
    view: &ClusterView<'_>,
    options: &SurgeOptions,
    pod: &Pod,
    caller: &Caller,
    preparation: Option<Preparation>,
) -> Option<Action> {
    if Requested::on(pod).is_some() {
        return None;
    }
    let may_go_unannounced =
        |node: &Node| deadline::may_be_reclaimed(view, node) && !options.has_notice(node);
    let is_urgent = view.cluster.node_of(pod).is_some_and(may_go_unannounced);
    let requested = Requested {
        deadline: options.policy.ready_timeout.after(view.now),
        grace_period: caller.grace_period,
        by: caller.name.clone(),
        evict_by: is_urgent.then(|| SPOT_HOLD.after(view.now)),
        preparation,
        is_for_a_drain: view.is_on_leaving_node(pod),
        is_second: false,
    };
    Some(note(pod, &requested))
}

fn note(pod: &Pod, requested: &Requested) -> Action {
    let mark = marks::encode(requested);
    // Guarded by UID alone: some callers ask only once, and a change of the pod must not lose their request.
    let patch = json!({"metadata": {"uid": pod.meta.uid, "annotations": {keys::EVICTION_REQUESTED: mark}}});
    Action::on(ActionKind::Marked, Kind::Pod, &pod.meta, Write::Patch(patch))
}

/// Another pod that is being moved for this caller, though its node is staying. One that has no room does not count.
///
/// The descheduler takes a refusal for a failure, and tries its next pod. It may have meant to evict only one.
fn other_move<'a>(view: &ClusterView<'a>, pod: &Pod, caller: &Caller) -> Option<&'a Pod> {
    let is_theirs = |other: &&'a Pod| {
        let is_live = Requested::on(other).is_some_and(|it| it.by == caller.name && it.deadline > view.now);
        let replicas = view.workload_pods(other);
        let lacks_room = replicas.pods.iter().any(|pod| pod.is_active() && pod.is_unschedulable());
        is_live && replicas.retry_at().is_none() && !lacks_room
    };
    let just_asked_for = caller.last_record.as_ref().and_then(|record| {
        let other = Pod::within(view.cluster.object(&record.key)?)?;
        (other.meta.uid == record.uid && Requested::on(other).is_none()).then_some(other)
    });
    let mut moving = view.cluster.marked().filter_map(Pod::within).filter(is_theirs).chain(just_asked_for);
    moving
        .find(|other| other.is_active() && other.meta.uid != pod.meta.uid && !view.is_on_leaving_node(other))
}

/// What a handed-over pod's eviction should still wait for. A standby has no timers, so this goes by the pods' own times.
fn awaited<'a>(
    view: &ClusterView<'a>,
    options: &SurgeOptions,
    pod: &'a Pod,
    mark: &Handover,
) -> Option<String> {
    let settled_at = match flight::settled_at(view, pod, mark) {
        Ok(time) => time,
        Err(replacement) => return Some(replacement.describe(&view.workload_pods(pod))),
    };
    if settled_at > view.now {
        return Some(settling_reason(mark));
    }
    if let Some(reason) = in_place::awaited_hooks(view, options, pod) {
        return Some(reason);
    }
    // Only the leader knows how long proxies have had, so the eviction is left to it.
    let needs_withdrawal =
        matches!(withdrawal::choose(view, pod, &mark.policy, |_| false), Withdrawal::For(_));
    let has_live_intent = Intent::on(pod).is_some_and(|intent| intent.expires > view.now);
    let is_leader_due = has_live_intent || LEADER_PATIENCE.after(settled_at) > view.now;
    (needs_withdrawal && is_leader_due).then(|| "it is being taken out of its Services".to_owned())
}

pub(super) fn is_requested<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> bool {
    Requested::on(pod)
        .is_some_and(|it| it.deadline > view.now && !it.is_called_off(view.is_on_leaving_node(pod)))
        && covers(view.cluster, options, pod)
        && !in_place::awaits_a_surge(view, options, pod)
}

/// Whoever asked has already accepted what an eviction loses, so no filter applies.
pub(super) fn requests<'a>(view: &ClusterView<'a>, options: &SurgeOptions) -> Vec<MoveRequest<'a>> {
    let pods = view.cluster.marked().filter_map(Pod::within);
    let request = |pod: &'a Pod| {
        let Requested { deadline, grace_period, .. } = Requested::on(pod)?;
        let left = Period::seconds(Period::between(view.now, deadline).0.as_secs().saturating_add(1));
        let ready_timeout = left.min(options.policy.ready_timeout);
        let policy = Policy { ready_timeout, grace_period, disable_eviction: false, ..options.policy };
        Some(MoveRequest {
            pod,
            cause: Cause::Eviction,
            policy,
            filters: options.filters.clone(),
            max_extra_pods: options.max_extra_pods,
            deadline: options.deadline_of(view, pod),
            last_resort_at: None,
            goes_last: false,
        })
    };
    pods.filter(|pod| {
        is_requested(view, options, pod) && (is_prepared_in_place(pod) || may_hand_over(view, pod))
    })
    .filter_map(request)
    .collect()
}
