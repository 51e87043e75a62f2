//! Findings about a budget itself, whichever pod it holds up.

use decant_model::keys;
use decant_model::objects::{Budget, BudgetStatus, Limit, ObjectRef, Stored};
use decant_model::quantity::tally;
use decant_model::text::{count, join};
use decant_model::time::to_the_second;
use serde_json::json;

use super::status::{DISRUPTION_TIMEOUT, SyncFailure};
use super::view::BudgetView;
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::workload::not_ready_reason;

fn blocking(code: Code, budget: &Budget, message: String, remedy: Remedy) -> Finding {
    Finding::new(code, Severity::Blocking, budget.reference(), message, remedy)
}

/// Lets one pod be missing.
pub fn relax(budget: &Budget) -> Remedy {
    let patch = json!({"spec": {"minAvailable": null, "maxUnavailable": 1}});
    let cost = if budget.stored.current_healthy > 1 {
        "any drain may then take one of its pods down"
    } else {
        "any drain may then take its only ready pod down, which is an outage"
    };
    Remedy::patch(&budget.reference(), &patch).note(cost)
}

/// `budgets` select the same pod, and are at least two.
pub fn overlap(budgets: &[&Budget]) -> Option<Finding> {
    let [_, .., last] = budgets else { return None };
    let names = join(budgets.iter().map(|budget| &budget.meta.name), " and ");
    let message = format!("spec.selector of {names} match the same pods, and Kubernetes evicts no such pod");
    let remedy = Remedy::delete(&last.reference())
        .note(format!("its pods then lose its {}; narrowing a selector keeps both", last.limit));
    Some(blocking(Code::BudgetOverlap, last, message, remedy))
}

pub fn sync_failed(counted: &BudgetView<'_>) -> Option<Finding> {
    let budget = counted.budget;
    let cause = match &counted.computed {
        Err(failure @ SyncFailure::NoScale { .. }) => failure.to_string(),
        Err(_) if budget.stored.reason == BudgetStatus::SYNC_FAILED => {
            "its status says SyncFailed".to_owned()
        }
        _ => return None,
    };
    let message = format!("spec.{} needs the scale of each pod's owner, but {cause}", budget.limit);
    let remedy = Remedy::edit(&budget.reference()).note("keep that pod out of spec.selector");
    Some(blocking(Code::BudgetSyncFailed, budget, message, remedy))
}

pub fn zero(budget: &Budget) -> Option<Finding> {
    let message = || format!("spec.{} allows no disruption, ever", budget.limit);
    budget.limit.is_zero().then(|| blocking(Code::BudgetZero, budget, message(), relax(budget)))
}

/// The finding about a zero budget, for one that is there to be opened by handover.
pub fn standing(zero: Finding) -> Finding {
    let message = "it is Decant's own, and is opened by handover when a node leaves".to_owned();
    Finding {
        severity: Severity::Info,
        message,
        remedy: Remedy::advice(format!("it goes with {}", keys::PROTECT)),
        ..zero
    }
}

/// A budget that no number of healthy pods would open, with or without an extra one.
pub fn unreachable(counted: &BudgetView<'_>, with_extra_pod: bool) -> Option<Finding> {
    let (budget, status) = (counted.budget, &counted.computed.as_ref().ok()?.status);
    let message = if budget.limit == Limit::Neither {
        "it sets neither spec.minAvailable nor spec.maxUnavailable, so Kubernetes allows nothing".to_owned()
    } else if status.expected_pods <= 0 {
        format!("spec.{} counts the replicas of the pods' owners, and there are none", budget.limit)
    } else if counted.tolerance().saturating_add(with_extra_pod.into()) <= 0 {
        let wanted = count(status.desired_healthy, "healthy pod");
        format!(
            "spec.{} asks for {wanted} of {}, so none can be spared",
            budget.limit,
            counted.full_strength()
        )
    } else {
        return None;
    };
    Some(blocking(Code::BudgetUnreachable, budget, message, relax(budget)))
}

