//! Makes the writes that the engine asks for, and the fresh reads that must come before some of them.

use std::time::Duration;

use decant_engine::action::{Action, ActionKind, Write};
use decant_engine::batch::{Batch, BatchRun, NextRequest};
use decant_engine::fresh_check::{Query, refreshed};
use decant_engine::outcome::{Outcome, Refusal};
use decant_model::objects::{Budget, Key, Kind, Meta, Object, Pod, Stored};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::budget::{self, Answer};
use futures::future::try_join_all;
use http::Method;
use serde_json::{Value, json};

use crate::answer::{outcome_of, outcome_of_patch};
use crate::api::{self, Api, ApiError, JSON, MERGE_PATCH, STRATEGIC_PATCH};
use crate::mirror::Mirror;
use crate::surge;

/// How long one eviction waits for the last one's budget to be counted again.
const RECOUNT: Duration = Duration::from_millis(400);

/// Writes in order, since evictions under one budget only slow each other down.
pub async fn perform(mirror: &Mirror, batch: Batch) -> Vec<Outcome> {
    let mut run = BatchRun::new(batch);
    let lag = |action: &Action| mirror.read(|state| state.lag_in(|kind| action.relies_on(kind)));
    while let Some(request) = run.next(Timestamp::now(), lag) {
        match request {
            NextRequest::List(queries) => match read_afresh(mirror, queries).await {
                Ok(lists) => {
                    mirror.read(|state| run.listed(Ok(&refreshed(&state.cluster, lists)), Timestamp::now()))
                }
                Err(error) => run.listed(Err(error.to_string()), Timestamp::now()),
            },
            NextRequest::Write { action, version } => {
                let budget = mirror.read(|state| spent_budget(&state.cluster, &action));
                let outcome = write(mirror, &action, version).await;
                let was_made = outcome == Outcome::Done;
                run.answered(outcome);
                let next = run.batch().actions.get(run.outcomes().len());
                let evicts_again = next.is_some_and(|next| next.kind == ActionKind::Evicted);
                if let Some(budget) = budget.filter(|_| was_made && evicts_again) {
                    await_recount(mirror, &budget, &action.key.name).await;
                }
            }
        }
    }
    run.outcomes().to_vec()
}

/// One write that no engine waits for.
pub async fn alone(api: &Api, action: &Action) -> Outcome {
    send(api, action, &api::object_path(&action.key), None).await.unwrap_or_else(outcome_of)
}

/// What admission would say to a patch, or to a change of scale. Nothing is stored.
pub async fn dry_run(api: &Api, action: &Action) -> Outcome {
    let (subresource, mut patch) = match &action.write {
        Write::Patch(patch) => ("", patch.clone()),
        Write::Scale { to, .. } => ("/scale", json!({"spec": {"replicas": to}})),
        _ => return Refusal::Skipped.into(),
    };
    // It may have been decided on a simulated version.
    if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("resourceVersion");
    }
    let path = format!("{}{subresource}?dryRun=All", api::object_path(&action.key));
    send_patch(api, action.key.kind, &path, &patch).await.unwrap_or_else(outcome_of)
}

async fn read_afresh(mirror: &Mirror, queries: Vec<Query>) -> Result<Vec<(Query, Vec<Object>)>, ApiError> {
    // The order matters, but no pod goes straight from one node to another, so those lists can be made at once.
    let is_of_a_node = |query: &Query| matches!(&query.scope, Scope::Node(name) if !name.is_empty());
    let rounds: Vec<&[Query]> =
        queries.chunk_by(|one, next| is_of_a_node(one) && is_of_a_node(next)).collect();
    let mut lists = Vec::new();
    for round in rounds {
        let listed = try_join_all(round.iter().map(|query| list(mirror, query))).await?;
        lists.extend(listed.into_iter().flatten());
    }
    Ok(lists)
}

async fn list(mirror: &Mirror, query: &Query) -> Result<Option<(Query, Vec<Object>)>, ApiError> {
    if query.kind == Kind::CustomOwner {
        // It cannot be listed. Reading it again puts it in the mirror, which the lists are laid over.
        for owner in
            mirror.read(|state| query.find_in(&state.cluster).into_iter().cloned().collect::<Vec<_>>())
        {
            mirror.refresh_owner(&owner).await?;
        }
        return Ok(None);
    }
    let mut objects = Vec::new();
    mirror.api().list(query.kind, &address_of(query), |page| objects.extend(page)).await?;
    Ok(Some((query.clone(), objects)))
}

/// Even one object is read by a list, since every role that can watch it can list it.
fn address_of(query: &Query) -> String {
    let mut address = api::query(&(query.kind, query.scope.clone()));
    if let Some(name) = &query.name {
        address += &format!("fieldSelector={}&", api::escape(&format!("metadata.name={name}")));
    }
    if !query.selector.is_empty() {
        address += &format!("labelSelector={}&", api::escape(&query.selector.to_string()));
    }
    address
}

/// The budget that an eviction spends, as it is before that. `None` if it is free, as a withdrawn pod's mostly is.
fn spent_budget(cluster: &ClusterState, action: &Action) -> Option<Meta> {
    let Write::Evict { budget: Some(budget), .. } = &action.write else { return None };
    let pod = Pod::within(cluster.object(&action.key)?)?;
    // A budget that the mirror shows as closed may have opened since.
    let is_free = budget::predict(cluster, pod) == Answer::Free;
    Some(cluster.object(budget)?.meta().clone()).filter(|_| !is_free)
}

