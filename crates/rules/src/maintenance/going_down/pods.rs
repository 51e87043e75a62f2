//! The rules that are about pods: those on the node, those that could still land there, and those that need its room.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::marks::Declarer;
use decant_model::objects::{Held, Kind, Node, Pod, Stored};
use decant_model::state::Scope;
use itertools::Itertools;

use super::candidate::Moment;
use super::down::DownNode;
use super::question::Question;
use crate::finding::advice;
use crate::finding::{Finding, Severity};
use crate::fit::{Old, Placement, Room};
use crate::harm::consent::Consent;
use crate::harm::outage;
use crate::leaving::filters;
use crate::maintenance::held;
use crate::remedy::Remedy;
use crate::room::arrivals::{self, Arrival, InFlight};
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

pub(super) fn not_empty(question: &Question<'_, '_>) -> Option<Finding> {
    let Question { view, candidate, node, .. } = *question;
    let Moment::BeforeMaintenance(left) = &candidate.moment else { return None };
    let is_to_leave = |pod: &&Pod| {
        !left.contains(&pod.meta.uid) && filters::skip_reason(view, pod, &candidate.filters).is_none()
    };
    let message = match view.cluster.pods_on(&candidate.node).find(is_to_leave) {
        _ if !node.cordoned => "it is not cordoned".to_owned(),
        Some(pod) => format!("{} has landed on it", pod.reference()),
        None => return None,
    };
    Some(question.held_back(message, Remedy::describe(&node.reference())))
}

pub(super) fn successor_may_land(question: &Question<'_, '_>) -> Option<Finding> {
    let Question { view, candidate, node, .. } = *question;
    awaited_successor(view, node, &candidate.held).filter(|_| candidate.moment != Moment::BeforeDrain)
}

/// A workload that tolerates the cordon, and whose next pod has yet to be placed. One that the scheduler has
/// turned away, and that does not fit here either, is parked.
pub fn awaited_successor(view: &ClusterView<'_>, node: &Node, held: &[Held]) -> Option<Finding> {
    let may_land = |pod: &&Pod| {
        let fits = || Placement::as_scheduler(view).fits_on(pod, Old::Running, node);
        pod.is_active() && pod.node.is_none() && (!pod.is_unschedulable() || fits())
    };
    let mut tolerating =
        held.iter().filter(|it| it.tolerates_cordon).filter_map(|it| held::replicas(view, it));
    let awaited = tolerating.find(|replicas| replicas.missing() > 0 || replicas.pods.iter().any(may_land))?;
    let message = format!("it tolerates the cordon, and its next pod could still land on {}", node.meta.name);
    Some(Finding { message, ..advice::tolerates_cordon(&awaited.object).at(Severity::Waiting) })
}

/// The ready pods of replicated workloads that a drain leaves on the node.
pub fn staying_replicas<'a>(view: &ClusterView<'a>, node: &Name, filters: &Filters) -> Vec<&'a Pod> {
    let stays = |pod: &&'a Pod| {
        pod.is_ready()
            && !pod.belongs_to_node()
            && filters::skip_reason(view, pod, filters).is_some()
            && view.workload_pods(pod).is_replicated
    };
    view.cluster.pods_on(node).filter(stays).collect()
}

