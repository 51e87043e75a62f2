//! The `surge` controller.

use decant_model::marks::Cause;
use decant_model::objects::{Node, Object, Pod};
use decant_rules::budget::{self, Answer};
use decant_rules::finding::Severity;
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::WorkloadPods;
use decant_rules::{advice, filters};

use super::consent::{SurgeOptions, is_permitted};
use super::gate;
use crate::moves::{self, Memory, MoveProgress, Orders, Pass, Request, Stage};
use crate::node_drain;

/// Moves the pods whose budget blocks their leaving node, and looks after every move in flight.
pub fn pass(view: &ClusterView<'_>, options: &SurgeOptions, memory: &mut Memory) -> Pass {
    let cluster = view.cluster;
    let (mut requests, mut withheld) = (gate::requests(view, options), Vec::new());
    for node in cluster.all::<Node>().filter(|node| !node.has_our_cordon()) {
        let Some(marker) = view.leaving_marker(node) else { continue };
        let is_blocked =
            |pod: &Pod| matches!(budget::predict(cluster, pod), Answer::Exhausted | Answer::Overlap);
        let is_taken = |pod: &Pod| {
            filters::skip_reason(pod, &options.filters, view.now).is_none()
                && !gate::is_requested(view, options, pod)
        };
        for pod in cluster
            .pods_on(&node.meta.name)
            .filter(|pod| is_taken(pod) && is_blocked(pod) && is_permitted(cluster, options, pod))
        {
            let mut objections = filters::losses(pod, &options.filters);
            objections.extend(advice::do_not_disrupt(pod).map(|finding| finding.at(Severity::Blocking)));
            match objections.iter().find(|finding| finding.blocks()).map(|finding| finding.message.clone()) {
                Some(reason) => {
                    withheld.push(MoveProgress::of(view, pod, Stage::Blocked, &reason, objections))
                }
                None => requests.push(Request {
                    pod,
                    cause: Cause::Marker(marker.into()),
                    policy: options.policy,
                }),
            }
        }
    }
    let mut families: Vec<_> =
        requests.iter().map(|request| WorkloadPods::id_of(cluster, request.pod).clone()).collect();
    families.extend(cluster.marked().filter_map(|object| match object {
        Object::Pod(pod) => Some(WorkloadPods::id_of(cluster, pod).clone()),
        other => Some(other.as_workload()?.meta.uid.clone()),
    }));
    memory.keep_only(&families.into_iter().collect());

    let is_withdrawn = |pod: &Pod, cause: &Cause| match cause {
        Cause::Drain => false,
        Cause::Marker(_) => !is_permitted(cluster, options, pod),
        Cause::Eviction => !gate::covers(cluster, options, pod),
    };
    let mut pass = moves::pass(
        view,
        memory,
        Orders {
            requests,
            gives_up: &is_withdrawn,
            tends: &|_, node| !node_drain::is_draining(cluster, node),
            max_extra_pods: options.max_extra_pods,
        },
    );
    pass.standings.extend(withheld);
    pass
}
