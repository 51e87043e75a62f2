//! Finds a node for one pod after another, and remembers the room that each has taken.

use std::collections::{BTreeMap, BTreeSet};

use decant_model::objects::{Claim, Kind, Node, Pod, Volume};
use decant_model::state::{NodeLoad, Scope};
use decant_model::text::join;
use decant_model::{Name, keys};
use foldhash::HashMap;
use itertools::Itertools;

use super::neighbours::Neighbourhood;
use super::node::{Objection, Shift, mismatch};
use super::spread::Skew;
use crate::view::ClusterView;

#[derive(Debug, PartialEq)]
pub enum Room<'a> {
    On(&'a Node),
    /// What stands in the way of telling, and a node that nothing we can check rules out.
    Unknown(&'static str, Option<&'a Node>),
    /// How many nodes each rule turns away.
    None(String),
}

impl<'a> Room<'a> {
    pub fn node(&self) -> Option<&'a Node> {
        match self {
            Self::On(node) => Some(node),
            Self::Unknown(_, node) => *node,
            Self::None(_) => None,
        }
    }
}

/// Whether the pod being replaced is still running when its replacement is scheduled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Old {
    Running,
    Gone,
}

/// Replacements placed one after another.
pub struct Placement<'s, 'a> {
    view: &'s ClusterView<'a>,
    /// Taken to be cordoned, beside the nodes that are leaving already.
    draining: BTreeSet<&'s Name>,
    /// Only taints keep a pod off a node, so one that tolerates the cordon can land on a leaving node.
    is_scheduler: bool,
    shifts: Vec<Shift<'a>>,
    added: HashMap<&'a Name, NodeLoad>,
}

/// The rules that depend on other objects than the node, worked out once for all nodes.
struct Surroundings<'a> {
    volumes: Vec<&'a Volume>,
    neighbourhood: Neighbourhood<'a>,
    skew: Skew<'a>,
}

impl<'s, 'a> Placement<'s, 'a> {
    /// Places pods on the nodes that are staying.
    pub fn new(view: &'s ClusterView<'a>, draining: impl IntoIterator<Item = &'s Name>) -> Self {
        let draining = draining.into_iter().collect();
        Self { view, draining, is_scheduler: false, shifts: Vec::new(), added: HashMap::default() }
    }

    /// Places pods as the scheduler would, which does not know that a node is leaving.
    pub fn as_scheduler(view: &'s ClusterView<'a>) -> Self {
        Self { is_scheduler: true, ..Self::new(view, []) }
    }

    /// Looks for a node for a pod like this one. Only what has been read counts against a node.
    pub fn find(&self, pod: &'a Pod, old: Old) -> Room<'a> {
        let cluster = self.view.cluster;
        if !cluster.coverage.has(Kind::Node, &Scope::All) {
            return Room::Unknown("the nodes were not read", None);
        }
        let surroundings = self.surroundings(pod, old);
        let objection = |node: &'a Node| self.objection(pod, node, &surroundings);
        let is_open = |node: &&'a Node| objection(node).is_none();
        let node = match pod.needs.node_selector.iter().next() {
            Some((key, value)) => preferred(pod, cluster.nodes_labelled(key, value).filter(is_open)),
            None => preferred(pod, cluster.all::<Node>().filter(is_open)),
        };
        if let Some(reason) = pod.needs.unpredictable {
            return Room::Unknown(reason, node);
        }
        match (node, self.doubt(pod)) {
            (Some(node), None) => Room::On(node),
            (Some(node), Some(doubt)) => Room::Unknown(doubt, Some(node)),
            (None, _) => Room::None(summary(cluster.all::<Node>().filter_map(objection))),
        }
    }

    /// Whether a pod that is waiting could go to this node, if its cordon were lifted.
    pub fn fits_once_uncordoned(&self, pod: &'a Pod, node: &'a Node) -> bool {
        let mut taints = node.taints.iter().filter(|taint| taint.bars_scheduling());
        taints.all(|taint| taint.key == keys::UNSCHEDULABLE || pod.needs.tolerates(taint))
            && self.objection_beside_taints(pod, node, &self.surroundings(pod, Old::Running)).is_none()
    }

    /// What keeps us from being sure of a node that no rule we know turns down.
    pub fn doubt(&self, pod: &Pod) -> Option<&'static str> {
        let cluster = self.view.cluster;
        let is_unbound = |name: &Name| {
            cluster.get::<Claim>(&pod.meta.namespace, name).is_some_and(|claim| claim.volume.is_none())
        };
        if !cluster.coverage.has(Kind::Node, &Scope::All) {
            Some("the nodes were not read")
        } else if pod.needs.unpredictable.is_some() {
            pod.needs.unpredictable
        } else if !cluster.coverage.has(Kind::Pod, &Scope::All) {
            Some("the pods on other nodes were not read")
        } else if pod.claims.iter().any(is_unbound) {
            Some("one of its claims is not bound")
        } else if cluster.volumes_of(pod).count() < pod.claims.len() {
            Some("its volumes were not read")
        } else if cluster.volumes_of(pod).any(|volume| volume.is_csi) {
            Some("a CSI driver may limit the volumes per node")
        } else {
            None
        }
    }

