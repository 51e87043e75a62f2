//! Pods that can only move together go together, or stay together.

use decant_model::filters::Accepted;
use decant_model::objects::{Pod, Stored};
use decant_model::policy::Policy;
use decant_model::text::join;

use crate::budget::allowance;
use crate::comeback;
use crate::finding::{Code, Finding, Severity};
use crate::harm::consent::{self, Consent};
use crate::harm::outage;
use crate::remedy::Remedy;
use crate::room::arrivals::InFlight;
use crate::view::ClusterView;
use crate::workload::colocated;

/// Why the pod must stay, though it could go by itself: its replacement would wait for a companion that cannot follow.
pub fn objection<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
    accepted: &Accepted,
    in_flight: &InFlight<'a>,
    is_requested: impl Fn(&Pod) -> bool,
) -> Option<Finding> {
    let cluster = view.cluster;
    let mut companions = colocated::of(cluster, pod);
    companions.retain(|companion| companion.is_active());
    if companions.is_empty() || Consent::standing(cluster, pod, policy).permits.lasting_outage {
        return None;
    }
    let is_gone = |other: &Pod| {
        other.meta.uid == pod.meta.uid
            || companions.iter().any(|companion| companion.meta.uid == other.meta.uid)
    };
    let why_it_stays = |companion: &'a Pod| {
        let name = companion.called();
        if !is_requested(companion) {
            return Some(format!("the drain does not take {name}"));
        }
        if let Some(budget) = allowance::governing(view, companion, policy)
            && companion.is_ready()
            && !view.budget(budget).is_met_without(is_gone)
        {
            return Some(format!("{} ({}) cannot spare them all", budget.reference(), budget.limit));
        }
        // The pod's own workload is judged with the pod.
        if !companion.is_ready() || view.workload_pods(companion).id == view.workload_pods(pod).id {
            return None;
        }
        let outage = outage::of(view, companion, |other| other.is_ready() && !is_gone(other))?;
        let permits = Consent::of(cluster, companion, policy, accepted).permits;
        if permits.lasting_outage {
            return None;
        }
        if !permits.brief_outage {
            return Some(format!("{} is allowed no outage", outage.workload));
        }
        let obstacle = match comeback::parked_by(view, companion, policy) {
            Some(_) => comeback::obstacle_besides_parking(view, companion, in_flight)?,
            None => comeback::obstacle(view, companion, in_flight)?,
        };
        Some(format!("{name} could not come back: {}", obstacle.finding.message))
    };
    let reason = companions.iter().copied().find_map(why_it_stays)?;
    let tie = match colocated::exclusive_claims(cluster, pod).first() {
        Some(claim) => format!("the claim {claim}, which one node at a time can mount,"),
        None => "its pod affinity".to_owned(),
    };
    let names = join(companions.iter().map(|companion| companion.called()), " and ");
    let message = format!("{tie} lets it leave only together with {names}, and {reason}");
    let remedy = if companions.iter().all(|companion| is_requested(companion)) {
        consent::accept_any_outage()
    } else {
        Remedy::advice("have the drain take them all, as by a wider pod selector")
    };
    Some(Finding::new(Code::MoveTogether, Severity::Blocking, pod.reference(), message, remedy))
}
