//! Findings about a pod itself.

use decant_model::objects::{Meta, ObjectRef, Pod, Stored};
use decant_model::policy::Downtime;
use decant_model::text::{join, shell_word};
use decant_model::time::{Period, Timestamp};
use decant_model::{keys, marks};

use crate::finding::{Code, Finding, Severity};
use crate::leaving::method;
use crate::maintenance::unreachable;
use crate::remedy::{Remedy, Setting};
use crate::view::ClusterView;
use crate::workload::leaders;

/// What is worth knowing before the pod moves, though it stops nothing.
pub fn notes<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Vec<Finding> {
    let replicas = view.workload_pods(pod);
    let mut notes = Vec::new();
    if pod.tolerates_cordon() && replicas.is_replicated {
        notes.push(tolerates_cordon(&replicas.object));
    }
    notes.extend(no_readiness_probe(view, pod));
    let scaled = replicas.workload.filter(|workload| workload.meta.annotations.is(keys::SURGE, "scale"));
    notes.extend(scaled.and_then(method::empty_member));
    notes.extend(replicas.workload.and_then(|workload| leaders::selector(workload).err()));
    notes
}

pub fn no_readiness_probe<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let replicas = view.workload_pods(pod);
    if !pod.lacks_readiness_probe || !replicas.is_replicated || view.cluster.services_of(pod).is_empty() {
        return None;
    }
    let message =
        "its pods have no readinessProbe, so a replacement counts as serving as soon as it has started";
    let remedy = Remedy::edit_template(&replicas.object, "add a readiness probe");
    Some(Finding::new(Code::NoReadinessProbe, Severity::Info, replicas.object.clone(), message, remedy))
}

pub fn tolerates_cordon(workload: &ObjectRef) -> Finding {
    let message = "spec.tolerations cover the cordon, so its pods can land on a leaving node again";
    let remedy = Remedy::edit_template(workload, "narrow the toleration")
        .naming("or accept any outage with", Setting::Downtime(Downtime::Any));
    Finding::new(Code::PodToleratesCordon, Severity::Warning, workload.clone(), message, remedy)
}

pub fn bound_by_template<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let node = view.cluster.controller_of(&pod.meta)?.template_node.as_ref()?;
    let object = view.workload_pods(pod).object.clone();
    let message =
        format!("spec.template.spec.nodeName is {node}, so each replacement would start there again");
    let remedy = Remedy::edit_template(&object, "remove nodeName")
        .naming("or accept any outage with", Setting::Downtime(Downtime::Any));
    let finding = Finding::new(Code::PodToleratesCordon, Severity::Blocking, object, message, remedy);
    (pod.is_active() && pod.node.as_ref() == Some(node)).then_some(finding)
}

/// A terminating pod that cannot finish, or should have by now.
pub fn stuck_terminating(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let overdue = overdue_at(pod)?;
    let object = pod.reference();
    let (message, remedy) = match view.cluster.node_of(pod) {
        Some(node) if !node.ready => (
            format!(
                "it cannot finish terminating: node {} is not ready, and only its kubelet can confirm",
                node.meta.name
            ),
            unreachable::declare_out_of_service(node),
        ),
        _ if overdue > view.now => return None,
        _ if !pod.finalizers.is_empty() => (
            format!(
                "it is past its grace period, held by metadata.finalizers: {}",
                join(&pod.finalizers, ", ")
            ),
            Remedy::describe(&object).note("see why their controller does not let go"),
        ),
        _ => (
            "it is past its grace period, and its kubelet has not stopped it".to_owned(),
            Remedy::describe(&object),
        ),
    };
    Some(Finding::new(Code::PodStuckTerminating, Severity::Blocking, object, message, remedy))
}

/// When a terminating pod should be gone. Kubelets take a moment past the grace period to report.
pub fn overdue_at(pod: &Pod) -> Option<Timestamp> {
    pod.meta.deleted.map(|grace_ends| Period::seconds(5).after(grace_ends))
}

/// An extra pod that can be neither kept nor removed.
pub fn held(object: &ObjectRef, node: &str, reason: &str) -> Finding {
    let message = format!("it is still running as an extra pod: {reason}");
    let remedy = end_moves(node).note("once that is fixed");
    Finding::new(Code::PodHeld, Severity::Blocking, object.clone(), message, remedy)
}

/// A record of a raised count or minimum that does not say what to put back.
pub fn unreadable_mark(object: &ObjectRef, meta: &Meta) -> Option<Finding> {
    let key = marks::unreadable_key(meta)?;
    let message = format!("its annotation {key} cannot be read, so what Decant raised has not been put back");
    let remedy =
        Remedy::kubectl_with("annotate", object, &format!("{key}-")).note("once you have put it back");
    Some(Finding::new(Code::BadAnnotation, Severity::Blocking, object.clone(), message, remedy))
}

/// The node may be about to go, so it stays cordoned.
pub fn end_moves(node: &str) -> Remedy {
    Remedy::decant(format!("restore {} --keep-cordons", shell_word(node)))
}
