//! The order in which nodes have their turns, the groups that `--by` makes of them, and which can go together.

use decant_model::filters::Filters;
use decant_model::objects::{Kind, Node, Pod};
use decant_model::state::{ClusterState, Scope};
use decant_model::{Name, keys};

use crate::comeback::parking;
use crate::fit::{Old, Placement, Room};
use crate::harm::outage;
use crate::leaving::{filters, method};
use crate::room::arrivals::{self, InFlight};
use crate::view::ClusterView;
use crate::workload::{WorkloadPods, leaders};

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

/// Puts the leaders' nodes last, and otherwise leaves the nodes in their order.
pub fn sort_by_leaders(view: &ClusterView<'_>, names: &mut [Name]) {
    names.sort_by_cached_key(|name| {
        view.cluster.pods_on(name).filter(|pod| leaders::is_leader(view, pod)).count()
    });
}

/// Whether the node has a leader whose successor might have to leave in its turn.
pub fn leads_too_early(view: &ClusterView<'_>, node: &Name, is_to_come: impl Fn(&Name) -> bool) -> bool {
    let is_yet_to_move = |other: &&Pod| {
        other.is_active() && other.node.as_ref().is_some_and(|it| it != node && is_to_come(it))
    };
    let mut leaders = view.cluster.pods_on(node).filter(|pod| leaders::is_leader(view, pod));
    leaders.any(|leader| view.workload_pods(leader).pods.iter().any(is_yet_to_move))
}

/// The UIDs of the workloads and the budgets that the node's drain draws on.
pub fn drawn_on<'a>(cluster: &'a ClusterState, node: &Name) -> impl Iterator<Item = &'a Name> + use<'a> {
    let pods = cluster.pods_on(node).filter(|pod| pod.is_active() && !pod.belongs_to_node());
    pods.flat_map(|pod| {
        let budgets = cluster.budgets_of(pod).into_iter().map(|budget| &budget.meta.uid);
        budgets.chain([WorkloadPods::id_of(cluster, pod)])
    })
}

/// A pod that would find no room only because this node and those others are out together.
pub fn crowded_out<'a>(
    view: &ClusterView<'a>,
    node: &Name,
    others: &[Name],
    filters: &Filters,
) -> Option<&'a Pod> {
    let cluster = view.cluster;
    if others.is_empty() || !view.need(Kind::Pod, Scope::All) {
        return None;
    }
    let mut together = Placement::new(view, others.iter().chain([node]));
    let mut finds_no_room = |pod: &'a Pod| {
        view.need_for(pod);
        // A scale surge runs an extra pod beside the replacement.
        let is_scaled = pod.is_ready() && method::is_scale(view, pod);
        (0..=usize::from(is_scaled)).any(|_| {
            let room = together.find(pod, Old::Gone);
            together.commit(pod, &room);
            matches!(room, Room::None(_) | Room::Preempting(..) | Room::Unknown(_, None))
        })
    };
    let alone = Placement::new(view, []);
    let could_have =
        |pod: &Pod, name: &Name| cluster.node(name).is_some_and(|it| alone.fits_once_back(pod, it));

    let arriving =
        arrivals::all(view, &InFlight::default()).into_iter().filter(|it| arrivals::is_landing(view, *it));
    let mut earlier =
        arriving.map(|it| it.pod).chain(others.iter().flat_map(|other| to_move(view, other, filters)));
    // It would take whatever room this node has once that is back, even the place of a pod that is parked there.
    let is_pinned = |pod| parking::by_volume(view, pod).or_else(|| parking::by_template(view, pod)).is_some();
    let awaits_room = |pod: &&'a Pod| {
        pod.is_handed_over() && view.workload_pods(pod).pods.iter().any(|it| it.is_unschedulable())
    };
    let waiting = others.iter().flat_map(|other| cluster.pods_on(other)).find(awaits_room);
    if let Some(pod) = waiting.or_else(|| earlier.find(|pod| finds_no_room(pod) && !is_pinned(pod))) {
        return Some(pod);
    }
    let without_it = Placement::new(view, [node]);
    let has_room_in_turn =
        |pod: &Pod| without_it.fits_somewhere(pod) || others.iter().any(|other| could_have(pod, other));
    to_move(view, node, filters).into_iter().find(|pod| finds_no_room(pod) && has_room_in_turn(pod))
}

/// Whether some pod of this node would have to go to one that is queued, and so move again.
pub fn would_move_twice(view: &ClusterView<'_>, node: &Name, others: &[Name], filters: &Filters) -> bool {
    let mut placement = Placement::new(view, others.iter().chain([node]));
    let mut goes_to_the_queue = |pod| {
        let room = placement.find(pod, Old::Gone);
        placement.commit(pod, &room);
        room.node().is_some_and(|node| node.has_taint(keys::QUEUED))
    };
    for pod in others.iter().flat_map(|other| to_move(view, other, filters)) {
        goes_to_the_queue(pod);
    }
    to_move(view, node, filters).into_iter().any(goes_to_the_queue)
}

/// A pod of this node that a pod on one of those others is being handed over to. A cordon would set that move back.
pub fn replacement_on<'a>(view: &ClusterView<'a>, node: &Name, others: &[Name]) -> Option<&'a Pod> {
    let is_awaited = |pod: &&'a Pod| {
        view.workload_pods(pod).handovers().iter().any(|(old, mark)| {
            others.contains(&old.node_name()) && mark.deadline > view.now && !mark.preexisting.include(pod)
        })
    };
    view.cluster.pods_on(node).filter(|pod| pod.is_active()).find(is_awaited)
}

/// A pod that could leave one of these nodes for another, if they were cordoned together.
pub fn tolerates_cordons<'a>(
    view: &ClusterView<'a>,
    node: &Name,
    others: &[Name],
    filters: &Filters,
) -> Option<&'a Pod> {
    let together = others.iter().chain([node]).filter(|_| !others.is_empty());
    together.flat_map(|name| to_move(view, name, filters)).find(|pod| pod.tolerates_cordon())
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
