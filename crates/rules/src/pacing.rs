//! The order in which nodes have their turns, the groups that `--by` makes of them, and which can go together.

use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::objects::{Kind, Node, Pod};
use decant_model::state::{ClusterState, Scope};

use crate::fit::{Old, Placement, Room};
use crate::view::ClusterView;
use crate::workload_pods::WorkloadPods;
use crate::{filters, method, outage, parking};

/// The pods that a drain has still to find another node for.
pub fn to_move<'a>(view: &ClusterView<'a>, node: &Name, filters: &Filters) -> Vec<&'a Pod> {
    let is_to_move = |pod: &&'a Pod| {
        pod.is_active()
            && !pod.is_handed_over()
            && filters::skip_reason(view, pod, filters).is_none()
            && view.workload_pods(pod).is_replicated
    };
    view.cluster.pods_on(node).filter(is_to_move).collect()
}

/// The pods of the first nodes can only go to nodes that are still to come, and so move twice. Those with the
/// fewest therefore go first, and above all the fewest for which a move is an outage.
pub fn sort_by_second_moves(view: &ClusterView<'_>, names: &mut [Name], filters: &Filters) {
    let is_an_outage = |pod| {
        method::choose(view, &view.workload_pods(pod), pod).is_err()
            && outage::of(view, pod, Pod::is_ready).is_some()
    };
    names.sort_by_cached_key(|name| {
        let mut pods = to_move(view, name, filters);
        pods.retain(|pod| parking::by_volume(view, pod).is_none());
        (pods.iter().filter(|pod| is_an_outage(pod)).count(), pods.len())
    });
}

/// The UIDs of the workloads and the budgets that the node's drain draws on.
pub fn drawn_on<'a>(cluster: &'a ClusterState, node: &Name) -> impl Iterator<Item = &'a Name> + use<'a> {
    let pods = cluster.pods_on(node).filter(|pod| pod.is_active() && !pod.belongs_to_node());
    pods.flat_map(|pod| {
        let budgets = cluster.budgets_of(pod).into_iter().map(|budget| &budget.meta.uid);
        budgets.chain([WorkloadPods::id_of(cluster, pod)])
    })
}

/// A pod of this node that has no room only because those others are out, or are being emptied.
pub fn crowded_out<'a>(
    view: &ClusterView<'a>,
    node: &Name,
    others: &[Name],
    filters: &Filters,
) -> Option<&'a Pod> {
    let cluster = view.cluster;
    let own = to_move(view, node, filters);
    if own.is_empty() || others.is_empty() || !view.need(Kind::Pod, Scope::All) {
        return None;
    }
    let mut placement = Placement::new(view, others.iter().chain([node]));
    let landing = cluster.unscheduled_pods().filter(|pod| pod.is_active() && !pod.is_unschedulable());
    for pod in landing.chain(others.iter().flat_map(|other| to_move(view, other, filters))) {
        placement.commit(pod, &placement.find(pod, Old::Gone));
    }
    let alone = Placement::new(view, [node]);
    own.into_iter().find(|pod| {
        view.need_for(pod);
        let room = placement.find(pod, Old::Gone);
        placement.commit(pod, &room);
        let mut coming_back = others.iter().filter_map(|name| cluster.node(name));
        matches!(room, Room::None(_) | Room::Preempting(..) | Room::Unknown(_, None))
            && (alone.fits_somewhere(pod) || coming_back.any(|other| alone.fits_once_back(pod, other)))
    })
}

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
