//! Whether a namespace's quotas admit a replacement.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::labels::Requirement;
use decant_model::marks::Handover;
use decant_model::objects::{Kind, Pod, Quota, Stored};
use decant_model::quantity::Quantity;
use decant_model::state::Scope;
use serde_json::json;

use crate::finding::advice;
use crate::finding::{Code, Finding, Severity};
use crate::fit::Old;
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::next_pod;

/// The first quota that would refuse the pod's replacement, once those of the pods in `extra` have been created.
pub fn exceeded(view: &ClusterView<'_>, pod: &Pod, old: Old, extra: &[&Pod]) -> Option<Finding> {
    let cluster = view.cluster;
    let namespace = &pod.meta.namespace;
    view.need(Kind::Quota, Scope::namespace(namespace));
    cluster.all_in::<Quota>(namespace).find_map(|quota| {
        let charge = |pod: &Pod, resource: &str| {
            let is_counted = pod.meta.namespace == *namespace && counts(quota, pod);
            if is_counted { usage(pod, resource) } else { Quantity::default() }
        };
        let next = next_pod::of(cluster, pod);
        let shortfall = |(resource, &hard): (&Name, &Quantity)| {
            let own = Some(charge(&next, resource)).filter(|own| own.0 > 0)?;
            let mut wanted = quota.used.get(resource).plus(own);
            for other in extra {
                wanted = wanted.plus(charge(&next_pod::of(cluster, other), resource));
            }
            if old == Old::Gone {
                wanted = wanted.minus(charge(pod, resource));
            }
            (wanted > hard).then(|| (resource.clone(), wanted))
        };
        let raised: BTreeMap<Name, Quantity> = quota.hard.0.iter().filter_map(shortfall).collect();
        let (resource, wanted) = raised.first_key_value()?;
        let hard = quota.hard.get(resource);
        let message = format!("spec.hard.{resource} is {hard}, and the replacement would make it {wanted}");
        let remedy = Remedy::patch(&quota.reference(), &json!({"spec": {"hard": raised}}));
        Some(Finding::new(Code::QuotaExceeded, Severity::Warning, quota.reference(), message, remedy))
    })
}

/// How much of a resource, as a quota names it, the pod takes.
pub fn usage(pod: &Pod, resource: &str) -> Quantity {
    match resource.strip_prefix("limits.") {
        Some(limited) => pod.needs.limits.get(limited),
        None if resource == "pods" || resource == "count/pods" => Quantity::ONE,
        None => pod.needs.requests.get(resource.strip_prefix("requests.").unwrap_or(resource)),
    }
}

/// Whether the pod is within the quota's scopes.
pub fn counts(quota: &Quota, pod: &Pod) -> bool {
    let needs = &pod.needs;
    let is_best_effort =
        || ["cpu", "memory"].iter().all(|it| needs.requests.get(it).0 == 0 && needs.limits.get(it).0 == 0);
    let crosses_namespaces = || {
        let mut terms =
            pod.neighbours.iter().flat_map(|rules| rules.affinity.iter().chain(&rules.anti_affinity));
        terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    };
    quota.scopes.iter().all(|scope: &Requirement| match scope.key.as_str() {
        "Terminating" => needs.has_deadline,
        "NotTerminating" => !needs.has_deadline,
        "BestEffort" => is_best_effort(),
        "NotBestEffort" => !is_best_effort(),
        "PriorityClass" => scope.accepts(needs.priority_class.as_ref()),
        "CrossNamespacePodAffinity" => crosses_namespaces(),
        _ => false,
    })
}

/// Whether a pod of the namespace is on its way out: terminating, or handed over with a replacement placed.
pub fn will_be_freed(view: &ClusterView<'_>, namespace: &str) -> bool {
    let cluster = view.cluster;
    let mut terminating = cluster.terminating_pods().filter(|pod| pod.meta.namespace == namespace);
    let mut marked = cluster.marked().filter_map(Pod::within).filter(|pod| pod.meta.namespace == namespace);
    terminating.any(|pod| advice::stuck_terminating(view, pod).is_none())
        || marked.any(|pod| !pod.is_terminating() && has_placed_replacement(view, pod))
}

fn has_placed_replacement<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let Some(mark) = Handover::on(pod).filter(|mark| mark.deadline > view.now) else { return false };
    let replicas = view.workload_pods(pod);
    replicas.desired().is_some_and(|desired| replicas.active() > desired)
        && replicas.pods.iter().any(|other| other.node.is_some() && !mark.preexisting.include(other))
}
