//! The states of a surge that has no more pods to move: putting the count back, and removing the record.

use decant_model::marks::Surge;
use decant_model::objects::{Kind, Pod, Stored, Workload};
use decant_model::time::Period;
use decant_rules::finding::advice;
use decant_rules::leaving::scale::{has_original_members, left_raised, stand_in};
use decant_rules::workload::WorkloadPods;

use super::writes;
use crate::moves::decision::Decision;
use crate::moves::min_replicas;
use crate::moves::pass::WorkloadPass;
use crate::moves::progress::MoveState;

/// How long the copy of a record can be in our view before the original is.
const COPY_LAG: Period = Period::seconds(2);

enum ScaleBackState<'a> {
    /// Someone has changed the count, which is theirs to keep, or it was never raised.
    CountNotOurs,
    /// The record still lists pods, and another process could evict one on the strength of that.
    Listed,
    /// An eviction may be under way, and scaling back as well would take two pods.
    AwaitingEvictions,
    /// A StatefulSet's moved member is not available yet.
    AwaitingMember,
    /// This extra member stands in for one that has stayed down past the deadline.
    Held(&'a Pod),
    ScalingBack,
}

fn state<'a>(pass: &WorkloadPass<'_, 'a>, workload: &Workload, surge: &Surge) -> ScaleBackState<'a> {
    let replicas = pass.replicas;
    if workload.desired() != surge.raised {
        return ScaleBackState::CountNotOurs;
    }
    let lacks_member =
        workload.kind() == Kind::StatefulSet && !has_original_members(replicas, workload, surge);
    // Emptying the list also gives the wait for the member a deadline of its own.
    if lists_running_pod(replicas, surge) || (lacks_member && !surge.pods.is_empty()) {
        return ScaleBackState::Listed;
    }
    if replicas.pods.iter().any(|pod| pass.ledger.has_intent(pod)) {
        return ScaleBackState::AwaitingEvictions;
    }
    if lacks_member && surge.deadline > pass.now {
        return ScaleBackState::AwaitingMember;
    }
    stand_in(replicas, surge).map_or(ScaleBackState::ScalingBack, ScaleBackState::Held)
}

fn lists_running_pod(replicas: &WorkloadPods<'_>, surge: &Surge) -> bool {
    replicas.pods.iter().any(|pod| pod.is_active() && surge.pods.contains(&pod.meta.uid))
}

pub(super) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, workload: &'a Workload, surge: &Surge) -> Decision {
    let timeout = surge.policy.ready_timeout;
    let autoscalers = pass.view.cluster.autoscalers_of(workload);
    let lower_minimums = autoscalers.flat_map(|autoscaler| min_replicas::lower(autoscaler, &surge.node));
    match state(pass, workload, surge) {
        ScaleBackState::CountNotOurs | ScaleBackState::ScalingBack
            if let Some(decision) = min_replicas::lower_through_keda(pass, workload, surge) =>
        {
            decision
        }
        ScaleBackState::CountNotOurs => {
            let release =
                writes::release(workload, surge).with_warnings(left_raised(pass.view, workload, surge));
            let actions = lower_minimums.chain([release]).collect();
            Decision::write(MoveState::CleaningUp, actions, "scaling back", timeout)
        }
        ScaleBackState::Listed => {
            let is_cancelled = lists_running_pod(pass.replicas, surge);
            let record = Surge {
                pods: Vec::new(),
                deadline: timeout.after(pass.now),
                cancelled: is_cancelled.then_some(pass.now),
                ..surge.clone()
            };
            let (state, reason) = if is_cancelled {
                (MoveState::GivingUp, "giving up")
            } else {
                (MoveState::CleaningUp, "scaled up")
            };
            Decision::write(state, vec![writes::record(workload, &record)], reason, timeout)
        }
        ScaleBackState::AwaitingEvictions => Decision::pause(MoveState::CleaningUp, "scaling back"),
        ScaleBackState::AwaitingMember => {
            let reason = "waiting for the moved member before scaling back";
            Decision::pause(MoveState::CleaningUp, reason).waking_at([surge.deadline])
        }
        ScaleBackState::Held(extra) => {
            let reason = "it stands in for a member that is not available";
            Decision::stuck(MoveState::Held, advice::held(&extra.reference(), &surge.node, reason))
        }
        ScaleBackState::ScalingBack => {
            // Lowering the floor alone never scales back while an HPA's metrics are failing.
            let undoing =
                [writes::scale_back(pass.replicas, workload, surge), writes::release(workload, surge)];
            Decision::write(
                MoveState::CleaningUp,
                lower_minimums.chain(undoing).collect(),
                "scaling back",
                timeout,
            )
        }
    }
}

/// Takes the record off a ReplicaSet, once its Deployment has lost it.
pub(super) fn release_copy(pass: &WorkloadPass<'_, '_>, replica_set: &Workload, surge: &Surge) -> Decision {
    // Until the Deployment's controller has caught up, it would only copy the record again.
    let is_observed = pass.replicas.workload.is_none_or(|deployment| deployment.observed);
    let due = if is_observed { COPY_LAG.after(surge.started) } else { surge.deadline };
    if due > pass.now {
        return Decision::pause(MoveState::CleaningUp, "removing Decant's annotations").waking_at([due]);
    }
    let release = vec![writes::release(replica_set, surge)];
    Decision::write(
        MoveState::CleaningUp,
        release,
        "removing Decant's annotations",
        surge.policy.ready_timeout,
    )
}
