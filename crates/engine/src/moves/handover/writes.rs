//! The patches of a handover.

use decant_model::marks::{self, Cause, Handover, PreexistingPods, RetryAfter, Returned};
use decant_model::objects::{Kind, Node, Owner, Pod, Workload};
use decant_model::policy::Downtime;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::harm::losses;
use decant_rules::leaving::ending::{Ending, former_replica_set};
use decant_rules::leaving::pod_rules;
use decant_rules::workload::WorkloadPods;
use serde_json::json;

use super::kept_pod;
use crate::action::{Action, ActionKind, Patch};
use crate::failure::Failure;
use crate::fresh_check::{FreshCheck, Precondition, Query};
use crate::moves::orders::MoveRequest;
use crate::moves::pass::WorkloadPass;

/// Low enough to lose to any sibling, and far from the value at which Karpenter stops counting a pod.
const LOW_COST: &str = "-1000";
/// For a pod that is to be kept.
const HIGH_COST: &str = "1000";

fn deletion_cost(mark: &Handover) -> &'static str {
    if mark.keeps_pod { HIGH_COST } else { LOW_COST }
}

pub(in crate::moves) fn begin(
    pass: &WorkloadPass<'_, '_>,
    request: &MoveRequest<'_>,
    warnings: Vec<Finding>,
) -> Action {
    let pod = request.pod;
    let mut policy = request.policy;
    // Whichever process ends the move must know of an answer at a terminal, and leave a last pod to its drain.
    if request.filters.accepted.workloads.contains(&pass.replicas.object) {
        policy.downtime = policy.downtime.max(Downtime::Brief);
    }
    if request.goes_last {
        policy.settle = policy.ready_timeout;
    }
    let deadline = request.policy.ready_timeout.after(pass.now);
    let would_lose_data =
        || losses::of(pass.view, pod, &request.filters, &policy).iter().any(Finding::blocks);
    let keeps_pod = matches!(request.cause, Cause::Marker(_)) && would_lose_data();
    let is_karpenters = pass.view.cluster.node_of(pod).is_some_and(Node::is_karpenters);
    let needs_karpenters_mark =
        is_karpenters && !keeps_pod && !pod.meta.annotations.has(keys::DO_NOT_DISRUPT);
    let mark = Handover {
        cause: request.cause.clone(),
        started: pass.now,
        deadline,
        added_do_not_disrupt: needs_karpenters_mark.then(|| undisturbed_until(pod, deadline)),
        keeps_pod,
        policy,
        replica_set: pod.meta.controller.as_deref().cloned().unwrap_or_default(),
        preexisting: PreexistingPods::among(&pass.replicas.pods),
        // cluster-autoscaler would take a pod that a Deployment controls for an unreplicated one.
        // The mark would also waive its care for a pod's local data.
        added_safe_to_evict: !keeps_pod && !pod.meta.annotations.has(keys::SAFE_TO_EVICT),
        failures: RetryAfter::on(&pod.meta).map_or(0, |retry| retry.failures),
        returned: None,
    };
    let deployment = pass.replicas.workload.map(Workload::as_owner).unwrap_or_default();
    let mut patch =
        reparent(pod, &deployment).annotate(keys::MOVE, marks::encode(&mark)).unannotate(keys::RETRY_AFTER);
    if mark.added_safe_to_evict {
        patch = patch.annotate(keys::SAFE_TO_EVICT, "true");
    }
    if let Some(duration) = &mark.added_do_not_disrupt {
        patch = patch.annotate(keys::DO_NOT_DISRUPT, duration);
    }
    let action = Action::on_pod(ActionKind::HandedOver, pod, patch).with_message("starting its replacement");
    action.with_warnings(pod_rules::do_not_disrupt(pass.view, pod).into_iter().chain(warnings))
}

/// Karpenter would find room for the old pod as well as for its replacement, and buy a node. It leaves out a pod
/// that has this mark. As a duration from the pod's start, the mark runs out even if Decant has died.
fn undisturbed_until(pod: &Pod, deadline: Timestamp) -> Name {
    let age_then = Period::between(pod.started.unwrap_or(pod.meta.created), deadline);
    Period::seconds(age_then.0.as_secs().max(1)).to_string().into()
}