/// The disruption controller rewrites a budget's status after each eviction. The next eviction would collide
/// with that write, and the API server sleeps half a second on each collision.
async fn await_recount(mirror: &Mirror, before: &Meta, evicted: &Name) {
    let is_recounted = |budget: &Budget| {
        budget.meta.version.0 != before.version.0 && !budget.disrupted.contains_key(evicted)
    };
    let recounted = mirror.wait_for(|state| {
        state.cluster.get(&before.namespace, &before.name).is_none_or(is_recounted).then_some(())
    });
    let _ = tokio::time::timeout(RECOUNT, recounted).await;
}

async fn write(mirror: &Mirror, action: &Action, version: Option<Name>) -> Outcome {
    let object = mirror.read(|state| state.cluster.object(&action.key).cloned());
    // A custom owner is filed by UID, and only the object itself says where it is served.
    let path = match object.as_ref().and_then(Object::as_workload) {
        Some(workload) => {
            let collection =
                api::collection_path(&workload.api_version, &workload.resource, &action.key.namespace);
            format!("{collection}/{}", api::escape(&workload.meta.name))
        }
        None => api::object_path(&action.key),
    };
    let answer = send(mirror.api(), action, &path, version).await;
    let retry_after = answer.as_ref().err().and_then(ApiError::retry_after);
    let outcome = answer.unwrap_or_else(outcome_of);
    if let (Outcome::Refused(Refusal::Busy(_)), Some(wait)) = (&outcome, retry_after) {
        // Its lane stays closed meanwhile, so the write is not repeated too soon.
        tokio::time::sleep(wait).await;
    }
    if let Some(owner) = object.filter(|_| action.key.kind == Kind::CustomOwner) {
        // No watch tells of a write to it. If this read fails, the next poll catches up.
        let _ = mirror.refresh_owner(&owner).await;
    }
    outcome
}

async fn send(api: &Api, action: &Action, path: &str, version: Option<Name>) -> Result<Outcome, ApiError> {
    let Key { kind, namespace, name } = &action.key;
    let as_ours = |path: &str| format!("{path}?fieldManager={}", keys::FIELD_MANAGER);
    // By UID, since a StatefulSet's next pod has the same name.
    let mut delete_options = json!({"preconditions": {"uid": action.uid, "resourceVersion": version}});
    match &action.write {
        Write::Nothing => return Ok(Outcome::Done),
        Write::Patch(patch) => return send_patch(api, *kind, &as_ours(path), patch).await,
        Write::Status(patch) => {
            // Custom kinds take no strategic patch.
            let content_type = if kind.group() == "decant.dev" { MERGE_PATCH } else { STRATEGIC_PATCH };
            api.send(Method::PATCH, &as_ours(&format!("{path}/status")), Some((content_type, patch))).await?
        }
        Write::Scale { from, to, record } => {
            return surge::scale(api, path, &action.uid, (*from, *to), record).await;
        }
        Write::Release { key, value, unless_at } => {
            return surge::release(api, path, (key, value), *unless_at).await;
        }
        Write::Create(object) => {
            let collection = api::collection_path(kind.api().version, kind.api().resource, namespace);
            api.send(Method::POST, &as_ours(&collection), Some((JSON, object))).await?
        }
        Write::Delete => api.send(Method::DELETE, path, Some((JSON, &delete_options))).await?,
        Write::Evict { grace_period, bypass_budgets: true, .. } => {
            delete_options["gracePeriodSeconds"] = json!(grace_period);
            api.send(Method::DELETE, path, Some((JSON, &delete_options))).await?
        }
        Write::Evict { grace_period, .. } => {
            delete_options["gracePeriodSeconds"] = json!(grace_period);
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": name, "namespace": namespace, "annotations": {keys::OWN_EVICTION: "true"}},
                "deleteOptions": delete_options,
            });
            api.send(Method::POST, &format!("{path}/eviction"), Some((JSON, &eviction))).await?
        }
    };
    Ok(Outcome::Done)
}

async fn send_patch(api: &Api, kind: Kind, path: &str, patch: &Value) -> Result<Outcome, ApiError> {
    // Only a pod's patch edits a list by key.
    let content_type = if kind == Kind::Pod { STRATEGIC_PATCH } else { MERGE_PATCH };
    let stored = api.send(Method::PATCH, path, Some((content_type, patch))).await?;
    Ok(outcome_of_patch(patch, &serde_json::from_str(&stored)?))
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::objects::BudgetStatus;
    use decant_model::policy::Policy;

    use super::*;

    #[test]
    fn a_recount_is_awaited_only_if_the_eviction_spends_the_budget() {
        for (case, is_withdrawn, desired_healthy, disruptions_allowed, is_awaited) in [
            ("a ready pod", false, 2, 1, true),
            ("a budget that may have opened since", false, 3, 0, true),
            ("a withdrawn pod", true, 2, 1, false),
            ("a withdrawn pod, of a budget that needs none", true, 0, 3, true),
        ] {
            let stored = BudgetStatus {
                current_healthy: 3,
                desired_healthy,
                disruptions_allowed,
                ..BudgetStatus::default()
            };
            let selector = Some(labels("web").into());
            let budget = Budget { meta: meta("web", "web"), selector, stored, ..Budget::default() };
            let pod = Pod { is_withdrawn, ..ready_pod("web-1", "a", &replica_set("web-abc", "web", 3)) };
            let eviction = Action::evict(&pod, &Policy::default(), Some(&budget));
            let mut cluster = cluster(&["a"]);
            cluster.apply(budget.into());
            cluster.apply(pod.into());

            assert_eq!(spent_budget(&cluster, &eviction).is_some(), is_awaited, "{case}");
        }
    }
}
