//! Makes the writes that the engine asks for, and the fresh reads that must come before some of them.

use std::time::Duration;

use decant_engine::action::{Action, ActionKind, Write};
use decant_engine::batch::{Batch, BatchRun, NextRequest};
use decant_engine::fresh_check::{Query, refreshed};
use decant_engine::outcome::{Outcome, Refusal};
use decant_model::objects::{Budget, Key, Kind, Meta, Object};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use http::Method;
use serde_json::{Value, json};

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

async fn read_afresh(mirror: &Mirror, queries: Vec<Query>) -> Result<Vec<(Query, Vec<Object>)>, ApiError> {
    let mut lists = Vec::new();
    for query in queries {
        if query.kind == Kind::CustomOwner {
            // It cannot be listed. Reading it again puts it in the mirror, which the lists are laid over.
            for owner in
                mirror.read(|state| query.find_in(&state.cluster).into_iter().cloned().collect::<Vec<_>>())
            {
                mirror.refresh_owner(&owner).await?;
            }
            continue;
        }
        let mut objects = Vec::new();
        mirror.api().list(query.kind, &address_of(&query), |page| objects.extend(page)).await?;
        lists.push((query, objects));
    }
    Ok(lists)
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

/// The budget that an eviction spends, as it is before that.
fn spent_budget(cluster: &ClusterState, action: &Action) -> Option<Meta> {
    let Write::Evict { budget: Some(budget), .. } = &action.write else { return None };
    Some(cluster.object(budget)?.meta().clone())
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
    let outcome = send(mirror.api(), action, &path, version).await.unwrap_or_else(outcome_of);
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
        Write::Patch(patch) => {
            // Only a pod's patch edits a list by key.
            let content_type = if *kind == Kind::Pod { STRATEGIC_PATCH } else { MERGE_PATCH };
            let stored = api.send(Method::PATCH, &as_ours(path), Some((content_type, patch))).await?;
            return Ok(outcome_of_patch(patch, &serde_json::from_str(&stored)?));
        }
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

/// A mutating webhook can undo a patch's annotations and let it succeed. Trying again would never end.
fn outcome_of_patch(patch: &Value, stored: &Value) -> Outcome {
    let mut written = patch["metadata"]["annotations"].as_object().into_iter().flatten();
    match written.find(|(key, value)| stored["metadata"]["annotations"][key] != **value) {
        Some((key, _)) => Refusal::Denied(format!("admission undid the change to annotation {key}")).into(),
        None => Outcome::Done,
    }
}

/// What an error says about whether the write was made.
fn outcome_of(error: ApiError) -> Outcome {
    let ApiError::Refused { code, message, causes } = error else {
        return Outcome::Unknown(error.to_string());
    };
    // A webhook can refuse with any code, and its words are what the user needs.
    let is_from_admission =
        message.contains("admission webhook") || message.contains("failed calling webhook");
    let is_overlap = message.contains("more than one PodDisruptionBudget");
    match code {
        _ if causes.iter().any(|cause| cause == "DisruptionBudget") => Refusal::OverBudget.into(),
        _ if is_from_admission || is_overlap => Refusal::Denied(message).into(),
        404 | 409 => Refusal::Conflict.into(),
        401 | 429 => Refusal::Busy(message).into(),
        400..500 => Refusal::Denied(message).into(),
        // A proxy or the API server may have given up on a write that its storage then made.
        _ => Outcome::Unknown(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_done_only_if_its_annotations_were_stored() {
        let object = |annotations: Value| json!({"metadata": {"annotations": annotations}});
        let patch = object(json!({"added": "1", "removed": null}));
        for (stored, is_done) in [
            (json!({"added": "1", "other": "2"}), true),
            (json!({"added": "2"}), false),
            (json!({"added": "1", "removed": "1"}), false),
            (Value::Null, false),
        ] {
            assert_eq!(
                outcome_of_patch(&patch, &object(stored.clone())) == Outcome::Done,
                is_done,
                "{stored}"
            );
        }
    }

    #[test]
    fn only_an_answer_that_rules_the_write_out_is_a_refusal() {
        let denial = "admission webhook \"x\" denied the request";
        for (code, message, expected) in [
            (409, "the object has been modified", Refusal::Conflict.into()),
            (409, denial, Refusal::Denied(denial.to_owned()).into()),
            (500, denial, Refusal::Denied(denial.to_owned()).into()),
            (403, "forbidden", Refusal::Denied("forbidden".to_owned()).into()),
            (429, "too many requests", Refusal::Busy("too many requests".to_owned()).into()),
            (
                500,
                "etcdserver: request timed out",
                Outcome::Unknown("etcdserver: request timed out".to_owned()),
            ),
        ] {
            let error = ApiError::Refused { code, message: message.to_owned(), causes: Vec::new() };
            assert_eq!(outcome_of(error), expected, "{code} {message}");
        }
        assert!(matches!(outcome_of(ApiError::NotLeading), Outcome::Unknown(_)));
    }
}