/// Puts the move under our drain's policy, with a deadline of its own.
pub(super) fn take_over(pod: &Pod, mark: &Handover, request: &MoveRequest<'_>, now: Timestamp) -> Action {
    let policy = request.policy;
    let deadline = policy.ready_timeout.after(now);
    let mut mark = Handover { cause: Cause::Drain, policy, deadline, keeps_pod: false, ..mark.clone() };
    let mut patch = Patch::default();
    if mark.owns_do_not_disrupt(pod) {
        mark.added_do_not_disrupt = Some(undisturbed_until(pod, deadline));
        patch = patch.annotate(keys::DO_NOT_DISRUPT, &mark.added_do_not_disrupt);
    }
    let patch = patch.annotate(keys::MOVE, marks::encode(&mark));
    Action::on_pod(ActionKind::Marked, pod, patch).with_message("took its handover over")
}

/// With a `failure`, the workload is not tried again soon.
pub(super) fn hand_back<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    mark: &Handover,
    failure: Option<&Finding>,
) -> Action {
    let mark = &Handover { keeps_pod: kept_pod::reason(pass, pod, mark).is_some(), ..mark.clone() };
    let mut replica_set = mark.replica_set.clone();
    if replica_set.uid.is_empty()
        && let Some(found) = former_replica_set(pass.replicas, pod, mark)
    {
        replica_set = Owner { block_owner_deletion: Some(true), ..found.as_owner() };
    }
    // Some clusters let few users set this field, and getting the pod home matters more.
    if pass.failure_on(pod, ActionKind::HandedBack).is_some_and(Failure::is_denial) {
        replica_set.block_owner_deletion = None;
    }
    let returned = Returned { deletion_cost: pod.meta.annotations.get(keys::DELETION_COST).cloned() };
    let mut patch = reparent(pod, &replica_set)
        // This decides which of the two the ReplicaSet sheds, if the replacement turns Ready meanwhile.
        .annotate(keys::DELETION_COST, deletion_cost(mark))
        .annotate(keys::MOVE, marks::encode(&Handover { returned: Some(returned), ..mark.clone() }));
    if mark.owns_do_not_disrupt(pod) {
        patch = patch.unannotate(keys::DO_NOT_DISRUPT);
    }
    if failure.is_some() && pass.needs_retry_mark(pod) {
        patch =
            patch.annotate(keys::RETRY_AFTER, marks::encode(&RetryAfter::following(mark.failures, pass.now)));
    }
    // A drain of ours reports the failure as the pod's own. In any other, nobody would.
    let unreported = failure.filter(|_| mark.cause != Cause::Drain).cloned();
    Action::on_pod(ActionKind::HandedBack, pod, patch)
        .with_message("handed back to its ReplicaSet")
        .with_warnings(unreported)
        .checked_by(ending_check(pass.replicas, Ending::HandBack))
}

/// Reads all that an ending goes by.
pub(super) fn ending_check(replicas: &WorkloadPods<'_>, ending: Ending) -> FreshCheck {
    let mut check = FreshCheck::default();
    if let Some(deployment) = replicas.workload {
        let replica_sets =
            Query::matching(Kind::ReplicaSet, &deployment.meta.namespace, &deployment.selector);
        check = check.reading(Query::one(deployment.key())).reading(replica_sets);
    }
    check.reading(Query::pods_of(replicas)).requiring(Precondition::Ending(ending))
}

/// Removes our marks, and puts back what they replaced where the value is still ours.
pub(super) fn unmark(pod: &Pod, mark: &Handover) -> Action {
    let annotations = &pod.meta.annotations;
    let mut patch = Patch::default().unannotate(keys::MOVE);
    if let Some(returned) = &mark.returned
        && annotations.is(keys::DELETION_COST, deletion_cost(mark))
    {
        patch = patch.annotate(keys::DELETION_COST, &returned.deletion_cost);
    }
    if mark.added_safe_to_evict && annotations.is(keys::SAFE_TO_EVICT, "true") {
        patch = patch.unannotate(keys::SAFE_TO_EVICT);
    }
    if mark.owns_do_not_disrupt(pod) {
        patch = patch.unannotate(keys::DO_NOT_DISRUPT);
    }
    Action::on_pod(ActionKind::Unmarked, pod, patch).with_message("annotations removed")
}

/// Owner references merge by UID, so any other owners stay.
fn reparent(pod: &Pod, to: &Owner) -> Patch {
    let from = pod.meta.controller.as_ref().map(|owner| &owner.uid);
    Patch::default().set(&["metadata", "ownerReferences"], json!([{"$patch": "delete", "uid": from}, to]))
}
