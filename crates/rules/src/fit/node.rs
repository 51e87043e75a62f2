//! What a node itself offers a pod, whatever the pod's neighbours.

use std::fmt;

use decant_model::Name;
use decant_model::objects::{Needs, Node, Phase, Pod};
use decant_model::quantity::Quantity;
use decant_model::state::{ClusterState, NodeLoad};

/// Why a node cannot take a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Objection<'a> {
    AntiAffinity,
    Spread,
    FullOfPods,
    Leaving,
    VolumeOutOfReach,
    NotSelected,
    Affinity,
    ShortOf(&'a Name),
    Tainted,
    HostPort,
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AntiAffinity => f.write_str("closed by pod anti-affinity"),
            Self::Spread => f.write_str("closed by topology spread"),
            Self::FullOfPods => f.write_str("full of pods"),
            Self::Leaving => f.write_str("leaving"),
            Self::VolumeOutOfReach => f.write_str("out of its volume's reach"),
            Self::NotSelected => f.write_str("outside its node selector or affinity"),
            Self::Affinity => f.write_str("outside its pod affinity"),
            Self::ShortOf(resource) => write!(f, "short of {resource}"),
            Self::Tainted => f.write_str("tainted"),
            Self::HostPort => f.write_str("using its host port"),
        }
    }
}

/// Why the node's labels or resources do not suit the pod, beside this load.
pub(super) fn mismatch<'a>(needs: &'a Needs, node: &Node, load: Option<&NodeLoad>) -> Option<Objection<'a>> {
    if !needs.selects(node) {
        return Some(Objection::NotSelected);
    }
    let pods = load.map_or(0, |load| i64::from(load.pods));
    if Quantity((pods + 1) * Quantity::ONE.0) > node.allocatable.get("pods") {
        return Some(Objection::FullOfPods);
    }
    let mut used_ports = load.iter().flat_map(|load| &load.host_ports);
    if used_ports.any(|used| needs.host_ports.iter().any(|port| port.clashes_with(used))) {
        return Some(Objection::HostPort);
    }
    for (resource, &wanted) in &needs.requests.0 {
        let total = load.map_or(wanted, |load| wanted.plus(load.requested(resource)));
        if wanted.0 > 0 && total > node.allocatable.get(resource) {
            return Some(Objection::ShortOf(resource));
        }
    }
    None
}

/// A pod's coming to a node, or its going. The sum of these is how many pods a domain holds.
#[derive(Clone, Copy)]
pub(super) struct Shift<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
    /// How many such pods came. Negative if they went.
    pub by: i32,
}

impl<'a> Shift<'a> {
    /// The pod and any that it represents, each as one that came to the node that it is bound to.
    pub fn of_bound(cluster: &'a ClusterState, pod: &'a Pod) -> impl Iterator<Item = Self> {
        let twins = pod.represents.iter().flat_map(|twins| &twins.by_node);
        let twins = twins.filter_map(move |(node, &by)| Some(Self { pod, node: cluster.node(node)?, by }));
        Self::of_bound_alone(cluster, pod).into_iter().chain(twins)
    }

    /// The same, without any that it represents.
    pub fn of_bound_alone(cluster: &'a ClusterState, pod: &'a Pod) -> Option<Self> {
        let node = cluster.node_of(pod).filter(|_| pod.phase != Phase::Finished)?;
        Some(Self { pod, node, by: 1 })
    }
}
