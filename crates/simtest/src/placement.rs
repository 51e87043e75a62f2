//! What ties an app's pods to nodes, which decides what a node's maintenance costs it.

use std::sync::Arc;

use decant_fixtures::labels;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Neighbours, Pod, PodTerm, Toleration};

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
}

impl Placement {
    pub const ALL: [Self; 6] = [
        Self::Anywhere,
        Self::LocalDisks,
        Self::Apart,
        Self::InRack,
        Self::ToleratesEveryTaint,
        Self::Skipped,
    ];

    pub(crate) fn apply(self, app: &str, pod: &mut Pod) {
        let node = pod.node_name();
        let needs = Arc::make_mut(&mut pod.needs);
        match self {
            Self::Anywhere => {}
            Self::LocalDisks => needs.node_selector = Labels::from_iter([(keys::HOSTNAME, node)]),
            Self::InRack => needs.node_selector = Labels::from_iter([(RACK, rack_of(&node))]),
            Self::ToleratesEveryTaint => {
                needs.tolerations.push(Toleration { operator: "Exists".into(), ..Toleration::default() })
            }
            Self::Skipped => pod.meta.annotations = Labels::from_iter([(keys::DRAIN, "skip")]),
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
