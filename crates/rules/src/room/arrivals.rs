//! The pods that are on their way to a node, and so take room before the next replacement does.

use std::cmp::Reverse;

use decant_model::keys;
use decant_model::objects::{Kind, Pod, Stored};
use decant_model::state::Scope;
use itertools::Itertools;

use crate::finding::advice;
use crate::fit::{Old, Placement, Room};
use crate::view::ClusterView;
use crate::workload::next_pod;

/// What other moves have set going, as far as the cluster does not show it.
#[derive(Clone, Default)]
pub struct InFlight<'a> {
    /// The ready pods that are about to be evicted.
    pub evicting: Vec<&'a Pod>,
    /// The pods whose handover has been asked for.
    pub handing_over: Vec<&'a Pod>,
    /// Why earlier moves failed. Their ReplicaSets forget it once the pod is handed back.
    pub failures: Vec<String>,
}

impl InFlight<'_> {
    pub fn evicts(&self, pod: &Pod) -> bool {
        self.evicting.iter().any(|other| other.meta.uid == pod.meta.uid)
    }
}

/// A pod that waits for a node, or one whose replacement is about to.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub pod: &'a Pod,
    pub old: Old,
}

pub fn all<'a>(view: &ClusterView<'a>, in_flight: &InFlight<'a>) -> Vec<Arrival<'a>> {
    let cluster = view.cluster;
    let to_be_recreated = cluster.terminating_pods().filter(|pod| {
        let was_moved = view.is_on_leaving_node(pod) || pod.meta.annotations.has(keys::EVICTING);
        was_moved && view.workload_pods(pod).missing() > 0
    });
    // A handed-over pod's replacement has been asked for already.
    let to_be_evicted = in_flight.evicting.iter().copied().filter(|pod| !pod.is_handed_over());
    let gone = to_be_recreated.chain(to_be_evicted).map(|pod| Arrival { pod, old: Old::Gone });

    let handed_over = cluster.marked().filter_map(Pod::within).filter(|pod| awaits_creation(view, pod));
    let running = cluster.unscheduled_pods().chain(handed_over).chain(in_flight.handing_over.iter().copied());
    running
        .map(|pod| Arrival { pod, old: Old::Running })
        .chain(gone)
        .unique_by(|it| &it.pod.meta.uid)
        .collect()
}

/// Whether the pod is handed over, and its ReplicaSet has yet to create the replacement.
pub fn awaits_creation<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    if !pod.is_active() || !pod.is_handed_over() {
        return false;
    }
    let replicas = view.workload_pods(pod);
    let own = replicas.count(|other| other.is_active() && !other.is_handed_over());
    let uncreated = usize::try_from(replicas.desired().unwrap_or(0).saturating_sub(own)).unwrap_or(0);
    replicas.handovers().iter().rev().take(uncreated).any(|(other, _)| other.meta.uid == pod.meta.uid)
}

/// The cluster as this pod's replacement will find it, once the others have taken their room.
pub fn placed_before<'s, 'a>(
    view: &'s ClusterView<'a>,
    pod: &'s Pod,
    others: &[Arrival<'a>],
) -> Placement<'s, 'a> {
    place(view, pod, others, |placement, other| placement.find(other.pod, other.old))
}

/// The same, if the scheduler puts each of the others just where this pod's replacement would have gone.
pub fn placed_against<'s, 'a>(
    view: &'s ClusterView<'a>,
    pod: &'s Pod,
    others: &[Arrival<'a>],
) -> Placement<'s, 'a> {
    place(view, pod, others, |placement, other| match placement.find(pod, Old::Gone).node() {
        Some(node) if is_landing(view, other) && placement.fits_on(other.pod, other.old, node) => {
            Room::On(node)
        }
        _ => placement.find(other.pod, other.old),
    })
}

fn place<'s, 'a>(
    view: &'s ClusterView<'a>,
    pod: &'s Pod,
    others: &[Arrival<'a>],
    room_of: impl Fn(&Placement<'s, 'a>, Arrival<'a>) -> Room<'a>,
) -> Placement<'s, 'a> {
    // Only these rare questions need the whole cluster's pods.
    view.need(Kind::Pod, Scope::All);
    let priority = |pod: &Pod| next_pod::of(view.cluster, pod).needs.priority;
    let next = next_pod::of(view.cluster, pod);
    let takes_room = |other: &&Arrival<'_>| {
        if other.pod.meta.uid == pod.meta.uid {
            false
        } else if other.pod.is_unschedulable() {
            // It has found no room so far, but has the first pick of any that is made.
            priority(other.pod) > next.needs.priority
        } else {
            priority(other.pod) >= next.needs.priority || !next.needs.may_preempt
        }
    };
    // Another process's cordon may not show yet, though its move does.
    let leaving = others.iter().filter_map(|other| other.pod.node.as_ref()).chain(&pod.node);
    let mut placement = Placement::new(view, leaving);
    for other in others.iter().filter(takes_room).sorted_by_key(|other| Reverse(priority(other.pod))) {
        placement.commit(other.pod, &room_of(&placement, *other));
    }
    placement
}

/// Whether it should soon have a node or the scheduler's refusal, and so is worth waiting for.
pub fn is_landing<'a>(view: &ClusterView<'a>, Arrival { pod, .. }: Arrival<'a>) -> bool {
    !pod.is_unschedulable()
        && pod.needs.unpredictable.is_none()
        && advice::stuck_terminating(view, pod).is_none()
        && (pod.node.is_none() || view.workload_pods(pod).create_failure().is_none())
}

/// Whether its workload is down, or is about to be, until this pod has found a node.
fn ends_an_outage<'a>(view: &ClusterView<'a>, arrival: Arrival<'a>, in_flight: &InFlight<'a>) -> bool {
    if !is_landing(view, arrival) {
        return false;
    }
    let replicas = view.workload_pods(arrival.pod);
    replicas.is_replicated && !replicas.pods.iter().any(|other| other.is_ready() && !in_flight.evicts(other))
}

/// A workload's last pod, on its way back, whose only room this pod's replacement could take.
///
/// The scheduler knows nothing of that, and may put the replacement on just that node.
pub fn crowded_out_by<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    old: Old,
    in_flight: &InFlight<'a>,
) -> Option<&'a Pod> {
    let others = all(view, in_flight);
    let is_crowded_out = |last: &&Arrival<'a>| {
        let mut placement = placed_before(view, last.pod, &others);
        let room = placement.find(last.pod, last.old);
        if !room.node().is_some_and(|node| placement.fits_on(pod, old, node)) {
            return false;
        }
        placement.commit(pod, &room);
        placement.find(last.pod, last.old).node().is_none()
    };
    let is_another_workload =
        |other: &&Arrival<'a>| view.workload_pods(other.pod).id != view.workload_pods(pod).id;
    let mut last_pods =
        others.iter().filter(|other| ends_an_outage(view, **other, in_flight)).filter(is_another_workload);
    last_pods.find(is_crowded_out).map(|last| last.pod)
}
