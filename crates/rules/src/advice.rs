//! Findings about a pod itself.

use decant_model::marks;
use decant_model::objects::{Meta, ObjectRef, Pod, Stored};
use decant_model::text::{join, shell_word};
use decant_model::time::{Period, Timestamp};

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// What is worth knowing before the pod moves, though it stops nothing.
pub fn notes<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Vec<Finding> {
    let replicas = view.workload_pods(pod);
    let mut notes = Vec::from_iter(do_not_disrupt(pod));
    if pod.tolerates_cordon() && replicas.is_replicated {
        notes.push(tolerates_cordon(&replicas.object));
    }
    notes
}

pub fn do_not_disrupt(pod: &Pod) -> Option<Finding> {
    let key = pod.do_not_disrupt().filter(|_| pod.is_active())?;
    let message = format!("its annotation {key} asks that it be left alone");
    let remedy = format!("{} {key}-", pod.reference().kubectl("annotate"));
    Some(Finding::new(Code::PodDoNotDisrupt, Severity::Warning, pod.reference(), message, remedy))
}

pub fn tolerates_cordon(workload: &ObjectRef) -> Finding {
    let message = "spec.tolerations cover the cordon, so its pods can land on a leaving node again";
    let remedy = Remedy::run(workload.kubectl("edit")).note("narrow the toleration, or add --downtime=any");
    Finding::new(Code::PodToleratesCordon, Severity::Warning, workload.clone(), message, remedy)
}

pub fn bound_by_template<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let node = view.cluster.controller_of(&pod.meta)?.template_node.as_ref()?;
    let object = view.workload_pods(pod).object.clone();
    let message =
        format!("spec.template.spec.nodeName is {node}, so each replacement would start there again");
    let remedy = Remedy::run(object.kubectl("edit")).note("remove nodeName, or add --downtime=any");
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
            Remedy::run(node.reference().kubectl("delete")).note("only once the machine is off"),
        ),
        _ if overdue > view.now => return None,
        _ if !pod.finalizers.is_empty() => (
            format!(
                "it is past its grace period, held by metadata.finalizers: {}",
                join(&pod.finalizers, ", ")
            ),
            Remedy::run(object.kubectl("describe")).note("see why their controller does not let go"),
        ),
        _ => (
            "it is past its grace period, and its kubelet has not stopped it".to_owned(),
            Remedy::run(object.kubectl("describe")),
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
    let remedy = Remedy::run(format!("decant restore {}", shell_word(node))).note("once that is mended");
    Finding::new(Code::PodHeld, Severity::Blocking, object.clone(), message, remedy)
}

/// A record of a raised count or minimum that does not say what to put back.
pub fn unreadable_mark(object: &ObjectRef, meta: &Meta) -> Option<Finding> {
    let key = marks::unreadable_key(meta)?;
    let message = format!("its annotation {key} cannot be read, so what Decant raised has not been put back");
    let remedy =
        Remedy::run(format!("{} {key}-", object.kubectl("annotate"))).note("once you have put it back");
    Some(Finding::new(Code::BadAnnotation, Severity::Blocking, object.clone(), message, remedy))
}
