//! Why a workload has gone down, in words that are the same for all that share the cause.

use decant_model::objects::{ObjectRef, Pod, Stored, Workload};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::outage;
use decant_rules::remedy::Remedy;
use decant_rules::workload::WorkloadPods;

use super::options::Drainer;

/// `pod` was its last ready one.
pub(super) fn outage(cluster: &ClusterState, workload: &ObjectRef, pod: &Pod, drainer: Drainer) -> Finding {
    let is_draining = cluster.node_of(pod).is_some_and(|node| node.cordoned);
    let (code, message, remedy) = if !pod.is_terminating() {
        let remedy = Remedy::advice("none needed, if it is meant to stay");
        (Code::PodStays, "its last ready pod is on a node when that goes down", remedy)
    } else if pod.meta.controller.is_none() {
        let remedy = Remedy::advice("give it a controller, or create it again afterwards");
        (Code::PodUnmanaged, "it has no controller, so nothing recreates it", remedy)
    } else if !is_draining {
        let remedy = Remedy::advice("add a node, or raise its priority");
        (Code::Preemption, "the scheduler deletes its last ready pod, to make room for another", remedy)
    } else {
        let (message, remedy) = eviction(cluster, workload, pod, drainer);
        (Code::LastReadyPod, message, remedy)
    };
    Finding::new(code, Severity::Warning, workload.clone(), message, remedy)
}

fn eviction(
    cluster: &ClusterState,
    workload: &ObjectRef,
    pod: &Pod,
    drainer: Drainer,
) -> (&'static str, Remedy) {
    let owner = cluster.workload_of(pod);
    let replicas = owner
        .map_or_else(|| WorkloadPods::of(cluster, pod, Timestamp::MIN).count(|_| true), Workload::desired);
    match (drainer, replicas, cluster.budgets_of(pod).first()) {
        (Drainer::Decant, ..) => (outage::NOT_REPLACED_FIRST, Remedy::advice(outage::how_to_stay_up(pod))),
        (_, ..=1, _) if outage::keeps_data(pod) => (
            "its only pod is evicted before a replacement has started",
            Remedy::advice(outage::how_to_stay_up(pod)),
        ),
        (_, ..=1, _) => (
            "its only pod is evicted before a replacement has started",
            Remedy::advice("run a second replica under a budget, or have Decant start the replacement first"),
        ),
        (_, _, Some(budget)) => (
            "its budget lets its last ready pod be evicted",
            Remedy::edit(&budget.reference()).note("have it keep a pod, as maxUnavailable: 1 does"),
        ),
        (_, _, None) => (
            "no budget keeps its last ready pod from being evicted",
            owner.map_or_else(
                || Remedy::advice("give it one, with maxUnavailable: 1"),
                |owner| Remedy::create_budget(workload, &owner.selector),
            ),
        ),
    }
}
