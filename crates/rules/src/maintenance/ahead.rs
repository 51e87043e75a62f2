//! Looking ahead: a node is emptied before it has a slot, but only by moves that cost nothing.

use decant_model::Name;
use decant_model::marks::Declaration;
use decant_model::objects::{Kind, Node, Pod};
use decant_model::policy::Policy;
use decant_model::state::Scope;
use itertools::Itertools;

use crate::comeback;
use crate::fit::{Old, Placement, Room};
use crate::harm::outage;
use crate::leaving::method;
use crate::leaving::route::{self, EvictReason, Route};
use crate::maintenance::going_down::DownNodes;
use crate::room::arrivals::InFlight;
use crate::view::ClusterView;
use crate::workload::{leaders, roles};

/// Which moves cost nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FreeMoves {
    /// Only those that start the replacement first. A `--check` may know that a set is not as whole as it looks.
    Handovers,
    /// Also that of a member whose set is whole.
    HandoversAndMembers,
}

/// Whether the node may be cordoned without a slot. `closing` holds the nodes whose cordon is still to show.
pub fn may_begin<'a>(view: &ClusterView<'a>, node: &Node, down: &DownNodes<'_>, closing: &[Name]) -> bool {
    let sets_off_an_operator = |pod| {
        roles::has_a_guarding_operator(view, pod)
            && (!view.cluster.budgets_of(pod).is_empty() || roles::service_of(view, pod).is_some())
    };
    // A scale surge needs room for its extra pods too, which the node's other pods would have taken by then.
    !node.cordoned
        && !node.is_control_plane()
        && !down.has_control_plane_node()
        && leaves_two_nodes(view, node, closing)
        && !view
            .cluster
            .pods_on(&node.meta.name)
            .any(|pod| sets_off_an_operator(pod) || method::is_scale(view, pod))
}

/// Whether two other nodes could take pods of this one, so that no workload has to gather on one.
pub fn leaves_two_nodes(view: &ClusterView<'_>, node: &Node, closing: &[Name]) -> bool {
    let placement = Placement::new(view, closing.iter().chain([&node.meta.name]));
    let pods =
        || view.cluster.pods_on(&node.meta.name).filter(|pod| pod.is_active() && !pod.belongs_to_node());
    let takes_one = |other: &&Node| other.ready && pods().any(|pod| placement.fits_on(pod, Old::Gone, other));
    view.cluster.all::<Node>().filter(takes_one).nth(1).is_some()
}

/// Whether the pod may leave before its node has a slot.
pub fn is_free<'a>(view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy, moves: FreeMoves) -> bool {
    let has_a_role = || leaders::is_leader(view, pod) || roles::service_of(view, pod).is_some();
    if !pod.is_ready() || has_a_role() || has_a_sibling_in_a_slot(view, pod) {
        return false;
    }
    match route::choose(view, pod, policy) {
        Route::Handover { .. } => has_room(view, pod, Old::Running),
        Route::Evict(EvictReason::NoSecondCopy(_) | EvictReason::Obstacle(_)) => {
            moves == FreeMoves::HandoversAndMembers && is_spared(view, pod) && has_room(view, pod, Old::Gone)
        }
        _ => false,
    }
}

/// That node needs the budget and `maxSurge` first.
fn has_a_sibling_in_a_slot<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let has_a_slot = |node: &Node| {
        node.cordoned && Declaration::on(node).is_some_and(|it| it.is_live(view.now) && !it.has_no_slot)
    };
    let replicas = view.workload_pods(pod);
    let mut siblings = replicas.pods.iter().filter(|other| other.is_active() && other.node != pod.node);
    siblings.any(|other| view.cluster.node_of(other).is_some_and(has_a_slot))
}

fn is_spared<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let replicas = view.workload_pods(pod);
    replicas.desired().is_some_and(|desired| replicas.count(|it| replicas.serves(it)) >= desired)
        && outage::of(view, pod, Pod::is_ready).is_none()
        && comeback::obstacle_besides_room(view, pod, &InFlight::default()).is_none()
}

/// If all its siblings are on one other node, the room has to be on a third.
fn has_room<'a>(view: &ClusterView<'a>, pod: &'a Pod, old: Old) -> bool {
    let replicas = view.workload_pods(pod);
    let siblings = replicas.pods.iter().filter(|other| other.is_active() && other.node != pod.node);
    let only_other = siblings.filter_map(|other| other.node.as_ref()).all_equal_value().ok();
    view.need(Kind::Pod, Scope::All)
        && match Placement::new(view, pod.node.iter().chain(only_other)).find(pod, old) {
            Room::On(_) => true,
            // No pod with a CSI volume is ever certain of its room. If it finds none, the node is given back.
            Room::Unknown(_, node) => node.is_some() && pod.needs.unpredictable.is_none(),
            Room::Preempting(..) | Room::None(_) => false,
        }
}

/// Whether a pod has found no room that this node could take, or that is to replace one of its own.
pub fn is_missed(view: &ClusterView<'_>, node: &Node) -> bool {
    view.need(Kind::Pod, Scope::Node(Name::default()));
    let placement = Placement::new(view, []);
    view.cluster.unscheduled_pods().filter(|pod| pod.is_active() && pod.is_unschedulable()).any(|pod| {
        let replicas = view.workload_pods(pod);
        placement.fits_once_uncordoned(pod, node, Vec::new())
            || replicas.handovers().iter().any(|(old, _)| old.node.as_ref() == Some(&node.meta.name))
    })
}

#[cfg(test)]
mod tests;
