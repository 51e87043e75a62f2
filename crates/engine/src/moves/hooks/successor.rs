//! Whether a leader's role has passed on, once its hook has succeeded.

use decant_model::Name;
use decant_model::marks::{HeldRole, HookRun};
use decant_model::objects::Pod;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::outage::{Cause, Outage};
use decant_rules::workload::{leaders, roles};

use crate::moves::pass::WorkloadPass;

/// What to wait for afterwards, if the pod leads now.
pub(super) fn role_of<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<HeldRole> {
    let service = || roles::service_of(pass.view, pod).map(|service| service.meta.name.clone());
    leaders::can_step_down(pass.view, pod).then(|| HeldRole { service: service() })
}

/// What has yet to follow the switchover.
pub(super) fn awaited<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, run: &HookRun) -> Option<Finding> {
    let role = run.role.as_ref()?;
    let replicas = pass.replicas;
    let lacks_endpoint = |service: &&Name| {
        let outage =
            Outage { workload: replicas.object.clone(), cause: Cause::NoEndpoint((*service).clone()) };
        !outage.is_over(pass.view, |other| other.meta.uid != pod.meta.uid && replicas.serves(other))
    };
    let lag = if leaders::is_leader(pass.view, pod) {
        "it is still the leader".to_owned()
    } else if let Some(service) = role.service.as_ref().filter(lacks_endpoint) {
        format!("service {service} has no other endpoint")
    } else if replicas.pods.len() > 1 && !replicas.pods.iter().any(|it| leaders::is_leader(pass.view, it)) {
        "no other member leads".to_owned()
    } else {
        return None;
    };
    let message = format!("before-eviction has succeeded in pod {}, but {lag}", pod.called());
    Some(Finding::about(Code::HookFailed, Severity::Waiting, replicas.object.clone(), message))
}