    /// Records that the pod has left its node, if it had one, and that its replacement took this room.
    pub fn commit(&mut self, pod: &'a Pod, room: &Room<'a>) {
        self.shifts.extend(self.departure(pod));
        if let Some(node) = room.node() {
            self.added.entry(&node.meta.name).or_default().add(&pod.needs);
            self.shifts.push(Shift { pod, node, by: 1 });
        }
    }

    fn departure(&self, pod: &'a Pod) -> Option<Shift<'a>> {
        Some(Shift { pod, node: self.view.cluster.node_of(pod)?, by: -1 })
    }

    fn surroundings(&self, pod: &'a Pod, old: Old) -> Surroundings<'a> {
        let mut shifts = self.shifts.clone();
        if old == Old::Gone {
            shifts.extend(self.departure(pod));
        }
        Surroundings {
            volumes: self.view.cluster.volumes_of(pod).collect(),
            neighbourhood: Neighbourhood::around(self.view, pod, &shifts),
            skew: Skew::around(self.view.cluster, pod, &shifts, &self.draining),
        }
    }

    fn objection(
        &self,
        pod: &'a Pod,
        node: &'a Node,
        surroundings: &Surroundings<'a>,
    ) -> Option<Objection<'a>> {
        let is_leaving = self.draining.contains(&node.meta.name) || self.view.leaving_marker(node).is_some();
        let is_tolerated = pod.needs.tolerates_taints_of(node);
        if is_leaving && !(self.is_scheduler && is_tolerated) {
            Some(Objection::Leaving)
        } else if !is_tolerated {
            Some(Objection::Tainted)
        } else {
            self.objection_beside_taints(pod, node, surroundings)
        }
    }

    fn objection_beside_taints(
        &self,
        pod: &'a Pod,
        node: &'a Node,
        surroundings: &Surroundings<'a>,
    ) -> Option<Objection<'a>> {
        let name = &node.meta.name;
        let loads = [self.view.cluster.load_on(name), self.added.get(name)];
        if let Some(objection) = mismatch(&pod.needs, node, loads) {
            return Some(objection);
        }
        if !surroundings.volumes.iter().all(|volume| volume.reaches(node)) {
            return Some(Objection::VolumeOutOfReach);
        }
        surroundings.neighbourhood.objection(node).or_else(|| surroundings.skew.objection(node))
    }
}

/// The first node that is open to the pod, passing over those that are cordoned or that ask to be avoided.
fn preferred<'a>(pod: &Pod, open_nodes: impl Iterator<Item = &'a Node>) -> Option<&'a Node> {
    open_nodes
        .find_or_first(|node| !node.cordoned && node.taints.iter().all(|taint| pod.needs.tolerates(taint)))
}

/// "2 leaving, 1 short of cpu".
fn summary<'a>(objections: impl Iterator<Item = Objection<'a>>) -> String {
    let mut counts = BTreeMap::<Objection<'_>, usize>::new();
    for objection in objections {
        *counts.entry(objection).or_default() += 1;
    }
    join(counts.iter().map(|(objection, nodes)| format!("{nodes} {objection}")), ", ")
}
