//! The order in which nodes have their turns, and the groups that `--by` makes of them.

use decant_model::Name;
use decant_model::objects::Node;
use decant_model::state::ClusterState;

/// Puts the nodes in the order of the label's values, and otherwise leaves them in theirs.
pub fn sort(cluster: &ClusterState, names: &mut [Name], by: Option<&str>) {
    names.sort_by_key(|name| group_of(cluster, name, by));
}

/// The same, with the control plane first, since a kubelet must not be newer than the API server.
pub fn sort_for_maintenance(cluster: &ClusterState, names: &mut [Name], by: Option<&str>) {
    names.sort_by_key(|name| (!is_control_plane(cluster, name), group_of(cluster, name, by)));
}

pub fn is_control_plane(cluster: &ClusterState, name: &Name) -> bool {
    cluster.node(name).is_some_and(Node::is_control_plane)
}

/// Whether the nodes exist and none has the label. A misspelled one would put every zone in one group.
pub fn is_unknown_label<'n>(
    cluster: &ClusterState,
    names: impl IntoIterator<Item = &'n Name>,
    label: &str,
) -> bool {
    let nodes: Vec<&Node> = names.into_iter().filter_map(|name| cluster.node(name)).collect();
    !nodes.is_empty() && !nodes.iter().any(|node| node.meta.labels.has(label))
}

pub fn group_of<'a>(cluster: &'a ClusterState, name: &Name, by: Option<&str>) -> Option<&'a Name> {
    cluster.node(name)?.meta.labels.get(by?)
}
