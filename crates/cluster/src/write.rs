//! Makes the writes that decisions ask for.

use std::time::Duration;

use decant_core::action::{Action, Deed, Outcome, Recheck, Write};
use decant_core::cluster::{Cluster, Scope};
use decant_core::keys;
use decant_core::model::{Key, Kind, Object};
use decant_core::moves::{Batch, Ending};
use decant_core::time::Timestamp;
use http::Method;
use serde_json::json;

use crate::api::{self, Api, ApiError, JSON, STRATEGIC_PATCH};
use crate::mirror::Mirror;

/// How long a lane stays closed while the mirror has yet to show its writes.
const ECHO: Duration = Duration::from_secs(5);

/// Writes in order, since evictions under one budget only slow each other down. Returns once the mirror
/// shows the writes, so that the next decision does not ask for them again.
pub async fn perform(mirror: &Mirror, batch: &Batch) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    let mut echoes = Vec::new();
    for action in &batch.actions {
        let (before, lag) = mirror.read(|state| (state.cluster.object(&action.key).cloned(), state.lag()));
        let needs_current_view =
            matches!(action.deed, Deed::Evicted | Deed::HandedOver) && action.recheck.is_none();
        let outcome = match lag.filter(|_| needs_current_view) {
            Some(lag) => Outcome::Failed(format!("not sent, since Decant's view is out of date ({lag})")),
            None => write(mirror.api(), action).await.unwrap_or_else(refusal),
        };
        if outcome == Outcome::Done {
            echoes.push((action, before));
        }
        outcomes.push(outcome);
    }
    let are_shown =
        |cluster: &Cluster| echoes.iter().all(|(action, before)| is_shown(cluster, action, before.as_ref()));
    let _ =
        tokio::time::timeout(ECHO, mirror.wait_for(|state| are_shown(&state.cluster).then_some(()))).await;
    outcomes
}

fn is_shown(cluster: &Cluster, action: &Action, before: Option<&Object>) -> bool {
    cluster.object(&action.key).filter(|object| object.meta().uid == action.uid).is_none_or(|object| {
        match action.write {
            Write::Evict { .. } => object.meta().deleted.is_some(),
            Write::Patch(_) => Some(object) != before,
        }
    })
}

fn refusal(error: ApiError) -> Outcome {
    match &error {
        ApiError::Refused { causes, .. } if causes.iter().any(|cause| cause == "DisruptionBudget") => {
            Outcome::OverBudget
        }
        // A webhook can refuse with any code, and its words are what the user needs.
        ApiError::Refused { code: 404 | 409, message, .. } if !message.contains("admission webhook") => {
            Outcome::Stale
        }
        _ => Outcome::Failed(error.to_string()),
    }
}

async fn write(api: &Api, action: &Action) -> Result<Outcome, ApiError> {
    if let Some(recheck) = &action.recheck
        && fresh_ending(api, &action.key, recheck).await? != Some(recheck.ending)
    {
        return Ok(Outcome::Stale);
    }
    let path = api::object_path(&action.key);
    match &action.write {
        Write::Patch(patch) => {
            let path = format!("{path}?fieldManager={}", keys::FIELD_MANAGER);
            api.send(Method::PATCH, &path, Some((STRATEGIC_PATCH, patch))).await?
        }
        Write::Evict { grace_period, bypass_budgets } => {
            // By UID, since a StatefulSet's next pod has the same name.
            let options = json!({"preconditions": {"uid": action.uid}, "gracePeriodSeconds": grace_period});
            let metadata = json!({"name": action.key.name, "namespace": action.key.namespace});
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
            match bypass_budgets {
                true => api.send(Method::DELETE, &path, Some((JSON, &options))).await?,
                false => api.send(Method::POST, &format!("{path}/eviction"), Some((JSON, &eviction))).await?,
            }
        }
    };
    Ok(Outcome::Done)
}

async fn fresh_ending(api: &Api, pod: &Key, recheck: &Recheck) -> Result<Option<Ending>, ApiError> {
    let mut cluster = Cluster::default();
    let deployment =
        Key { kind: Kind::Deployment, namespace: pod.namespace.clone(), name: recheck.deployment.clone() };
    api.object(&deployment).await?.into_iter().for_each(|object| drop(cluster.apply(object)));
    let selector = api::escape(&recheck.selector.to_string());
    for kind in [Kind::ReplicaSet, Kind::Pod] {
        let query =
            format!("{}labelSelector={selector}&", api::query(&(kind, Scope::namespace(&pod.namespace))));
        api.list(kind, &query, |page| page.into_iter().for_each(|object| drop(cluster.apply(object))))
            .await?;
    }
    Ok(Ending::in_cluster(&cluster, pod, Timestamp::now()))
}
