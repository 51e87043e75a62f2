//! The write that makes a budget's stored status true, and the Events that go with it.

use serde_json::{Value, json};

use crate::action::{Action, Deed, Patch};
use crate::backlog::Next;
use crate::budget::{self, Computed, DISRUPTION_TIMEOUT, SyncFailure};
use crate::cluster::{Cluster, Scope};
use crate::model::{Budget, BudgetStatus, Kind, Limit, Pod, Stored};
use crate::notice::Notice;
use crate::quantity::Amount;
use crate::time::{Timestamp, to_the_second};

pub(super) fn next(cluster: &Cluster, budget: &Budget, pods: &[&Pod], now: Timestamp) -> Next {
    match budget::compute(cluster, budget, pods, now) {
        Ok(computed) => synced(budget, pods, &computed, now),
        Err(failure) => failed(cluster, budget, &failure, now),
    }
}

fn synced(budget: &Budget, pods: &[&Pod], Computed { status, disrupted }: &Computed, now: Timestamp) -> Next {
    let ended = || budget.disrupted.keys().filter(|pod| !disrupted.contains_key(*pod));
    let survivors =
        ended().filter_map(|name| pods.iter().find(|pod| pod.meta.name == *name && !pod.is_terminating()));
    let not_deleted = survivors.map(|pod| {
        let message = format!("budget {} granted its eviction, but it was never deleted", budget.meta.name);
        Notice::warning(pod.key(), "NotDeleted", message)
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
        write(budget, patch, status.disruptions_allowed).telling(not_deleted)
    });

    let counts_owners = !matches!(budget.limit, Limit::Neither | Limit::MinAvailable(Amount::Count(_)));
    let notice = if pods.is_empty() {
        Some(Notice::normal(budget.key(), "NoPods", "its selector matches no pod"))
    } else {
        (counts_owners && pods.iter().any(|pod| pod.meta.controller.is_none())).then(|| {
            let message = "it selects pods that have no controller, and so expects too few; use a whole number for minAvailable";
            Notice::warning(budget.key(), "UnmanagedPods", message)
        })
    };
    let again_at = disrupted.values().min().map(|granted| DISRUPTION_TIMEOUT.after(*granted));
    Next { action, again_at, notices: Vec::from_iter(notice) }
}

/// Allows nothing, and leaves the other counters as they were.
fn failed(cluster: &Cluster, budget: &Budget, failure: &SyncFailure, now: Timestamp) -> Next {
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
    let notice =
        (!is_passing).then(|| Notice::warning(budget.key(), "CalculateExpectedPodCountFailed", message));
    // A kind that becomes readable and has no objects changes nothing that would wake us.
    let again_at =
        matches!(failure, SyncFailure::Unread(_)).then(|| crate::time::Period::seconds(15).after(now));
    Next { action, again_at, notices: Vec::from_iter(notice) }
}

/// The API server lowers the same status on each eviction, which an unguarded write could undo.
fn write(budget: &Budget, patch: Patch, allowed: i32) -> Action {
    let deed = if allowed < budget.stored.disruptions_allowed { Deed::Tightened } else { Deed::Counted };
    Action::on(deed, Kind::Budget, &budget.meta, patch.guarded_status(&budget.meta))
}

fn condition(budget: &Budget, reason: &str, message: &str, generation: i64, now: Timestamp) -> Value {
    let holds = reason == BudgetStatus::SUFFICIENT;
    let since = budget.condition.as_ref().filter(|it| it.holds == holds).map_or(now, |it| it.since);
    json!({
        "type": "DisruptionAllowed", "status": if holds { "True" } else { "False" }, "reason": reason,
        "message": message, "observedGeneration": generation, "lastTransitionTime": to_the_second(since),
    })
}
