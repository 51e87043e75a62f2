//! A handed-over pod that Decant may not evict, though its replacement serves.

use decant_model::filters::Filters;
use decant_model::marks::{Handover, Requested};
use decant_model::objects::{Pod, Stored};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::pod_rules;

use crate::moves::hooks;
use crate::moves::pass::WorkloadPass;

/// Why it stays. Whoever has asked the gate for its eviction has accepted what that loses.
pub(super) fn reason<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, mark: &Handover) -> Option<Finding> {
    if Requested::on(pod).is_some() {
        return None;
    }
    if mark.keeps_pod {
        let message = "it has emptyDir data, so its eviction is left to whoever is draining its node";
        return Some(Finding::about(Code::PodEmptyDir, Severity::Waiting, pod.reference(), message));
    }
    if let Some(finding) = hooks::reason_to_keep(pass, pod, mark.deadline <= pass.now) {
        return Some(finding);
    }
    // An app may mark itself as it takes on work, in mid-move too.
    pod_rules::do_not_disrupt(pass.view, pod)?;
    let wait = match pass.orders.request_for(pod) {
        Some(request) => pod_rules::wait(pass.view, pod, &request.filters, &request.policy),
        None => pod_rules::wait(pass.view, pod, &Filters::default(), &mark.policy),
    };
    wait.map(|wait| wait.finding.at(Severity::Waiting))
}
