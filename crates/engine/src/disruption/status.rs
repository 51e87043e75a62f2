//! The write that makes a budget's stored status true, and the Events that go with it.

use decant_model::objects::{Budget, BudgetStatus, Kind, Limit, Pod, Stored};
use decant_model::quantity::Amount;
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::budget::{self, Computed, DISRUPTION_TIMEOUT, SyncFailure};
use serde_json::{Value, json};

use crate::action::{Action, ActionKind, Patch};
use crate::event::{Event, Reason};
use crate::work_queue::Reconciled;

pub(super) fn next(cluster: &ClusterState, budget: &Budget, pods: &[&Pod], now: Timestamp) -> Reconciled {
    match budget::compute(cluster, budget, pods, now) {
        Ok(computed) => synced(budget, pods, &computed, now),
        Err(failure) => failed(cluster, budget, &failure, now),
    }
}

fn synced(
    budget: &Budget,
    pods: &[&Pod],
    Computed { status, disrupted }: &Computed,
    now: Timestamp,
) -> Reconciled {
    let ended = || budget.disrupted.keys().filter(|pod| !disrupted.contains_key(*pod));
    let survivors =
        ended().filter_map(|name| pods.iter().find(|pod| pod.meta.name == *name && !pod.is_terminating()));
    let not_deleted = survivors.map(|pod| {
        let message = format!("budget {} granted its eviction, but it was never deleted", budget.meta.name);
        Event::warning(pod.key(), Reason::NotDeleted, message)
    });
    let is_current = *status == budget.stored
        && *disrupted == budget.disrupted
        && budget.observed_generation == budget.generation
        && budget.condition.as_ref().is_some_and(|it| {
            it.holds == (status.disruptions_allowed > 0) && it.observed_generation == budget.generation
        });
    let action = (!is_current).then(|| {
        let fields = json!({
            "observedGeneration": budget.generation, "expectedPods": status.expected_pods,
            "currentHealthy": status.current_healthy, "desiredHealthy": status.desired_healthy,
            "disruptionsAllowed": status.disruptions_allowed,
            "conditions": [condition(budget, &status.reason, "", budget.generation, now)],
        });
        let patch = Patch::default().set(&["status"], fields);
        let patch =
            ended().fold(patch, |patch, pod| patch.set(&["status", "disruptedPods", pod], Value::Null));
        write(budget, patch, status.disruptions_allowed).with_events(not_deleted)
    });

    let counts_owners = !matches!(budget.limit, Limit::Neither | Limit::MinAvailable(Amount::Count(_)));
    let event = if pods.is_empty() {
        Some(Event::normal(budget.key(), Reason::NoPods, "its selector matches no pod"))
    } else {
        (counts_owners && pods.iter().any(|pod| pod.meta.controller.is_none())).then(|| {
            let message = "it selects pods that have no controller, and so expects too few; use a whole number for minAvailable";
            Event::warning(budget.key(), Reason::UnmanagedPods, message)
        })
    };
    let again_at = disrupted.values().min().map(|granted| DISRUPTION_TIMEOUT.after(*granted));
    Reconciled { action, again_at, events: Vec::from_iter(event) }
}

/// Allows nothing, and leaves the other counters as they were.
fn failed(cluster: &ClusterState, budget: &Budget, failure: &SyncFailure, now: Timestamp) -> Reconciled {
    let message = failure.to_string();
    let is_current = budget.stored.disruptions_allowed == 0
        && budget.stored.reason == BudgetStatus::SYNC_FAILED
        && budget.condition.as_ref().is_some_and(|it| it.message == message);
    let action = (!is_current).then(|| {
        let condition =
            condition(budget, BudgetStatus::SYNC_FAILED, &message, budget.observed_generation, now);
        write(
            budget,
            Patch::default().set(&["status"], json!({"disruptionsAllowed": 0, "conditions": [condition]})),
            0,
        )
    });
    // A custom owner that has only just appeared is read within a second.
    let is_passing = matches!(failure, SyncFailure::Unread(kind) if cluster.coverage.failure(*kind, &Scope::All).is_none());
    let event =
        (!is_passing).then(|| Event::warning(budget.key(), Reason::CalculateExpectedPodCountFailed, message));
    // A kind that becomes readable and has no objects changes nothing that would wake us.
    let again_at = matches!(failure, SyncFailure::Unread(_)).then(|| Period::seconds(15).after(now));
    Reconciled { action, again_at, events: Vec::from_iter(event) }
}

/// The API server lowers the same status on each eviction, which an unguarded write could undo.
fn write(budget: &Budget, patch: Patch, allowed: i32) -> Action {
    let kind =
        if allowed < budget.stored.disruptions_allowed { ActionKind::Tightened } else { ActionKind::Counted };
    Action::on(kind, Kind::Budget, &budget.meta, patch.guarded_status(&budget.meta))
}

fn condition(budget: &Budget, reason: &str, message: &str, generation: i64, now: Timestamp) -> Value {
    let holds = reason == BudgetStatus::SUFFICIENT;
    let since = budget.condition.as_ref().filter(|it| it.holds == holds).map_or(now, |it| it.since);
    json!({
        "type": "DisruptionAllowed", "status": if holds { "True" } else { "False" }, "reason": reason,
        "message": message, "observedGeneration": generation, "lastTransitionTime": to_the_second(since),
    })
}
