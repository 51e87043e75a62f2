//! What a node held before its turn, and whether all that is back.

use decant_model::marks::Declaration;
use decant_model::objects::{DaemonSet, Held, Kind, Node, ObjectRef, Pod, Stored};
use decant_model::state::Scope;
use decant_model::{Name, keys};

use crate::comeback;
use crate::finding::Finding;
use crate::maintenance::not_back::NotBack;
use crate::room::arrivals::InFlight;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// What these pods of one node belong to, unless it is among `known`.
pub fn besides<'a>(
    view: &ClusterView<'a>,
    pods: impl IntoIterator<Item = &'a Pod>,
    known: &[Held],
) -> Vec<Held> {
    let mut found: Vec<Held> = Vec::new();
    for pod in pods.into_iter().filter(|pod| pod.is_active()) {
        let workload =
            if pod.belongs_to_node() { daemon_of(pod) } else { WorkloadPods::object_of(view.cluster, pod) };
        if known.iter().chain(&found).any(|held| held.workload == workload) {
            continue;
        }
        if pod.belongs_to_node() {
            found.extend(pod.is_ready().then(|| Held { workload, wanted: 1, ..Held::default() }));
            continue;
        }
        view.need_for(pod);
        let replicas = view.workload_pods(pod);
        if replicas.is_replicated {
            let tolerates_cordon = pod.tolerates_cordon();
            found.push(Held { workload, wanted: replicas.strength(), tolerates_cordon, ..Held::default() });
        }
    }
    found
}

/// Marks the workloads of which one of these pods could start on no other node.
pub fn foresee_parking<'a>(view: &ClusterView<'a>, pods: &[&'a Pod], held: &mut [Held]) {
    for held in held {
        let is_its =
            |pod: &&&Pod| pod.is_active() && WorkloadPods::object_of(view.cluster, pod) == held.workload;
        if let Some(pod) = pods.iter().find(is_its) {
            held.parked |= comeback::obstacle(view, pod, &InFlight::default()).is_some();
        }
    }
}

/// The workloads that an earlier turn has parked, and that still wait for the node.
pub fn still_parked(view: &ClusterView<'_>, node: &Node, declaration: &Declaration) -> Vec<Held> {
    let is_waiting = |held: &&Held| held.parked && node.cordoned && is_short(view, held);
    declaration.workloads.iter().filter(is_waiting).cloned().collect()
}

/// The pod's DaemonSet or, for a static pod, the pod itself.
fn daemon_of(pod: &Pod) -> ObjectRef {
    let daemon_set = pod.meta.controller.as_ref().filter(|owner| owner.is("apps", "DaemonSet"));
    daemon_set.map_or_else(|| pod.reference(), |owner| owner.reference(&pod.meta.namespace))
}

/// The pods of a replicated workload, unless it has been deleted meanwhile.
pub fn replicas<'a>(view: &ClusterView<'a>, held: &Held) -> Option<WorkloadPods<'a>> {
    let workload = Some(&held.workload).filter(|_| held.is_replicated())?;
    let need = |kind: Kind| view.need(kind, Scope::namespace(&workload.namespace));
    need(Kind::Pod);
    // A process that has resumed the work has read nothing about it yet.
    let is_unseen = view.cluster.named(workload).is_none();
    let kind = Kind::ALL.iter().copied().find(|kind| kind.is_workload() && kind.name() == workload.kind);
    if is_unseen {
        need(kind.unwrap_or(Kind::CustomOwner));
    }
    if kind == Some(Kind::Deployment) || (is_unseen && kind != Some(Kind::StatefulSet)) {
        need(Kind::ReplicaSet);
    }
    WorkloadPods::named(view.cluster, workload, view.now)
}

fn is_short(view: &ClusterView<'_>, held: &Held) -> bool {
    replicas(view, held).is_some_and(|it| it.count(Pod::is_ready) < it.desired().unwrap_or(held.wanted))
}

/// Whether the workload is short of a pod that has no node to run on.
pub fn awaits_a_node(view: &ClusterView<'_>, held: &Held) -> bool {
    lacks(view, held, |pod| pod.node.is_none())
}

/// The same, once the scheduler has said that it finds none.
pub fn is_turned_away(view: &ClusterView<'_>, held: &Held) -> bool {
    lacks(view, held, Pod::is_unschedulable)
}

fn lacks(view: &ClusterView<'_>, held: &Held, is_missed: fn(&Pod) -> bool) -> bool {
    replicas(view, held).is_some_and(|replicas| {
        replicas.count(Pod::is_ready) < held.wanted
            && replicas.pods.iter().any(|pod| pod.is_active() && is_missed(pod))
    })
}

/// `None` if it is back, or has been deleted. `foreseen` is as [`NotBack::of`] takes it.
pub fn not_back(view: &ClusterView<'_>, node: &Name, held: &Held, foreseen: &[Finding]) -> Option<NotBack> {
    if held.is_replicated() {
        NotBack::of(view, &replicas(view, held)?, held.wanted, node, foreseen)
    } else {
        daemon_not_back(view, node, &held.workload)
    }
}

fn daemon_not_back(view: &ClusterView<'_>, node: &Name, daemon: &ObjectRef) -> Option<NotBack> {
    view.need(Kind::Pod, Scope::Node(node.clone()));
    let is_deleted = daemon.kind == Kind::DaemonSet.name()
        && view.need(Kind::DaemonSet, Scope::namespace(&daemon.namespace))
        && view.cluster.get::<DaemonSet>(&daemon.namespace, &daemon.name).is_none();
    let is_its_pod = |pod: &&Pod| pod.belongs_to_node() && pod.is_active() && daemon_of(pod) == *daemon;
    let pods: Vec<&Pod> = view.cluster.pods_on(node).filter(is_its_pod).collect();
    if is_deleted || view.cluster.node(node).is_none() || pods.iter().any(|pod| pod.is_ready()) {
        return None;
    }
    Some(NotBack::of_daemon(view, daemon, node, pods.first().copied()))
}

/// Why a node that has returned takes no pods yet, other than for a cordon.
pub fn why_closed(node: &Node) -> Option<String> {
    if !node.ready {
        return Some("it is not Ready".to_owned());
    }
    let taint = keys::LAGGING_TAINTS.into_iter().find(|key| node.has_taint(key) && !node.cordoned)?;
    Some(format!("it still has the taint {taint}"))
}
