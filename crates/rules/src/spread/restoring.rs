//! The one handover that brings a workload closer to its spread.

use std::cmp::Reverse;

use decant_model::filters::Filters;
use decant_model::keys;
use decant_model::objects::{Kind, Node, Pod};
use decant_model::policy::Policy;
use decant_model::state::Scope;
use itertools::Itertools;

use super::counts::{self, Counts};
use crate::finding::{Finding, Severity};
use crate::fit::Old;
use crate::harm::losses;
use crate::leaving::route::{self, Route};
use crate::leaving::{filters, hooks, pod_rules};
use crate::room::arrivals::{self, InFlight};
use crate::view::ClusterView;
use crate::workload::WorkloadPods;
use crate::workload::roles;

/// Who would make the move.
pub struct Mover<'m, 'a> {
    pub policy: &'m Policy,
    pub filters: &'m Filters,
    /// The moves that it has asked for already, which take room too.
    pub in_flight: &'m InFlight<'a>,
}

/// A pod whose handover costs nothing, and whose replacement has proven room where it lessens the skew.
pub fn pod_to_move<'a>(
    view: &ClusterView<'a>,
    replicas: &WorkloadPods<'a>,
    mover: &Mover<'_, 'a>,
) -> Option<&'a Pod> {
    let is_moving = |pod: &&Pod| pod.is_active() && (pod.is_handed_over() || view.is_on_leaving_node(pod));
    if replicas.deployment().is_none() || replicas.pods.iter().any(is_moving) {
        return None;
    }
    let all = counts::of_workload(view, replicas);
    let broken = all.iter().find(|counts| counts.excess() > 0)?;
    if !view.need(Kind::Pod, Scope::All) {
        return None;
    }
    let homes = replicas.pods.iter().filter_map(|pod| Some((*pod, view.cluster.node_of(pod)?)));
    // The newest has the least to lose, and is most often the one that landed badly.
    let by_preference = homes
        .filter(|(pod, _)| pod.is_ready())
        .sorted_by_key(|(pod, home)| Reverse((broken.in_domain_of(home), pod.meta.created)));
    let mut movable = by_preference.filter(|(pod, _)| is_free_to_move(view, pod, mover));
    let (pod, home) = movable.next()?;
    has_a_better_node(view, (pod, home), broken, &all, mover).then_some(pod)
}

/// What keeps the workload's pods where they are, if none may be handed over.
pub fn obstacle<'a>(
    view: &ClusterView<'a>,
    replicas: &WorkloadPods<'a>,
    mover: &Mover<'_, 'a>,
) -> Option<Finding> {
    let mut objections =
        replicas.pods.iter().filter(|pod| pod.is_ready()).map(|pod| objection(view, pod, mover));
    let first = objections.next()??;
    objections.all(|it| it.is_some()).then(|| first.at(Severity::Warning))
}

fn objection<'a>(view: &ClusterView<'a>, pod: &'a Pod, mover: &Mover<'_, 'a>) -> Option<Finding> {
    let Mover { policy, filters, .. } = *mover;
    let by_its_route = || match route::choose(view, pod, policy) {
        Route::Wait(finding) | Route::Barred(finding) | Route::Stay(finding) => Some(finding),
        Route::Evict(reason) => reason.finding().cloned(),
        Route::Handover { .. } | Route::Scale { .. } => None,
    };
    pod_rules::wait(view, pod, filters, policy)
        .map(|wait| wait.finding)
        .or_else(|| pod_rules::do_not_disrupt(view, pod))
        .or_else(|| losses::of(view, pod, filters, policy).into_iter().find(Finding::blocks))
        .or_else(|| hooks::refusal(view, pod, filters, policy))
        .or_else(by_its_route)
}

fn is_free_to_move<'a>(view: &ClusterView<'a>, pod: &'a Pod, mover: &Mover<'_, 'a>) -> bool {
    view.need_for(pod).is_none()
        && filters::skip_reason(view, pod, mover.filters).is_none()
        && objection(view, pod, mover).is_none()
        && roles::service_of(view, pod).is_none()
        && matches!(route::choose(view, pod, mover.policy), Route::Handover { .. })
}

fn has_a_better_node<'a>(
    view: &ClusterView<'a>,
    (pod, home): (&'a Pod, &'a Node),
    broken: &Counts<'a>,
    all: &[Counts<'a>],
    mover: &Mover<'_, 'a>,
) -> bool {
    let placement = arrivals::placed_before(view, pod, &arrivals::all(view, mover.in_flight));
    let improves = |node: &&'a Node| {
        let excess = |counts: &Counts<'a>| counts.after_move(home, node).excess();
        excess(broken) < broken.excess() && all.iter().all(|counts| excess(counts) <= counts.excess())
    };
    // A queued node is about to be drained, and any `PreferNoSchedule` taint outweighs a spread that is only preferred.
    let is_enforced = pod.neighbours.iter().any(|rules| rules.spread.contains(broken.constraint));
    let is_welcoming = |node: &&Node| {
        let is_tolerated = node.taints.iter().all(|taint| pod.needs.tolerates(taint));
        let is_leaving = node.has_taint(keys::QUEUED) || node.has_taint(keys::UNHEALTHY);
        node.ready && !is_leaving && (is_enforced || is_tolerated)
    };
    let emptier = broken.domains().into_iter().filter(|(_, pods)| pods + 1 < broken.in_domain_of(home));
    let nodes =
        emptier.flat_map(|(domain, _)| view.cluster.nodes_labelled(&broken.constraint.topology_key, domain));
    pod.needs.unpredictable.is_none()
        && nodes.filter(is_welcoming).filter(improves).any(|node| placement.fits_on(pod, Old::Running, node))
}
