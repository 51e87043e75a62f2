//! Sets whose members are not alike: one is the primary, or only one is ever Ready.

use decant_model::objects::{Budget, Kind, Owner, Phase, Pod, Service};
use decant_model::time::Period;

use crate::harm::outage;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;
use crate::workload::next_pod;

/// How long a standby that has been moved is given to catch up, since it never says that it has.
pub const STANDBY_START: Period = Period::seconds(120);

/// A Service that selects only this pod, by a label that its replacement would not start with.
pub fn service_of<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<&'a Service> {
    if !pod.is_ready() {
        return None;
    }
    let template = next_pod::creator(view.cluster, pod).and_then(|owner| owner.template_labels.as_ref());
    let selects_a_role = |service: &Service| match template {
        Some(labels) => service.selector.as_ref().is_some_and(|selector| !selector.matches(labels)),
        None => view
            .workload_pods(pod)
            .pods
            .iter()
            .any(|other| other.is_active() && !outage::selects(service, other)),
    };
    if !outage::shared_services(view, pod).any(selects_a_role) || !view.workload_pods(pod).is_replicated {
        return None;
    }
    outage::emptied_service(view, pod, Pod::is_ready).filter(|service| selects_a_role(service))
}

/// Whether an operator runs the pod. It may then answer a cordon with a switchover, or by opening a budget.
pub fn has_an_operator<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let cluster = view.cluster;
    cluster.top_owner(pod).is_some_and(|owner| owner.workload_kind() == Some(Kind::CustomOwner))
        || cluster.workload_of(pod).is_some_and(|workload| workload.meta.controller.is_some())
        || cluster
            .budgets_of(pod)
            .iter()
            .any(|budget| budget.operator().is_some() || moves_with_a_role(view, pod, budget))
}

/// The same, but for an Argo Rollout, which does nothing about a drain.
pub fn has_a_guarding_operator<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    has_an_operator(view, pod) && !view.cluster.top_owner(pod).is_some_and(Owner::is_a_rollout)
}

/// An operator that leaves no owner reference still shows itself by a budget for the primary alone.
fn moves_with_a_role(view: &ClusterView<'_>, pod: &Pod, budget: &Budget) -> bool {
    let template = next_pod::creator(view.cluster, pod).and_then(|owner| owner.template_labels.as_ref());
    template.is_some_and(|labels| !budget.selects(labels))
}

/// Whether it looks like a set whose members, all but one, run well and are never Ready.
pub fn has_standbys(replicas: &WorkloadPods<'_>) -> bool {
    let set = replicas.workload.filter(|it| it.kind() == Kind::StatefulSet && !it.is_ordered);
    set.is_some_and(|set| set.desired() >= 3)
        && replicas.count(Pod::is_ready) <= 1
        && replicas.pods.iter().all(|pod| pod.trouble.is_none())
}

pub fn may_be_a_standby(pod: &Pod) -> bool {
    pod.phase == Phase::Running && pod.ready_since.is_none() && pod.trouble.is_none()
}
