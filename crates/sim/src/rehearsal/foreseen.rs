//! What a rehearsal has to tell that playing the roll would not show, since no simulated node goes down.

use decant_engine::roll::RollOptions;
use decant_model::Name;
use decant_model::objects::{Pod, Stored};
use decant_model::state::ClusterState;
use decant_rules::filters;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

pub(crate) fn not_ready(cluster: &ClusterState, name: &Name) -> Option<Finding> {
    let node = cluster.node(name).filter(|node| !node.ready)?.reference();
    let remedy = Remedy::describe(&node).note("fix it, or leave it out of the roll");
    Some(Finding::new(Code::NodeNotBack, Severity::Blocking, node, "it is not Ready now", remedy))
}

/// The ready pods that the drain leaves, other than the node's own, and the outages that they mean.
pub(super) fn staying_pods(view: &ClusterView<'_>, node: &Name, options: &RollOptions) -> Vec<Finding> {
    let mut findings = Vec::new();
    if options.exec.is_none() && !options.reboots {
        return findings;
    }
    let why_it_stays = |pod: &Pod| filters::skip_reason(view, pod, &options.drain.filters);
    for pod in view.cluster.pods_on(node).filter(|pod| pod.is_ready() && !pod.belongs_to_node()) {
        let Some(reason) = why_it_stays(pod) else { continue };
        let replicas = view.workload_pods(pod);
        let warn = |code, message: String| {
            let remedy = Remedy::advice("none needed, if that was meant");
            Finding::new(code, Severity::Warning, replicas.object.clone(), message, remedy)
        };
        findings.push(warn(
            Code::PodStays,
            format!("pod {} stays through the maintenance of its node ({reason})", pod.meta.name),
        ));
        let is_spared =
            |other: &Pod| other.is_ready() && (other.node != pod.node || why_it_stays(other).is_none());
        if replicas.count(is_spared) == 0 {
            findings.push(warn(
                Code::LastReadyPod,
                format!("all its ready pods stay on node {node}, and go down with it"),
            ));
        }
    }
    findings
}
