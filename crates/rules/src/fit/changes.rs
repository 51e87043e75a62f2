//! The pods that a placement has put on nodes or taken off them, and that the cluster does not show so.

use std::borrow::Cow;
use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::objects::{Node, Phase, Pod};
use decant_model::state::{ClusterState, NodeLoad};
use foldhash::HashMap;

use super::node::Shift;

#[derive(Clone)]
pub(super) struct Changes<'a> {
    cluster: &'a ClusterState,
    arrivals: Vec<(Cow<'a, Pod>, &'a Node)>,
    /// By UID.
    departures: BTreeMap<&'a Name, &'a Pod>,
    /// The whole load of each node whose load has changed.
    loads: HashMap<&'a Name, NodeLoad>,
}

impl<'a> Changes<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        Self { cluster, arrivals: Vec::new(), departures: BTreeMap::new(), loads: HashMap::default() }
    }

    pub fn arrive(&mut self, pod: Cow<'a, Pod>, node: &'a Node) {
        self.load_mut(&node.meta.name).add(&pod.needs);
        self.arrivals.push((pod, node));
    }

    /// Its node is leaving, so the room that it frees is of no use.
    pub fn depart(&mut self, pod: &'a Pod) {
        self.departures.insert(&pod.meta.uid, pod);
    }

    pub fn preempt(&mut self, victim: &'a Pod, node: &'a Node) {
        self.depart(victim);
        self.load_mut(&node.meta.name).remove(&victim.needs);
    }

    pub fn has_departed(&self, pod: &Pod) -> bool {
        self.departures.contains_key(&pod.meta.uid)
    }

    pub fn load_on(&self, node: &Node) -> Option<&NodeLoad> {
        self.loads.get(&node.meta.name).or_else(|| self.cluster.load_on(&node.meta.name))
    }

    /// Every change so far, and the departure of these pods too.
    pub fn shifts<'p>(&'p self, also_gone: &[&'p Pod]) -> Vec<Shift<'p>> {
        let also_gone = also_gone.iter().filter(|pod| !self.has_departed(pod));
        // A finished pod was never counted.
        let gone = self.departures.values().chain(also_gone).filter(|pod| pod.phase != Phase::Finished);
        let departures = gone.filter_map(|pod| Some(Shift { pod, node: self.cluster.node_of(pod)?, by: -1 }));
        let arrivals = self.arrivals.iter().map(|(pod, node)| Shift { pod, node, by: 1 });
        departures.chain(arrivals).collect()
    }

    fn load_mut(&mut self, node: &'a Name) -> &mut NodeLoad {
        self.loads.entry(node).or_insert_with(|| self.cluster.load_on(node).cloned().unwrap_or_default())
    }
}