/// A budget that is closed for now.
pub fn exhausted(counted: &BudgetView<'_>) -> Finding {
    let (budget, status) = (counted.budget, counted.status());
    let mut message = format!(
        "spec.{} needs {} healthy and has {}",
        budget.limit, status.desired_healthy, status.current_healthy
    );
    let unready = || counted.pods.iter().filter(|pod| pod.is_active() && !pod.is_ready());
    let troubled = || unready().filter(|pod| pod.trouble.is_some());
    let is_hopeless = tally(troubled()) >= counted.tolerance().max(1);
    let culprit = troubled().find(|_| is_hopeless).or_else(|| unready().next());
    if let Some(pod) = culprit {
        message += &format!("; pod {} {}", pod.called(), not_ready_reason(pod));
    }
    if let Some(eviction) = unfinished_eviction(counted) {
        message += &format!("; {eviction}");
    }
    let remedy = Remedy::describe(&culprit.map_or_else(|| budget.reference(), |pod| pod.reference()));
    let severity = if is_hopeless { Severity::Blocking } else { Severity::Waiting };
    Finding::new(Code::BudgetExhausted, severity, budget.reference(), message, remedy)
}

/// A budget that is open, but not for long enough: other pods are being evicted under it.
pub fn taken(budget: &Budget, allowed: i32) -> Finding {
    let message =
        format!("spec.{} allows {}, taken by pods that go first", budget.limit, count(allowed, "disruption"));
    let remedy = Remedy::kubectl("get --watch", &budget.reference());
    Finding::new(Code::BudgetExhausted, Severity::Waiting, budget.reference(), message, remedy)
}

/// An eviction that was granted, and that counts against the budget though its pod is still running.
pub fn unfinished_eviction(counted: &BudgetView<'_>) -> Option<String> {
    let (pod, granted) =
        counted.computed.as_ref().ok()?.disrupted.iter().min_by_key(|(_, granted)| **granted)?;
    let expiry = to_the_second(DISRUPTION_TIMEOUT.after(*granted));
    Some(format!("status.disruptedPods counts pod {pod} as evicted until {expiry}"))
}

/// A budget that should allow a disruption, but whose stored status does not say so yet.
pub fn stale(budget: &Budget) -> Finding {
    let message = "its stored status is out of date, and evictions go by that";

    let remedy = Remedy::kubectl_with("annotate --overwrite", &budget.reference(), "resync=\"$(date +%s)\"")
        .note("if it does not catch up by itself");
    Finding::new(Code::BudgetExhausted, Severity::Waiting, budget.reference(), message, remedy)
}

pub fn operator_managed(budget: &Budget) -> Option<Finding> {
    let owner = budget.operator()?;
    let message = format!("metadata.ownerReferences names {owner}, whose controller would undo an edit");
    let remedy = Remedy::kubectl("edit", &owner);
    Some(Finding::new(Code::BudgetOperatorManaged, Severity::Info, budget.reference(), message, remedy))
}

pub fn closed_by_operator(budget: &Budget, owner: &ObjectRef) -> Finding {
    let message = format!("spec.{} lets no pod go, and is for the operator of {owner} to open", budget.limit);
    let remedy =
        Remedy::describe(owner).note("see why it holds the pod; it would undo an edit of the budget");
    Finding::new(Code::BudgetOperatorManaged, Severity::Waiting, budget.reference(), message, remedy)
}

pub fn matches_nothing(counted: &BudgetView<'_>) -> Option<Finding> {
    let budget = counted.budget;
    let message = match &budget.selector {
        None => "it has no spec.selector, so it protects nothing".to_owned(),
        Some(_) if !counted.pods.is_empty() || counted.computed.is_err() => return None,
        Some(selector) => format!("spec.selector ({selector}) matches no pod"),
    };
    let remedy = Remedy::edit(&budget.reference());
    Some(Finding::new(Code::BudgetMatchesNothing, Severity::Warning, budget.reference(), message, remedy))
}
