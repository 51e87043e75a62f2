//! Gives a withdrawn pod its readiness back as soon as it is not about to be evicted after all.

use decant_model::objects::Pod;
use decant_model::time::{Timestamp, to_the_second};
use decant_rules::withdrawal;
use serde_json::json;

use super::pass::WorkloadPass;
use super::resolution::Resolution;
use crate::action::{Action, ActionKind};
use crate::outbox::LONGEST_RETRY;

enum RejoinState {
    /// It is not withdrawn, is to stay so, or may have died with its node.
    NotWanted,
    Due,
    RetryAt(Timestamp),
    /// The write has failed for too long to wait for, so it is left to the kubelet.
    Failed,
}

fn state(pass: &WorkloadPass<'_, '_>, pod: &Pod, stays_withdrawn: bool) -> RejoinState {
    if stays_withdrawn || !withdrawal::may_rejoin(pass.view, pod) {
        return RejoinState::NotWanted;
    }
    match pass.failure_on(pod, ActionKind::Rejoined) {
        Some(failure) if failure.is_persistent() => RejoinState::Failed,
        Some(failure) if failure.retry_at(LONGEST_RETRY) > pass.now => {
            RejoinState::RetryAt(failure.retry_at(LONGEST_RETRY))
        }
        _ => RejoinState::Due,
    }
}

/// This comes before any other write to the pod. A ReplicaSet that was handed an unready pod would delete it.
pub(super) fn unless_needed(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    is_wanted: bool,
    resolution: Option<Resolution>,
) -> Option<Resolution> {
    let (actions, wake_at) = match state(pass, pod, is_wanted) {
        RejoinState::NotWanted | RejoinState::Failed => return resolution,
        RejoinState::Due => (vec![rejoin(pod)], None),
        RejoinState::RetryAt(time) => (Vec::new(), Some(time)),
    };
    Some(Resolution::tidying(resolution, "giving it its readiness back", actions, wake_at))
}

/// With its old `lastTransitionTime`, `minReadySeconds` does not start again.
fn rejoin(pod: &Pod) -> Action {
    let condition = json!({
        "type": "Ready",
        "status": "True",
        "reason": null,
        "message": null,
        "lastProbeTime": null,
        "lastTransitionTime": pod.ready_since.map(to_the_second),
    });
    Action::on_pod_condition(ActionKind::Rejoined, pod, condition)
        .for_node(&pod.node_name())
        .with_message("back in its Services")
}
