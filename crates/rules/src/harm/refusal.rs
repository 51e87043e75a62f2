//! The consent that a pod's eviction is certain to need, so that it can be asked for before the first write.

use decant_model::filters::Filters;
use decant_model::keys;
use decant_model::objects::{Pod, Stored};
use decant_model::policy::{Downtime, Policy};
use decant_model::time::Period;

use crate::budget::allowance;
use crate::comeback::{self, Outlook};
use crate::finding::{Code, Finding, Severity};
use crate::harm::consent::{self, Consent};
use crate::harm::losses;
use crate::harm::outage::{self, Cause, Outage};
use crate::leaving::pod_rules::{self, Awaited};
use crate::leaving::route::{self, EvictReason, Route};
use crate::leaving::{filters, hooks};
use crate::remedy::{Remedy, Setting};
use crate::room::arrivals::InFlight;
use crate::room::quota;
use crate::view::ClusterView;
use crate::workload::{colocated, roles, settled};

/// What nobody has accepted, of all that would happen to this pod. A warning comes only with a refusal that it explains.
pub fn of<'a>(view: &ClusterView<'a>, pod: &'a Pod, filters: &Filters, policy: &Policy) -> Vec<Finding> {
    if filters::skip_reason(view, pod, filters).is_some() {
        return Vec::new();
    }
    let wait = pod_rules::wait(view, pod, filters, policy);
    if wait.as_ref().is_some_and(|wait| wait.is_until_it_finishes()) {
        return Vec::new();
    }
    let mut refusals = losses::of(view, pod, filters, policy);
    refusals.extend(hooks::refusal(view, pod, filters, policy));
    refusals.retain(Finding::blocks);
    if !pod.meta.annotations.has(keys::MOVE) {
        let marked = wait.filter(|wait| wait.awaited == Awaited::Consent);
        refusals.extend(marked.map(|wait| wait.finding.at(Severity::Blocking)));
        refusals.extend(outage(view, pod, filters, policy));
    }
    refusals
}

fn outage<'a>(view: &ClusterView<'a>, pod: &'a Pod, filters: &Filters, policy: &Policy) -> Vec<Finding> {
    let consent = Consent::of(view.cluster, pod, policy, &filters.accepted);
    if consent.permits.brief_outage || !pod.is_ready() {
        return Vec::new();
    }
    view.need_for(pod);
    let Some((outage, cause)) = certain_outage(view, pod, policy) else { return Vec::new() };
    let mut message = outage.why_it_needs(pod);
    if let Some(cause) = cause.filter(|_| outage.cause == Cause::NoReadyPod) {
        let subject =
            if cause.object == outage.workload { String::new() } else { format!("{}: ", cause.object) };
        message += &format!(", and {subject}{}", cause.message);
    }
    if let Some(fault) = &consent.fault {
        message += &format!("; {}", fault.message);
    } else if consent.is_the_owners() {
        message += &format!("; {}", consent.objection());
    }

    let in_flight = InFlight::default();
    let is_parked = comeback::parked_by(view, pod, policy).is_some();
    let obstacle = match is_parked {
        true => comeback::obstacle_besides_parking(view, pod, &in_flight),
        false => comeback::obstacle(view, pod, &in_flight),
    };
    let obstacle = obstacle.filter(|it| it.outlook != Outlook::Clearing);
    let (length, remedy) = match &obstacle {
        Some(it) if it.outlook == Outlook::Lasting => {
            (format!("with no end in sight ({})", it.finding.code), consent::accept_any_outage())
        }
        Some(it) => {
            let remedy = Remedy::advice(format!("fix the {} first", it.finding.code))
                .naming("and then accept a brief outage with", Setting::Downtime(Downtime::Brief));
            (format!("until it can start ({})", it.finding.code), remedy)
        }
        None if matches!(outage.cause, Cause::NoEndpoint(_)) => {
            ("until a pod takes its role".to_owned(), consent.accept_a_brief_outage())
        }
        None if is_parked => ("until its node is back".to_owned(), consent.accept_a_brief_outage()),
        None => (length(view, pod), consent.accept_a_brief_outage()),
    };
    let message = format!("down {length}: {message}");
    let refusal = Finding::new(outage.code(), Severity::Blocking, outage.workload, message, remedy);
    [refusal].into_iter().chain(obstacle.map(|it| it.finding.at(Severity::Warning))).collect()
}

/// With why the pod cannot be replaced first. It leaves out whatever waiting, a hook or an operator may prevent.
fn certain_outage<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
) -> Option<(Outage, Option<Finding>)> {
    let replicas = view.workload_pods(pod);
    let role = roles::service_of(view, pod);
    if roles::has_an_operator(view, pod) && (role.is_some() || allowance::would_refuse(view, pod, policy)) {
        return None;
    }
    if let Some(service) = role.filter(|_| !hooks::may_switch_over(view, pod)) {
        let cause = Cause::NoEndpoint(service.meta.name.clone());
        return Some((Outage { workload: replicas.object.clone(), cause }, None));
    }
    if replicas.missing() > 0 && replicas.create_failure().is_none() {
        return None;
    }
    let companions = colocated::of(view.cluster, pod);
    let is_starting =
        |other: &Pod| settled::is_starting(&replicas, other, settled::start_patience(policy), view.now);
    let outage = outage::of(view, pod, |other| {
        (other.is_ready() || is_starting(other))
            && companions.iter().all(|companion| companion.key() != other.key())
    });
    let outage = outage.filter(|it| role.is_none() || !matches!(it.cause, Cause::NoEndpoint(_)))?;
    match route::choose(view, pod, policy) {
        Route::Evict(EvictReason::Obstacle(cause))
            if cause.code == Code::QuotaExceeded && quota::will_be_freed(view, &pod.meta.namespace) =>
        {
            None
        }
        Route::Evict(EvictReason::NoSecondCopy(cause) | EvictReason::Obstacle(cause)) => {
            Some((outage, Some(cause)))
        }
        _ => None,
    }
}

/// "for about 40s", by how long the pod itself took to start.
pub fn length<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> String {
    let Some(start) = settled::usual_start(&view.workload_pods(pod).pods) else {
        return "until a new pod is ready".to_owned();
    };
    let seconds = start.0.as_secs().saturating_add(pod.pre_stop_sleep_seconds.into());
    // Stopping takes a moment too, and no estimate is good to the second.
    format!("for about {}", Period::seconds((seconds / 5 + 1) * 5))
}
