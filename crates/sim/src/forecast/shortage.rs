//! The pods that find no node in a play, and the nodes that would take them.

use std::collections::BTreeMap;
use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Node, Object, ObjectRef, Pod, Stored};
use decant_model::quantity::{Quantity, Resources};
use decant_model::state::ClusterState;
use decant_rules::comeback;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::{Old, Placement, Room};
use decant_rules::remedy::Remedy;
use decant_rules::room::arrivals::InFlight;
use decant_rules::room::bystanders::is_placeholder;
use decant_rules::view::ClusterView;
use decant_rules::workload::{WorkloadPods, colocated};
use foldhash::HashMap;
use itertools::Itertools;

use crate::cluster::SimCluster;
use crate::node_copy;

#[derive(Default)]
pub(super) struct Shortages {
    /// For each node worth copying, the most copies that one moment has called for.
    pub wanted: BTreeMap<Name, usize>,
    /// The pods that have been evicted or handed over, as they last were on their nodes, by UID.
    departed: HashMap<Name, Arc<Pod>>,
    /// By the node that they were to leave: pods whose replacement was given up, or never asked for.
    kept: BTreeMap<Name, BTreeMap<Name, Arc<Pod>>>,
    /// By UID, those that have been found to have no room. They count until they find some.
    known: HashMap<Name, Arc<Pod>>,
}

pub(super) struct Stranded {
    pub pod: ObjectRef,
    pub finding: Finding,
}

impl Shortages {
    pub fn observe(&mut self, cluster: &SimCluster, old: Option<&Object>, new: Option<&Pod>) {
        let Some(Object::Pod(old)) = old else { return };
        let has_departed = |pod: &Pod| pod.is_terminating() || pod.is_handed_over();
        if old.node.is_some() && !has_departed(old) && new.is_none_or(has_departed) {
            self.departed.insert(old.meta.uid.clone(), Arc::clone(old));
        }
        if old.is_unschedulable() && new.is_none() {
            let original = self.original_of(cluster, old).map(Arc::unwrap_or_clone);
            self.note_kept(original);
        }
    }

    pub fn note_kept(&mut self, pods: impl IntoIterator<Item = Pod>) {
        for pod in pods {
            self.kept.entry(pod.node_name()).or_default().insert(pod.meta.uid.clone(), Arc::new(pod));
        }
    }

    fn original_of(&self, cluster: &SimCluster, replacement: &Pod) -> Option<Arc<Pod>> {
        self.departed.get(cluster.original_of(replacement)?).cloned()
    }

    /// Called as a node's drain ends. Until then, a replacement may only be waiting for its old pod to stop.
    pub fn take_stock(
        &mut self,
        cluster: &SimCluster,
        start: &ClusterState,
        drained: &Name,
    ) -> Vec<Stranded> {
        let state = cluster.state();
        let view = ClusterView::new(state, cluster.now()).tolerating_gaps();
        let mut stranded: Vec<(Arc<Pod>, Option<&Pod>)> = Vec::new();
        let mut kept = self.kept.remove(drained).unwrap_or_default();
        for waiting in state.unscheduled_pods().filter(|pod| pod.is_unschedulable()) {
            let Some(original) = self.original_of(cluster, waiting) else { continue };
            let was_preempted = state.node_of(&original).is_some_and(|node| !node.cordoned);
            if original.node_name() == *drained || was_preempted || self.known.contains_key(&waiting.meta.uid)
            {
                self.known.insert(waiting.meta.uid.clone(), Arc::clone(&original));
                kept.remove(&original.meta.uid);
                stranded.push((original, Some(waiting)));
            }
        }
        stranded.extend(kept.into_values().map(|pod| (pod, None)));
        stranded.retain(|(original, _)| !is_placeholder(state, original));

        let mut by_likeness = BTreeMap::<Name, Vec<&Pod>>::new();
        let mut found = Vec::new();
        for (original, waiting) in &stranded {
            let like = self.node_to_copy(&view, start, original, drained);
            let finding = match like {
                Some(_) => no_room(&view, original, *waiting),
                None => beyond_room(&view, original),
            };
            found.push(Stranded { pod: original.reference(), finding });
            if let Some(like) = like {
                self.wanted.entry(like.clone()).or_default();
                by_likeness.entry(like).or_default().push(original);
            }
        }
        // Pods that were Pending before the upgrade are first in line for any new room.
        let mut pending = start
            .unscheduled_pods()
            .filter_map(|pod| state.get::<Pod>(&pod.meta.namespace, &pod.meta.name))
            .filter(|pod| pod.is_unschedulable())
            .collect_vec();
        for (like, pods) in by_likeness {
            let Some(node) = start.node(&like).map(|node| copy(start, node)) else { continue };
            let placement = Placement::new(&view, []);
            let ahead = pending.extract_if(.., |pod| placement.fits_on(pod, Old::Running, &node));
            let copies = copies_for(state, &ahead.chain(pods).collect_vec(), &node);
            let most = self.wanted.entry(like).or_default();
            *most = copies.max(*most);
        }
        found
    }

