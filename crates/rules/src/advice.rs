//! Findings about a pod itself.

use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_model::text::join;
use decant_model::time::{Period, Timestamp};

use crate::finding::{Code, Finding, Severity};
use crate::view::ClusterView;

/// What is worth knowing before the pod moves, though it stops nothing.
pub fn notes<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Vec<Finding> {
    let replicas = view.workload_pods(pod);
    let mut notes = Vec::from_iter(do_not_disrupt(pod));
    if pod.tolerates_cordon() && replicas.is_replicated {
        notes.push(tolerates_cordon(&replicas.object));
    }
    if let Some(service) =
        view.cluster.services_of(pod).first().filter(|_| !pod.has_pre_stop && pod.is_ready())
    {
        let message = format!(
            "no container has lifecycle.preStop, so proxies of service {} can lag behind its exit",
            service.meta.name
        );
        let remedy = format!("{}  # add preStop: {{sleep: {{seconds: 5}}}}", replicas.object.kubectl("edit"));
        notes.push(Finding::new(Code::NoPrestop, Severity::Info, replicas.object.clone(), message, remedy));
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
    let remedy = format!("{}  # narrow the toleration, or add --downtime=any", workload.kubectl("edit"));
    Finding::new(Code::PodToleratesCordon, Severity::Warning, workload.clone(), message, remedy)
}

pub fn bound_by_template<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let node = view.cluster.controller_of(&pod.meta)?.template_node.as_ref()?;
    let object = view.workload_pods(pod).object.clone();
    let message =
        format!("spec.template.spec.nodeName is {node}, so each replacement would start there again");
    let remedy = format!("{}  # remove nodeName, or add --downtime=any", object.kubectl("edit"));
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
            format!("{}  # only once the machine is off", node.reference().kubectl("delete")),
        ),
        _ if overdue > view.now => return None,
        _ if !pod.finalizers.is_empty() => (
            format!(
                "it is past its grace period, held by metadata.finalizers: {}",
                join(&pod.finalizers, ", ")
            ),
            format!("{}  # see why their controller does not let go", object.kubectl("describe")),
        ),
        _ => (
            "it is past its grace period, and its kubelet has not stopped it".to_owned(),
            object.kubectl("describe"),
        ),
    };
    Some(Finding::new(Code::PodStuckTerminating, Severity::Blocking, object, message, remedy))
}

/// When a terminating pod should be gone. Kubelets take a moment past the grace period to report.
pub fn overdue_at(pod: &Pod) -> Option<Timestamp> {
    pod.meta.deleted.map(|grace_ends| Period::seconds(5).after(grace_ends))
}
