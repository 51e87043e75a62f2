//! Finds a node for one pod after another, and remembers the room that each has taken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use decant_model::objects::{Claim, DeviceClass, Kind, Node, Pod};
use decant_model::state::Scope;
use decant_model::text::join;
use decant_model::{Name, keys};

use super::changes::Changes;
use super::filter::{Filter, Shortlist};
use super::node::Objection;
use super::preemption;
use crate::view::ClusterView;
use crate::workload::{colocated, next_pod};

/// In a simulation, stands for whichever node takes a pod whose placement cannot be predicted.
pub const SOME_NODE: &str = "(some node)";

const SERVED_BY_DEVICES: &str = "a DeviceClass serves one of its extended resources";

#[derive(Debug, PartialEq)]
pub enum Room<'a> {
    On(&'a Node),
    /// Once the scheduler has deleted these pods of a lower priority.
    Preempting(&'a Node, Vec<&'a Pod>),
    /// What stands in the way of telling, and a node that nothing we can check rules out.
    Unknown(&'static str, Option<&'a Node>),
    /// How many nodes each rule turns away.
    None(String),
}

impl<'a> Room<'a> {
    pub fn node(&self) -> Option<&'a Node> {
        match self {
            Self::On(node) | Self::Preempting(node, _) => Some(node),
            Self::Unknown(_, node) => *node,
            Self::None(_) => None,
        }
    }
}

/// Whether the pod being replaced is still running when its replacement is scheduled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Old {
    Running,
    /// So are the pods that can only leave with it.
    Gone,
}

/// Replacements placed one after another.
#[derive(Clone)]
pub struct Placement<'s, 'a> {
    view: &'s ClusterView<'a>,
    /// Taken to be cordoned, beside the nodes that are leaving already.
    draining: BTreeSet<&'s Name>,
    /// Only taints keep a pod off a node, so one that tolerates the cordon can land on a leaving node.
    is_scheduler: bool,
    changes: Changes<'a>,
}

impl<'s, 'a> Placement<'s, 'a> {
    /// Places pods on the nodes that are staying.
    pub fn new(view: &'s ClusterView<'a>, draining: impl IntoIterator<Item = &'s Name>) -> Self {
        let draining = draining.into_iter().collect();
        Self { view, draining, is_scheduler: false, changes: Changes::new(view.cluster) }
    }

    /// Places pods as the scheduler would, which does not know that a node is leaving.
    pub fn as_scheduler(view: &'s ClusterView<'a>) -> Self {
        Self { is_scheduler: true, ..Self::new(view, []) }
    }

