//! A node that does not exist yet, made in the likeness of one that does.

use decant_model::objects::{Meta, Node};
use decant_model::quantity::Quantity;
use decant_model::state::ClusterState;
use decant_model::{Name, keys};

/// It is empty and Ready. It has no DaemonSet pods, so the room that they would take is left out.
pub(crate) fn of(cluster: &ClusterState, node: &Node, name: Name) -> Node {
    // A local volume's driver may name the node in a label of its own.
    let names_the_node = |key: &Name, value: &Name| key == keys::HOSTNAME || *value == node.meta.name;
    let labels = node.meta.labels.iter().map(|(key, value)| {
        (key.clone(), if names_the_node(key, value) { name.clone() } else { value.clone() })
    });

    let mut allocatable = node.allocatable.clone();
    for daemon in cluster.pods_on(&node.meta.name).filter(|pod| pod.belongs_to_node() && pod.is_active()) {
        allocatable.subtract(&daemon.needs.requests);
        allocatable.0.insert("pods".into(), allocatable.get("pods").minus(Quantity::ONE));
    }

    let marker = node.leaving_marker(&[]);
    let is_passing =
        |key: &str| key == keys::QUEUED || keys::LAGGING_TAINTS.contains(&key) || Some(key) == marker;
    Node {
        meta: Meta { labels: labels.collect(), uid: name.clone(), name, ..Meta::default() },
        ready: true,
        taints: node.taints.iter().filter(|taint| !is_passing(&taint.key)).cloned().collect(),
        allocatable,
        ..Node::default()
    }
}
