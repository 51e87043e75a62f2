//! What ties an app's pods to nodes, which decides what a node's maintenance costs it.

use std::sync::Arc;

use decant_fixtures::labels;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Neighbours, Node, Pod, PodTerm, Spread, Toleration};
use decant_model::state::ClusterState;

/// The node label that puts the nodes in pairs.
pub const RACK: &str = "rack";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    #[default]
    Anywhere,
    /// Each pod can run only on its own node.
    LocalDisks,
    /// No two pods share a node.
    Apart,
    /// Each pod can run only on the two nodes of its rack.
    InRack,
    ToleratesEveryTaint,
    /// Its pods are marked to be skipped, so they go down with their nodes.
    Skipped,
    /// Evenly over the racks, as the scheduler must place them.
    SpreadStrictly,
    /// The same, as it prefers to.
    SpreadLoosely,
}

impl Placement {
    /// Those that decide what a maintenance costs.
    pub const ALL: [Self; 6] = [
        Self::Anywhere,
        Self::LocalDisks,
        Self::Apart,
        Self::InRack,
        Self::ToleratesEveryTaint,
        Self::Skipped,
    ];

    pub fn is_spread(self) -> bool {
        matches!(self, Self::SpreadStrictly | Self::SpreadLoosely)
    }

    pub(crate) fn apply(self, app: &str, pod: &mut Pod) {
        let node = pod.node_name();
        let spread = Spread {
            selector: Some(labels(app).into()),
            topology_key: RACK.into(),
            max_skew: 1,
            min_domains: 1,
            honours_affinity: true,
            honours_taints: false,
        };
        let needs = Arc::make_mut(&mut pod.needs);
        match self {
            Self::Anywhere => {}
            Self::LocalDisks => needs.node_selector = Labels::from_iter([(keys::HOSTNAME, node)]),
            Self::InRack => needs.node_selector = Labels::from_iter([(RACK, rack_of(&node))]),
            Self::ToleratesEveryTaint => {
                needs.tolerations.push(Toleration { operator: "Exists".into(), ..Toleration::default() })
            }
            Self::Skipped => pod.meta.annotations = Labels::from_iter([(keys::DRAIN, "skip")]),
            Self::SpreadLoosely => needs.preferred_spread = vec![spread],
            Self::SpreadStrictly => {
                pod.neighbours = Some(Arc::new(Neighbours { spread: vec![spread], ..Neighbours::default() }))
            }
            Self::Apart => {
                let label_selector = Some(labels(app).into());
                let term =
                    PodTerm { label_selector, topology_key: keys::HOSTNAME.into(), ..PodTerm::default() };
                pod.neighbours =
                    Some(Arc::new(Neighbours { anti_affinity: vec![term], ..Neighbours::default() }));
            }
        }
    }
}

pub fn rack_of(node: &str) -> &'static str {
    match node {
        "a" | "b" => "first",
        "c" | "d" => "second",
        _ => "third",
    }
}

/// A rack that takes no pod still counts for a spread, and so limits how many pods the others may have.
pub(crate) fn has_a_closed_rack(cluster: &ClusterState) -> bool {
    let is_open = |rack: &str| {
        cluster.all::<Node>().any(|node| rack_of(&node.meta.name) == rack && node.ready && !node.cordoned)
    };
    cluster.all::<Node>().any(|node| !is_open(rack_of(&node.meta.name)))
}