/// The pods that leave are the drain's to keep up. Those that stay go down with the node.
pub(super) fn outage(question: &Question<'_, '_>) -> Option<Finding> {
    let Question { view, candidate, .. } = *question;
    if !candidate.stops_pods || question.is_down_already() {
        return None;
    }
    let staying = staying_replicas(view, &candidate.node, &candidate.filters);
    staying.iter().find_map(|pod| {
        view.need_for(pod);
        let replicas = view.workload_pods(pod);
        let down_node =
            |pod: &Pod| question.others.iter().find(|it| pod.node.as_ref() == Some(&it.node.meta.name));
        let stays = |pod: &Pod| staying.iter().any(|it| it.meta.uid == pod.meta.uid);
        let stays_up = |other: &Pod| other.is_ready() && !stays(other) && down_node(other).is_none();
        let outage = outage::of(view, pod, stays_up)?;
        let in_its_turn =
            replicas.pods.iter().filter_map(|it| down_node(it)).find(|it| it.declaration.is_some());
        let consent = Consent::of(view.cluster, pod, &candidate.policy, &candidate.filters.accepted);
        let needed = outage.why_it_needs(pod);
        match in_its_turn {
            _ if consent.permits.lasting_outage => None,
            // No consent is needed if the two nodes go in turn.
            Some(other) => {
                let message =
                    format!("{} would go down with it while {}: {needed}", replicas.object, other.describe());
                Some(question.held_back(message, other.remedy()))
            }
            None if consent.permits.brief_outage => None,
            None => {
                let message =
                    format!("{needed}, and stays on node {}; {}", candidate.node, consent.objection());
                let remedy = consent.accept_a_brief_outage();
                Some(Finding::new(outage.code(), Severity::Waiting, outage.workload, message, remedy))
            }
        }
    })
}

pub(super) fn room_needed(question: &Question<'_, '_>) -> Option<Finding> {
    let Question { view, node, .. } = *question;
    let kept_for = |pod: &Pod| {
        let workload = WorkloadPods::object_of(view.cluster, pod);
        let message = format!("a pod of {workload} is on its way, and only this node has room for it");
        question.held_back(message, Remedy::describe(&workload))
    };
    match question.candidate.moment {
        Moment::BeforeDrain if node.cordoned => None,
        Moment::BeforeDrain => heading_only_here(question)
            .map(kept_for)
            .or_else(|| yet_to_be_created(question))
            .or_else(|| room_is_out(question)),
        Moment::BeforeMaintenance(_) => down_for_want_of_it(question).map(kept_for),
    }
}

/// For a moment after a member has gone there is no pod to say what room its successor needs.
fn yet_to_be_created(question: &Question<'_, '_>) -> Option<Finding> {
    let elsewhere = question.others.iter().flat_map(|other| other.workloads());
    let sets = elsewhere.filter(|held| held.workload.kind == Kind::StatefulSet.name());
    let mut replicas = sets.filter_map(|held| held::replicas(question.view, held));
    let awaited = replicas
        .find(|it| it.missing() > 0 && it.count(Pod::is_ready) == 0 && it.create_failure().is_none())?;
    let message = format!("a pod of {} is about to be created, and may need its room", awaited.object);
    Some(question.held_back(message, Remedy::describe(&awaited.object)))
}

/// The last pods of a workload would be parked now, and can be moved once another node is back.
fn room_is_out<'a>(question: &Question<'_, 'a>) -> Option<Finding> {
    let Question { view, candidate, .. } = *question;
    let is_coming_back =
        |it: &&&DownNode<'_>| it.declaration.as_ref().is_some_and(|it| it.by != Declarer::Nobody);
    let out: Vec<_> = question.others.iter().filter(is_coming_back).collect();
    if out.is_empty() {
        return None;
    }
    let is_among_the_last = |pod: &&'a Pod| {
        let replicas = view.workload_pods(pod);
        replicas.is_replicated && replicas.count(|other| other.is_ready() && other.node != pod.node) == 0
    };
    let leaves =
        |pod: &&Pod| pod.is_active() && filters::skip_reason(view, pod, &candidate.filters).is_none();
    let closed = out.iter().map(|it| &it.node.meta.name).chain([&candidate.node]);
    let placement = Placement::new(view, closed);
    view.cluster.pods_on(&candidate.node).filter(leaves).filter(is_among_the_last).find_map(|pod| {
        view.need(Kind::Pod, Scope::All);
        let awaited = out.iter().find(|other| placement.fits_once_back(pod, other.node))?;
        let workload = WorkloadPods::object_of(view.cluster, pod);
        let message = format!("{workload} has nowhere to go while {}", awaited.describe());
        (!placement.fits_somewhere(pod)).then(|| question.held_back(message, awaited.remedy()))
    })
}

