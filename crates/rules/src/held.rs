//! What a node held before its maintenance, and whether all that is back.

use decant_model::objects::{DaemonSet, Held, Kind, Node, ObjectRef, Owner, Pod, Stored};
use decant_model::state::Scope;
use decant_model::text::shell_word;
use decant_model::{Name, keys};

use crate::arrivals::InFlight;
use crate::comeback;
use crate::finding::{Code, Finding, Severity};
use crate::not_back::NotBack;
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload_pods::WorkloadPods;

/// What has a ready pod on the node, and is not among `known`.
pub fn besides(view: &ClusterView<'_>, node: &Name, known: &[Held]) -> Vec<Held> {
    view.need(Kind::Pod, Scope::Node(node.clone()));
    let mut found: Vec<Held> = Vec::new();
    for pod in view.cluster.pods_on(node).filter(|pod| pod.is_ready()) {
        let is_new = |workload: &ObjectRef| known.iter().chain(&found).all(|held| held.workload != *workload);
        if pod.belongs_to_node() {
            let workload = daemon_of(pod);
            if is_new(&workload) {
                found.push(Held { workload, wanted: 1, parked: false });
            }
            continue;
        }
        let is_known = |owner: &Owner| !is_new(&owner.reference(&pod.meta.namespace));
        if view.cluster.top_owner(pod).is_some_and(is_known) {
            continue;
        }
        view.need_for(pod);
        let replicas = view.workload_pods(pod);
        if replicas.is_replicated && is_new(&replicas.object) {
            let parked = comeback::obstacle(view, pod, &InFlight::default()).is_some();
            found.push(Held { workload: replicas.object.clone(), wanted: replicas.strength(), parked });
        }
    }
    found
}

/// The pod's DaemonSet or, for a static pod, the pod itself.
fn daemon_of(pod: &Pod) -> ObjectRef {
    let daemon_set = pod.meta.controller.as_ref().filter(|owner| owner.is("apps", "DaemonSet"));
    daemon_set.map_or_else(|| pod.reference(), |owner| owner.reference(&pod.meta.namespace))
}

/// What has been deleted meanwhile is not listed.
pub fn not_back(view: &ClusterView<'_>, node: &Name, held: &[Held]) -> Vec<NotBack> {
    let judge = |held: &Held| {
        let is_daemon = [Kind::DaemonSet.name(), Kind::Pod.name()].contains(&held.workload.kind.as_str());
        if is_daemon {
            daemon_not_back(view, node, &held.workload)
        } else {
            workload_not_back(view, node, held)
        }
    };
    held.iter().filter_map(judge).collect()
}

fn workload_not_back(view: &ClusterView<'_>, node: &Name, held: &Held) -> Option<NotBack> {
    let workload = &held.workload;
    // A process that has resumed a roll has read nothing about it yet.
    let kind = Kind::ALL.iter().find(|kind| kind.is_workload() && kind.name() == workload.kind);
    for kind in [Kind::Pod, Kind::ReplicaSet, *kind.unwrap_or(&Kind::CustomOwner)] {
        view.need(kind, Scope::namespace(&workload.namespace));
    }
    NotBack::of(view, &WorkloadPods::named(view.cluster, workload, view.now)?, held.wanted, node, &[])
}

fn daemon_not_back(view: &ClusterView<'_>, node: &Name, daemon: &ObjectRef) -> Option<NotBack> {
    view.need(Kind::Pod, Scope::Node(node.clone()));
    let is_deleted = daemon.kind == Kind::DaemonSet.name()
        && view.need(Kind::DaemonSet, Scope::namespace(&daemon.namespace))
        && view.cluster.get::<DaemonSet>(&daemon.namespace, &daemon.name).is_none();
    let is_its_pod = |pod: &&Pod| pod.belongs_to_node() && pod.is_active() && daemon_of(pod) == *daemon;
    let pods: Vec<&Pod> = view.cluster.pods_on(node).filter(is_its_pod).collect();
    if is_deleted || pods.iter().any(|pod| pod.is_ready()) {
        return None;
    }
    Some(NotBack::of_daemon(view, daemon, node, pods.first().copied()))
}

/// Why a node that has returned takes no pods yet. A cordon that someone else set is not waited for.
pub fn why_closed(node: &Node) -> Option<String> {
    if !node.ready {
        return Some("it is not Ready".to_owned());
    }
    if node.has_our_cordon() {
        return Some("it is still cordoned".to_owned());
    }
    let taint = keys::LAGGING_TAINTS.into_iter().find(|key| node.has_taint(key) && !node.cordoned)?;
    Some(format!("it still has the taint {taint}"))
}

/// The warning for a node that has had its turn, and keeps someone else's cordon.
pub fn left_cordoned(node: &Node) -> Option<Finding> {
    if !node.cordoned || node.has_our_cordon() {
        return None;
    }
    let message = "someone else cordoned it, so it stays cordoned";
    let remedy =
        Remedy::decant(format!("uncordon {}", shell_word(&node.meta.name))).note("once you know why");
    Some(Finding::new(Code::NodeStillCordoned, Severity::Warning, node.reference(), message, remedy))
}
