//! Pods that can only move together go together, or stay together.

use decant_model::filters::Accepted;
use decant_model::objects::{Pod, Stored};
use decant_model::policy::Policy;
use decant_model::text::join;

use crate::arrivals::InFlight;
use crate::consent::{self, Consent};
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::{allowance, comeback, mates, outage};

/// Why the pod must stay, though it could go by itself: its replacement would wait for a mate that cannot follow.
pub fn objection<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
    accepted: &Accepted,
    in_flight: &InFlight<'a>,
    is_requested: impl Fn(&Pod) -> bool,
) -> Option<Finding> {
    let cluster = view.cluster;
    let mut mates = mates::of(cluster, pod);
    mates.retain(|mate| mate.is_active());
    if mates.is_empty() || Consent::standing(cluster, pod, policy).permits.lasting_outage {
        return None;
    }
    let is_gone = |other: &Pod| {
        other.meta.uid == pod.meta.uid || mates.iter().any(|mate| mate.meta.uid == other.meta.uid)
    };
    let why_it_stays = |mate: &'a Pod| {
        let name = mate.called();
        if !is_requested(mate) {
            return Some(format!("the drain does not take {name}"));
        }
        if let Some(budget) = allowance::governing(view, mate, policy)
            && mate.is_ready()
            && !view.budget(budget).is_met_without(is_gone)
        {
            return Some(format!("{} ({}) cannot spare them all", budget.reference(), budget.limit));
        }
        // The pod's own workload is judged with the pod.
        if !mate.is_ready() || view.workload_pods(mate).id == view.workload_pods(pod).id {
            return None;
        }
        let outage = outage::of(view, mate, |other| other.is_ready() && !is_gone(other))?;
        let permits = Consent::of(cluster, mate, policy, accepted).permits;
        if permits.lasting_outage {
            return None;
        }
        if !permits.brief_outage {
            return Some(format!("{} is allowed no outage", outage.workload));
        }
        let obstacle = match comeback::parking(view, mate, policy) {
            Some(_) => comeback::obstacle_besides_parking(view, mate, in_flight)?,
            None => comeback::obstacle(view, mate, in_flight)?,
        };
        Some(format!("{name} could not come back: {}", obstacle.finding.message))
    };
    let reason = mates.iter().copied().find_map(why_it_stays)?;
    let tie = match mates::exclusive_claims(cluster, pod).first() {
        Some(claim) => format!("the claim {claim}, which one node at a time can mount,"),
        None => "its pod affinity".to_owned(),
    };
    let names = join(mates.iter().map(|mate| mate.called()), " and ");
    let message = format!("{tie} lets it leave only together with {names}, and {reason}");
    let remedy = if mates.iter().all(|mate| is_requested(mate)) {
        consent::accept_any_outage()
    } else {
        Remedy::advice("have the drain take them all, as by a wider pod selector")
    };
    Some(Finding::new(Code::MoveTogether, Severity::Blocking, pod.reference(), message, remedy))
}