/// A pod that would find a node while this one is open, and none once it is cordoned.
fn heading_only_here<'a>(question: &Question<'_, 'a>) -> Option<&'a Pod> {
    let Question { view, candidate, .. } = *question;
    let closing = || question.others.iter().filter(|it| it.is_being_emptied()).map(|it| &it.node.meta.name);
    // A pod that is handed over keeps running if its replacement finds no room.
    let leaves_first = |pod: &&'a Pod| {
        let may_surge = view.cluster.workload_of(pod).is_some_and(|it| it.max_surge.is_some());
        pod.is_ready()
            && (!may_surge || !pod.claims.is_empty())
            && filters::skip_reason(view, pod, &candidate.filters).is_none()
            && view.workload_pods(pod).is_replicated
    };
    let evicting = closing().flat_map(|name| view.cluster.pods_on(name)).filter(leaves_first).collect();
    let mut arriving = arrivals::all(view, &InFlight { evicting, ..InFlight::default() });
    arriving.retain(|it| arrivals::is_landing(view, *it) && !it.pod.belongs_to_node());
    arriving.retain(|it| it.pod.node.as_ref() != Some(&candidate.node));
    if arriving.is_empty() {
        return None;
    }

    view.need(Kind::Pod, Scope::All);
    let without_it = unplaced(Placement::new(view, closing().chain([&candidate.node])), &arriving);
    if without_it.is_empty() {
        return None;
    }
    let with_it = unplaced(Placement::new(view, closing()), &arriving);
    without_it.into_iter().find(|pod| with_it.iter().all(|other| other.meta.uid != pod.meta.uid))
}

fn unplaced<'a>(mut placement: Placement<'_, 'a>, arriving: &[Arrival<'a>]) -> Vec<&'a Pod> {
    let finds_none = |arrival: &&Arrival<'a>| {
        let room = placement.find(arrival.pod, arrival.old);
        placement.commit(arrival.pod, &room);
        matches!(room, Room::None(_))
    };
    arriving.iter().filter(finds_none).map(|arrival| arrival.pod).collect()
}

/// A pod that another node's drain has evicted, whose workload is down, and which this node could take.
fn down_for_want_of_it<'a>(question: &Question<'_, 'a>) -> Option<&'a Pod> {
    let Question { view, candidate, node, .. } = *question;
    if candidate.is_down || candidate.keeps_cordon {
        return None;
    }
    // It spares listing the pods of every workload of every node that is out.
    let knows_all_waiting = view.need(Kind::Pod, Scope::Node(Name::default()));
    let waiting_in: BTreeSet<&Name> =
        view.cluster.unscheduled_pods().map(|pod| &pod.meta.namespace).collect();
    let may_wait = |held: &&Held| !knows_all_waiting || waiting_in.contains(&held.workload.namespace);
    let is_foreign = |held: &&Held| candidate.held.iter().all(|own| own.workload != held.workload);
    let elsewhere =
        question.others.iter().flat_map(|other| other.workloads()).filter(may_wait).filter(is_foreign);
    let mut down = elsewhere
        .filter(|held| held.wanted > 0)
        .unique_by(|held| &held.workload)
        .filter_map(|held| held::replicas(view, held))
        .filter(|replicas| replicas.count(Pod::is_ready) == 0);
    let placement = Placement::new(view, []);
    let needs_it = |pod: &&'a Pod| {
        pod.is_active()
            && pod.node.is_none()
            && placement.fits_once_uncordoned(pod, node, Vec::new())
            && !placement.fits_somewhere(pod)
    };
    down.find_map(|replicas| replicas.pods.iter().copied().find(needs_it))
}
