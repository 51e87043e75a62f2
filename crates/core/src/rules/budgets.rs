//! What a pod's budget holds against moving it.

use serde_json::json;

use crate::budget::{self, Answer, BudgetView, covers_replacement, faults};
use crate::finding::{Code, Finding, Severity};
use crate::keys;
use crate::model::{Budget, Phase, Pod, Stored};
use crate::policy::Policy;
use crate::survey::Survey;

/// Whether an extra pod will help to open the budget.
#[derive(Clone, Copy, Debug)]
pub enum Extra<'f> {
    Coming {
        opens_zero: bool,
    },
    /// Not until the workload has settled.
    Later,
    Impossible(&'f Finding),
    None,
}

/// The one budget that an eviction of this pod answers to.
pub fn governing<'a>(survey: &Survey<'a>, pod: &Pod, policy: &Policy) -> Option<&'a Budget> {
    match survey.cluster.budgets_of(pod)[..] {
        [budget] if !policy.disable_eviction => Some(budget),
        _ => None,
    }
}

pub fn would_refuse(survey: &Survey<'_>, pod: &Pod, policy: &Policy) -> bool {
    !policy.disable_eviction && !budget::predict(survey.cluster, pod).is_granted()
}

pub fn hindrance<'a>(
    survey: &Survey<'a>,
    pod: &'a Pod,
    policy: &Policy,
    extra: Extra<'_>,
) -> Option<Finding> {
    if policy.disable_eviction || pod.phase != Phase::Running {
        return None;
    }
    let Some(budget) = governing(survey, pod, policy) else {
        return faults::overlap(&survey.cluster.budgets_of(pod));
    };
    let answer = budget::predict(survey.cluster, pod);
    if matches!(answer, Answer::Free | Answer::NamespaceTerminating) {
        return None;
    }
    let view = survey.budget(budget);
    if let Some(finding) = faults::sync_failed(&view) {
        return Some(finding);
    }
    let status = view.status();
    let is_closed = status.disruptions_allowed <= 0;
    if !pod.is_ready() && is_closed {
        return Some(unhealthy(&view, pod));
    }
    if is_closed && !covers_replacement(survey, budget, pod) {
        return Some(follows_a_label(budget));
    }
    match extra {
        Extra::Coming { opens_zero } => (faults::zero(budget).filter(|_| !opens_zero))
            .map(|finding| offer_consent(survey, pod, finding))
            .or_else(|| faults::unreachable(&view, true))
            .or_else(|| (status.current_healthy < status.desired_healthy).then(|| faults::exhausted(&view))),
        _ if is_closed => Some(closed(&view, extra)),
        _ => (!answer.is_granted()).then(|| faults::stale(budget)),
    }
}

/// Why a budget that no extra pod will help is closed.
fn closed(view: &BudgetView<'_>, extra: Extra<'_>) -> Finding {
    let budget = view.budget;
    if let Extra::Impossible(reason) = extra
        && reason.code == Code::SurgeLimited
        && view.tolerance() <= 0
    {
        return reason.clone().at(Severity::Blocking);
    }
    let without_slack = || match extra {
        Extra::Impossible(reason) if view.tolerance() == 0 => Some(Finding {
            code: Code::NoSecondCopy,
            severity: Severity::Blocking,
            object: reason.object.clone(),
            message: format!(
                "{}, and {} ({}) can spare no pod",
                reason.message,
                budget.reference(),
                budget.limit
            ),
            remedy: format!("{}  # accepts a gap", faults::relax(budget)),
        }),
        Extra::None => faults::unreachable(view, false),
        _ => None,
    };
    (faults::zero(budget).or_else(|| faults::unreachable(view, true)).or_else(without_slack))
        .unwrap_or_else(|| faults::exhausted(view))
}

fn offer_consent<'a>(survey: &Survey<'a>, pod: &'a Pod, finding: Finding) -> Finding {
    let annotate = survey.family(pod).object.kubectl("annotate");
    Finding { remedy: format!("{annotate} {}=handover  # or --allow-zero-budgets", keys::SURGE), ..finding }
}

fn unhealthy(view: &BudgetView<'_>, pod: &Pod) -> Finding {
    let (budget, status) = (view.budget.reference(), view.status());
    let message = format!(
        "it is not ready, and with {} healthy of {} needed, spec.unhealthyPodEvictionPolicy of {budget} keeps it",
        status.current_healthy, status.desired_healthy
    );
    let remedy = budget.kubectl_patch(&json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
    Finding::new(Code::PodUnhealthy, Severity::Blocking, pod.reference(), message, remedy)
}

fn follows_a_label(budget: &Budget) -> Finding {
    let selector = budget.selector.clone().unwrap_or_default();
    let message = format!(
        "spec.selector ({selector}) follows a label that no new pod has; its operator must move that first"
    );
    let remedy = format!("{}  # fail over by hand if it does not", budget.reference().kubectl("describe"));
    Finding::new(Code::BudgetOperatorManaged, Severity::Waiting, budget.reference(), message, remedy)
}