    /// Looks for a node for the pod that will be created in this one's place, or for this one if it has none.
    /// Only what has been read counts against a node.
    pub fn find(&self, pod: &Pod, old: Old) -> Room<'a> {
        let cluster = self.view.cluster;
        if !cluster.coverage.has(Kind::Node, &Scope::All) {
            return Room::Unknown("the nodes were not read", None);
        }
        let mut next = next_pod::of(cluster, pod);
        let gone = self.gone_with(pod, old);
        // Its companions' replacements can only run beside it.
        let is_to_follow = |other: &&&Pod| {
            other.meta.uid != pod.meta.uid && other.is_active() && !self.changes.has_departed(other)
        };
        for companion in gone.iter().filter(is_to_follow) {
            Arc::make_mut(&mut next.to_mut().needs)
                .requests
                .add(&next_pod::of(cluster, companion).needs.requests);
        }
        let filter = self.filter(&next, gone.clone());
        let search = self.search(&filter);
        let node = search.as_ref().ok().copied();
        if let Some(reason) = next.needs.unpredictable {
            return Room::Unknown(reason, node);
        }
        let objections = match search {
            Ok(node) => {
                return self.doubt(&next).map_or(Room::On(node), |doubt| Room::Unknown(doubt, Some(node)));
            }
            Err(objections) => objections,
        };
        if let Some(plain) = self.without_devices(&next)
            && let Ok(node) = self.search(&self.filter(&plain, gone))
        {
            return Room::Unknown(SERVED_BY_DEVICES, Some(node));
        }
        let unbarred = cluster.all::<Node>().filter(|node| self.bar(&next, node).is_none());
        match preemption::choose(&filter, unbarred) {
            Some(candidate) => Room::Preempting(candidate.node, candidate.victims),
            None => Room::None(summary(&objections)),
        }
    }

    /// Whether the pod's replacement could go to this node as things stand, whichever node the scheduler prefers.
    pub fn fits_on(&self, pod: &Pod, old: Old, node: &Node) -> bool {
        let next = next_pod::of(self.view.cluster, pod);
        self.objection(&self.filter(&next, self.gone_with(pod, old)), node).is_none()
    }

    /// Whether any node could take the replacement while the pod runs. It spares the search for the best one.
    pub fn fits_somewhere(&self, pod: &Pod) -> bool {
        let next = next_pod::of(self.view.cluster, pod);
        let filter = self.filter(&next, Vec::new());
        let is_open = |node: &Node| self.objection(&filter, node).is_none();
        match filter.shortlist() {
            Some(shortlist) => shortlist.nodes.into_iter().any(is_open),
            None => self.view.cluster.all::<Node>().any(is_open),
        }
    }

    /// Those of the candidates that could take a pod that is waiting for a node, in their order.
    pub fn open_among<'p>(
        &'p self,
        pod: &'p Pod,
        candidates: impl Iterator<Item = &'a Node>,
    ) -> impl Iterator<Item = &'a Node> {
        let filter = self.filter(pod, Vec::new());
        candidates.filter(move |node| self.objection(&filter, node).is_none())
    }

    /// Whether a pod that is waiting could go to this node, if its cordon were lifted and these pods were gone.
    pub fn fits_once_uncordoned<'p>(&'p self, pod: &'p Pod, node: &Node, gone: Vec<&'p Pod>) -> bool {
        let mut taints = node.taints.iter().filter(|taint| taint.bars_scheduling());
        taints.all(|taint| taint.key == keys::UNSCHEDULABLE || pod.needs.tolerates(taint))
            && self.filter(pod, gone).objection(node).is_none()
    }

    /// Whether the pod's replacement could go to this node, once that is Ready and open again.
    pub fn fits_once_back(&self, pod: &Pod, node: &Node) -> bool {
        let next = next_pod::of(self.view.cluster, pod);
        let mut taints = node.taints.iter().filter(|taint| taint.bars_scheduling());
        taints.all(|taint| keys::LAGGING_TAINTS.contains(&taint.key.as_str()) || next.needs.tolerates(taint))
            && self.filter(&next, Vec::new()).objection(node).is_none()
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
        } else if self.without_devices(pod).is_some() {
            Some(SERVED_BY_DEVICES)
        } else {
            None
        }
    }

    /// Records that the pod has left its node, if it had one, and that its replacement took this room.
    pub fn commit(&mut self, pod: &'a Pod, room: &Room<'a>) {
        self.changes.depart(pod);
        if let Room::Preempting(node, victims) = room {
            for victim in victims {
                self.changes.preempt(victim, node);
            }
        }
        if let Some(node) = room.node() {
            let mut next = next_pod::of(self.view.cluster, pod);
            // A terminating pod counts in no spread, and its replacement does.
            if next.is_terminating() {
                next.to_mut().meta.deleted = None;
            }
            self.changes.arrive(next, node);
        }
    }

    fn gone_with<'p>(&'p self, pod: &'p Pod, old: Old) -> Vec<&'p Pod> {
        match old {
            Old::Running => Vec::new(),
            Old::Gone => [vec![pod], colocated::of(self.view.cluster, pod)].concat(),
        }
    }

    fn filter<'p>(&'p self, pod: &'p Pod, gone: Vec<&'p Pod>) -> Filter<'p, 'a> {
        Filter::new(self.view, &self.changes, &self.draining, pod, gone)
    }

    /// The first node that is open to the pod, or else why each is closed.
    fn search<'p>(&self, filter: &Filter<'p, 'a>) -> Result<&'a Node, Objections<'p>> {
        if let Some(Shortlist { nodes, closed }) = filter.shortlist() {
            return self.search_among(filter, nodes).map_err(|mut objections| {
                *objections.entry(Objection::AntiAffinity).or_default() += closed;
                objections
            });
        }
        let cluster = self.view.cluster;
        // The nodes that lack its label come last. They are only counted.
        let label = filter.pod.needs.node_selector.iter().next();
        let labelled = label.into_iter().flat_map(|(key, value)| cluster.nodes_labelled(key, value));
        let lacks_label = |node: &&Node| label.is_none_or(|(key, value)| !node.meta.labels.is(key, value));
        self.search_among(filter, labelled.chain(cluster.all::<Node>().filter(lacks_label)))
    }

    /// A node that is cordoned, or that asks to be avoided, is taken only if no other is open.
    fn search_among<'p>(
        &self,
        filter: &Filter<'p, 'a>,
        nodes: impl IntoIterator<Item = &'a Node>,
    ) -> Result<&'a Node, Objections<'p>> {
        let needs = &filter.pod.needs;
        let mut objections = Objections::new();
        let mut first_open = None;
        for node in nodes.into_iter().filter(|node| node.meta.name != SOME_NODE) {
            let is_preferred = !node.cordoned && node.taints.iter().all(|it| needs.tolerates(it));
            // Early in a roll, nearly every node has the queue's taint.
            if first_open.is_some() && !is_preferred {
                continue;
            }
            match self.objection(filter, node) {
                Some(objection) => *objections.entry(objection).or_default() += 1,
                None if is_preferred => return Ok(node),
                None => first_open = Some(node),
            }
        }
        first_open.ok_or(objections)
    }

    fn objection<'p>(&self, filter: &Filter<'p, 'a>, node: &Node) -> Option<Objection<'p>> {
        self.bar(filter.pod, node).or_else(|| filter.objection(node))
    }

    /// What keeps the pod off a node, however empty that is.
    fn bar(&self, pod: &Pod, node: &Node) -> Option<Objection<'static>> {
        let is_leaving = self.draining.contains(&node.meta.name) || self.view.leaving_marker(node).is_some();
        let is_tolerated = pod.needs.tolerates_taints_of(node);
        if is_leaving && !(self.is_scheduler && is_tolerated) {
            Some(Objection::Leaving)
        } else if !is_tolerated {
            Some(Objection::Tainted)
        } else {
            None
        }
    }

    /// The pod without the extended resources that a DeviceClass serves, if it asks for any. No node lists those.
    fn without_devices(&self, pod: &Pod) -> Option<Pod> {
        let is_served = |resource: &&Name| {
            if resource.starts_with("deviceclass.resource.kubernetes.io/") {
                return true;
            }
            let mut classes = self.view.cluster.all::<DeviceClass>();
            resource.contains('/')
                && self.view.need(Kind::DeviceClass, Scope::All)
                && classes.any(|class| class.resource.as_ref() == Some(resource))
        };
        let served: Vec<&Name> = pod.needs.requests.0.keys().filter(is_served).collect();
        if served.is_empty() {
            return None;
        }
        let mut plain = pod.clone();
        Arc::make_mut(&mut plain.needs).requests.0.retain(|resource, _| !served.contains(&resource));
        Some(plain)
    }
}

/// How many nodes each rule turns away.
type Objections<'a> = BTreeMap<Objection<'a>, usize>;

/// "2 leaving, 1 short of cpu".
fn summary(objections: &Objections<'_>) -> String {
    join(objections.iter().map(|(objection, nodes)| format!("{nodes} {objection}")), ", ")
}
