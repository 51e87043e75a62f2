//! Whether the API server would let the next pod be created.

use decant_model::objects::{Kind, Pod, PriorityClass, RuntimeClass, ServiceAccount};
use decant_model::state::Scope;

use super::obstacle::Obstacle;
use super::{limits, webhooks};
use crate::comeback::pod_security;
use crate::finding::{Code, Finding, Severity};
use crate::room::arrivals::InFlight;
use crate::view::ClusterView;
use crate::workload::next_pod;

pub(super) fn obstacle<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    in_flight: &InFlight<'a>,
) -> Option<Obstacle> {
    let next = next_pod::of(view.cluster, pod);
    let refused = |message: String| {
        Finding::about(
            Code::ReplacementRefused,
            Severity::Warning,
            view.workload_pods(pod).object.clone(),
            message,
        )
    };
    if let Some(refusal) = built_in_refusal(view, &next) {
        return Some(Obstacle::lasting(refused(format!("its replacement would not be admitted: {refusal}"))));
    }
    let is_going = |other: &Pod| other.meta.uid == pod.meta.uid || in_flight.evicts(other);
    if let Some(obstacle) = webhooks::obstacle(view, &next, is_going, &in_flight.failures) {
        return Some(obstacle);
    }
    // A quota is judged by its own figures, which allow for the pod that goes.
    let failure = next_pod::creator(view.cluster, pod)?.create_failure.as_ref();
    let failure = failure.filter(|failure| !failure.contains("exceeded quota"))?;
    Some(Obstacle::may_clear(refused(format!("it is failing to create pods: {failure}"))))
}

/// Why this very pod would be refused now, for a reason other than a quota.
pub fn refusal(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    built_in_refusal(view, pod).or_else(|| {
        let Obstacle { finding, .. } = webhooks::obstacle(view, pod, |_| false, &[])?;
        Some(format!("{}: {}", finding.object, finding.message))
    })
}

fn built_in_refusal(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    pod_security::refusal(view, pod)
        .or_else(|| missing_priority_class(view, pod))
        .or_else(|| missing_runtime_class(view, pod))
        .or_else(|| missing_service_account(view, pod))
        .or_else(|| limits::refusal(view, pod))
}

fn missing_priority_class(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    // The API server keeps the system classes in being.
    let name = pod.needs.priority_class.as_ref().filter(|name| !name.starts_with("system-"))?;
    let is_missing =
        view.need(Kind::PriorityClass, Scope::All) && view.cluster.get::<PriorityClass>("", name).is_none();
    is_missing.then(|| format!("there is no PriorityClass named {name}"))
}

fn missing_runtime_class(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    let name = pod.needs.runtime_class.as_ref()?;
    let is_missing =
        view.need(Kind::RuntimeClass, Scope::All) && view.cluster.get::<RuntimeClass>("", name).is_none();
    is_missing.then(|| format!("there is no RuntimeClass named {name}"))
}

fn missing_service_account(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    // A controller keeps the default one in being.
    let name = pod.needs.service_account.as_ref().filter(|name| *name != "default")?;
    let namespace = &pod.meta.namespace;
    let is_missing = view.need(Kind::ServiceAccount, Scope::namespace(namespace))
        && view.cluster.get::<ServiceAccount>(namespace, name).is_none();
    is_missing.then(|| format!("there is no ServiceAccount named {name}"))
}