    /// One that is wanted already is preferred, so that one spare node serves for every zone where it can.
    fn node_to_copy(
        &self,
        view: &ClusterView<'_>,
        start: &ClusterState,
        pod: &Pod,
        drained: &Name,
    ) -> Option<Name> {
        let placement = Placement::new(view, []);
        // It is kept by a companion that may not follow, and has room already.
        let has_companions = pod.neighbours.is_some() && !colocated::of(view.cluster, pod).is_empty();
        if has_companions && placement.find(pod, Old::Gone).node().is_some() {
            return None;
        }
        let home = pod.node_name();
        let mut candidates = self.wanted.keys().chain([&home, drained]).filter_map(|name| start.node(name));
        let takes_it = |node: &&Node| placement.fits_on(pod, Old::Gone, &copy(start, node));
        let in_each_zone =
            || start.all::<Node>().filter(|node| pod.needs.selects(node)).unique_by(|node| node.zone());
        candidates.find(takes_it).or_else(|| in_each_zone().find(takes_it)).map(|node| node.meta.name.clone())
    }
}

fn copy(start: &ClusterState, node: &Node) -> Node {
    node_copy::of(start, node, "(a new node)".into())
}

/// How many such nodes the pods fill, each going to the first that has room.
fn copies_for(cluster: &ClusterState, pods: &[&Pod], node: &Node) -> usize {
    let mut nodes: Vec<(Resources, Vec<&Name>)> = Vec::new();
    for pod in pods {
        let workload = WorkloadPods::id_of(cluster, pod);
        let mut needs = pod.needs.requests.clone();
        needs.0.insert("pods".into(), Quantity::ONE);
        let keeps_apart = pod.neighbours.is_some() || !pod.needs.host_ports.is_empty();
        let takes_it = |(free, workloads): &(Resources, Vec<&Name>)| {
            let has_room = needs.0.iter().all(|(resource, amount)| *amount <= free.get(resource));
            has_room && !(keeps_apart && workloads.contains(&workload))
        };
        let position = nodes.iter().position(takes_it).unwrap_or_else(|| {
            nodes.push((node.allocatable.clone(), Vec::new()));
            nodes.len() - 1
        });
        if let Some((free, workloads)) = nodes.get_mut(position) {
            free.subtract(&needs);
            workloads.push(workload);
        }
    }
    nodes.len()
}

fn no_room<'a>(view: &ClusterView<'a>, pod: &'a Pod, waiting: Option<&Pod>) -> Finding {
    let objections =
        match (waiting.and_then(Pod::why_unschedulable), Placement::new(view, []).find(pod, Old::Running)) {
            (Some(objections), _) => format!(" ({objections})"),
            (_, Room::None(objections)) => format!(" ({objections})"),
            _ => String::new(),
        };
    let message = format!("no node can take a replacement{objections}");
    let remedy =
        Remedy::advice("add the nodes that this forecast asks for; a node autoscaler may do so by itself");
    Finding::new(Code::NoRoom, Severity::Warning, view.workload_pods(pod).object.clone(), message, remedy)
}

/// Why not even a new node could take its replacement.
fn beyond_room<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Finding {
    if let Some(obstacle) = comeback::obstacle_besides_room(view, pod, &InFlight::default()) {
        return obstacle.finding.at(Severity::Warning);
    }
    let workload = view.workload_pods(pod).object.clone();
    let (code, message, advice) = if pod.neighbours.is_some() {
        (
            Code::HardSpread,
            "its affinity or spread leaves it no node, not even a new one",
            "make the rule a preference",
        )
    } else {
        (Code::PodPinned, "no other node suits it, and no copy of one would", "let it choose other nodes")
    };
    Finding::new(code, Severity::Warning, workload.clone(), message, Remedy::edit_template(&workload, advice))
}
