//! What a pod's budget holds against moving it.

use decant_model::keys;
use decant_model::objects::{Budget, Phase, Pod, Stored};
use decant_model::policy::Policy;
use serde_json::json;

use crate::budget::{self, Answer, BudgetView, covers_replacement, faults};
use crate::finding::{Code, Finding, Severity};
use crate::remedy::{Remedy, Setting};
use crate::view::ClusterView;

/// Whether an extra pod will help to open the budget.
#[derive(Clone, Copy, Debug)]
pub enum Extra<'f> {
    Coming {
        opens_zero: bool,
    },
    /// It serves already, though the budget's status may not show it yet.
    Serving,
    /// Not until the workload has settled.
    Later,
    Impossible(&'f Finding),
    None,
}

/// The one budget that an eviction of this pod answers to.
pub fn governing<'a>(view: &ClusterView<'a>, pod: &Pod, policy: &Policy) -> Option<&'a Budget> {
    match view.cluster.budgets_of(pod)[..] {
        [budget] if !policy.disable_eviction => Some(budget),
        _ => None,
    }
}

pub fn would_refuse(view: &ClusterView<'_>, pod: &Pod, policy: &Policy) -> bool {
    !policy.disable_eviction && !budget::predict(view.cluster, pod).is_granted()
}

/// The pod's budget, if its stored status refuses an eviction only because its controller has yet to count again.
pub fn about_to_open<'a>(view: &ClusterView<'a>, pod: &Pod) -> Option<&'a Budget> {
    let is_refused = matches!(budget::predict(view.cluster, pod), Answer::Exhausted | Answer::Unobserved);
    let budget = view.cluster.budgets_of(pod).pop().filter(|_| is_refused)?;
    (view.budget(budget).status().disruptions_allowed > 0).then_some(budget)
}

pub fn blocker<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
    extra: Extra<'_>,
) -> Option<Finding> {
    let fault = fault(view, pod, policy, extra)?;
    Some(left_to_operator(view, pod, policy, fault))
}

/// An operator closes its budget on purpose, and opens it when the pod may go.
pub(crate) fn left_to_operator(
    view: &ClusterView<'_>,
    pod: &Pod,
    policy: &Policy,
    fault: Finding,
) -> Finding {
    let asks_to_relax = matches!(fault.code, Code::BudgetZero | Code::BudgetUnreachable | Code::NoSecondCopy);
    let budget = governing(view, pod, policy).filter(|_| asks_to_relax);
    let custom_owner = view.cluster.top_owner(pod).filter(|owner| owner.is_run_by_an_operator());
    let custom_owner = custom_owner.map(|owner| owner.reference(&pod.meta.namespace));
    let closed =
        |budget: &Budget| Some(faults::closed_by_operator(budget, &budget.operator().or(custom_owner)?));
    budget.and_then(closed).unwrap_or(fault)
}

/// What is wrong, whoever owns the budget.
pub(crate) fn fault<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
    extra: Extra<'_>,
) -> Option<Finding> {
    if policy.disable_eviction || pod.phase != Phase::Running {
        return None;
    }
    let Some(budget) = governing(view, pod, policy) else {
        return faults::overlap(&view.cluster.budgets_of(pod));
    };
    let answer = budget::predict(view.cluster, pod);
    if matches!(answer, Answer::Free | Answer::NamespaceTerminating) {
        return None;
    }
    let counted = view.budget(budget);
    if let Some(finding) = faults::sync_failed(&counted) {
        return Some(finding);
    }
    let status = counted.status();
    let is_closed = status.disruptions_allowed <= 0;
    if !pod.is_ready() && is_closed {
        return Some(unhealthy(&counted, pod));
    }
    if is_closed && !covers_replacement(view.cluster, budget, pod) {
        return Some(follows_a_label(budget));
    }
    match extra {
        Extra::Coming { opens_zero } => beside_extra_pod(view, pod, &counted, opens_zero),
        Extra::Serving if is_closed => {
            faults::unreachable(&counted, true).or_else(|| Some(faults::exhausted(&counted)))
        }
        Extra::Serving => None,
        _ if is_closed => Some(closed(&counted, extra)),
        _ if !answer.is_granted() => Some(faults::stale(budget)),
        _ => None,
    }
}

/// Why one extra pod would not open the budget.
fn beside_extra_pod<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    counted: &BudgetView<'_>,
    opens_zero: bool,
) -> Option<Finding> {
    if !opens_zero && let Some(zero) = faults::zero(counted.budget) {
        return Some(offer_consent(view, pod, zero));
    }
    let status = counted.status();
    let is_short = status.current_healthy < status.desired_healthy;
    faults::unreachable(counted, true).or_else(|| is_short.then(|| faults::exhausted(counted)))
}

/// Why a budget that no extra pod will help is closed.
fn closed(counted: &BudgetView<'_>, extra: Extra<'_>) -> Finding {
    let budget = counted.budget;
    if let Extra::Impossible(reason) = extra
        && reason.code == Code::SurgeLimited
        && counted.tolerance() <= 0
    {
        return reason.clone().at(Severity::Blocking);
    }
    let without_slack = || match extra {
        Extra::Impossible(reason) if counted.tolerance() == 0 => Some(Finding {
            code: Code::NoSecondCopy,
            severity: Severity::Blocking,
            object: reason.object.clone(),
            message: format!(
                "{}, and {} ({}) can spare no pod",
                reason.message,
                budget.reference(),
                budget.limit
            ),
            remedy: faults::relax(budget),
        }),
        Extra::None => faults::unreachable(counted, false),
        _ => None,
    };
    (faults::zero(budget).or_else(|| faults::unreachable(counted, true)).or_else(without_slack))
        .unwrap_or_else(|| faults::exhausted(counted))
}

/// A handover keeps every pod serving, which relaxing the budget would not.
pub(crate) fn offer_consent<'a>(view: &ClusterView<'a>, pod: &'a Pod, zero: Finding) -> Finding {
    let remedy = Remedy::annotate(&view.workload_pods(pod).object, keys::SURGE, "handover");
    Finding { remedy: remedy.naming("or set", Setting::AllowZeroBudgets), ..zero }
}

fn unhealthy(counted: &BudgetView<'_>, pod: &Pod) -> Finding {
    let (budget, status) = (counted.budget.reference(), counted.status());
    let message = format!(
        "it is not ready, and with {} healthy of {} needed, spec.unhealthyPodEvictionPolicy of {budget} keeps it",
        status.current_healthy, status.desired_healthy
    );
    let remedy = Remedy::patch(&budget, &json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}))
        .note("any drain may then evict its pods that are not ready, even one that is recovering");
    Finding::new(Code::PodUnhealthy, Severity::Blocking, pod.reference(), message, remedy)
}

fn follows_a_label(budget: &Budget) -> Finding {
    let selector = budget.selector.clone().unwrap_or_default();
    let message = format!(
        "spec.selector ({selector}) follows a label that no new pod has; its operator must move that first"
    );
    let remedy = Remedy::describe(&budget.reference()).note("fail over by hand if it does not");
    Finding::new(Code::BudgetOperatorManaged, Severity::Waiting, budget.reference(), message, remedy)
}
