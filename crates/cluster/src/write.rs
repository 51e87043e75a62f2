//! Makes the writes that decisions ask for.

use std::time::Duration;

use decant_engine::action::{Action, ActionKind, Outcome, Recheck, Write};
use decant_engine::moves::Batch;
use decant_model::objects::{Budget, Key, Kind, Meta, Object, Pod, Stored, Workload};
use decant_model::state::ClusterState;
use decant_model::{Name, keys};
use http::Method;
use serde_json::{Value, json};

use crate::api::{self, Api, ApiError, JSON, MERGE_PATCH, STRATEGIC_PATCH};
use crate::mirror::Mirror;
use crate::{recheck, surge};

/// How long a lane stays closed while the mirror has yet to show its writes.
const ECHO: Duration = Duration::from_secs(5);

/// Writes in order, since evictions under one budget only slow each other down. Returns once the mirror
/// shows the writes, so that the next decision does not ask for them again.
pub async fn perform(mirror: &Mirror, batch: &Batch) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    let mut echoes = Vec::new();
    let mut spent = None;
    for action in &batch.actions {
        if let Some(spent) = spent.take().filter(|_| action.kind_of_action == ActionKind::Evicted) {
            await_recount(mirror, spent).await;
        }
        let budget = mirror.read(|state| budget_of(&state.cluster, action));
        let (before, lag) = mirror.read(|state| {
            (state.cluster.object(&action.key).cloned(), state.lag_in(|kind| depends_on(action, kind)))
        });
        let workload = before.as_ref().and_then(Object::as_workload);

        let outcome = match lag {
            _ if action.follows && outcomes.last() != Some(&Outcome::Done) => Outcome::Skipped,
            Some(lag) => Outcome::Failed(format!("not sent, since Decant's view is out of date ({lag})")),
            None => write(mirror.api(), action, workload).await.unwrap_or_else(refusal),
        };
        if let Some(owner) =
            workload.filter(|_| action.key.kind == Kind::CustomOwner && outcome != Outcome::Skipped)
        {
            // If this fails, the next poll catches up.
            let _ = mirror.refresh_owner(owner).await;
        }
        if outcome == Outcome::Done {
            spent = budget.map(|budget| (budget, &action.key.name));
            // Only an object's last write is sure to be seen.
            echoes.retain(|(earlier, _): &(&Action, _)| earlier.key != action.key);
            echoes.push((action, before));
        }
        outcomes.push(outcome);
    }
    let are_shown = |cluster: &ClusterState| {
        echoes.iter().all(|(action, before)| is_shown(cluster, action, before.as_ref()))
    };
    let _ =
        tokio::time::timeout(ECHO, mirror.wait_for(|state| are_shown(&state.cluster).then_some(()))).await;
    outcomes
}

/// Whether the write could cost a ready pod, if it was decided on an old view of this kind.
fn depends_on(action: &Action, kind: Kind) -> bool {
    match action.kind_of_action {
        ActionKind::Evicted | ActionKind::HandedOver | ActionKind::ScaledBack => action.recheck.is_none(),
        ActionKind::Counted => matches!(kind, Kind::Pod | Kind::Budget) || kind.is_workload(),
        _ => false,
    }
}

/// One write that nothing waits to see in a mirror.
pub async fn alone(api: &Api, action: &Action) -> Outcome {
    write(api, action, None).await.unwrap_or_else(refusal)
}

/// The budget that an eviction would spend, as it is now.
fn budget_of(cluster: &ClusterState, action: &Action) -> Option<Meta> {
    let pod =
        Pod::within(cluster.object(&action.key)?).filter(|_| action.kind_of_action == ActionKind::Evicted)?;
    cluster.budgets_of(pod).first().map(|budget| budget.meta.clone())
}

/// The disruption controller rewrites a budget's status after each eviction. The next eviction would collide
/// with that write, and the API server sleeps half a second on each collision.
async fn await_recount(mirror: &Mirror, (before, evicted): (Meta, &Name)) {
    let is_recounted =
        |it: &Budget| it.meta.version.0 != before.version.0 && !it.disrupted.contains_key(evicted);
    let recounted = mirror.wait_for(|state| {
        state.cluster.get(&before.namespace, &before.name).is_none_or(is_recounted).then_some(())
    });
    let _ = tokio::time::timeout(Duration::from_millis(400), recounted).await;
}

fn is_shown(cluster: &ClusterState, action: &Action, before: Option<&Object>) -> bool {
    let object = cluster.object(&action.key);
    if let Write::Create(_) = action.write {
        return object.is_some();
    }
    object.filter(|object| object.meta().uid == action.uid).is_none_or(|object| match &action.write {
        Write::Evict { .. } | Write::Delete => object.meta().deleted.is_some(),
        Write::Scale { to, .. } => object.as_workload().is_some_and(|it| it.desired() == *to),
        Write::Release { key, value, .. } => !object.meta().annotations.is(key, value),
        Write::Patch(_) | Write::Status(_) | Write::Create(_) => Some(object) != before,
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

async fn write(api: &Api, action: &Action, workload: Option<&Workload>) -> Result<Outcome, ApiError> {
    if let Some(recheck) = &action.recheck
        && !recheck::holds(api, action, recheck).await?
    {
        return Ok(match recheck {
            Recheck::Ending { .. } => Outcome::Stale,
            // Its reads are too many to repeat at a conflict's pace.
            Recheck::Guards(_) => Outcome::Failed("a fresh read shows a guard that holds it back".to_owned()),
        });
    }
    let Key { kind, namespace, name } = &action.key;
    let path = match workload {
        Some(it) => format!(
            "{}/{}",
            api::collection_path(&it.api_version, &it.resource, namespace),
            api::escape(&it.meta.name)
        ),
        None => api::object_path(&action.key),
    };
    let patch = |subresource: &str, content_type, body: Value| {
        let path = format!("{path}{subresource}?fieldManager={}", keys::FIELD_MANAGER);
        async move { api.send(Method::PATCH, &path, Some((content_type, &body))).await }
    };
    // By UID, since a StatefulSet's next pod has the same name.
    let mut options = json!({"preconditions": {"uid": action.uid}});
    match &action.write {
        // Only a pod's patch edits a list by key, and custom kinds take no strategic patch.
        Write::Patch(body) => {
            patch("", if *kind == Kind::Pod { STRATEGIC_PATCH } else { MERGE_PATCH }, body.clone()).await?
        }
        Write::Status(body) => {
            patch(
                "/status",
                if kind.group() == "decant.dev" { MERGE_PATCH } else { STRATEGIC_PATCH },
                body.clone(),
            )
            .await?
        }
        Write::Scale { from, to, record } => {
            return surge::scale(api, &path, &action.uid, (*from, *to), record).await;
        }
        Write::Release { key, value, unless_at } => {
            return surge::release(api, &path, (key, value), *unless_at).await;
        }
        Write::Create(object) => {
            let collection = api::collection_path(kind.api().version, kind.api().resource, namespace);
            api.send(
                Method::POST,
                &format!("{collection}?fieldManager={}", keys::FIELD_MANAGER),
                Some((JSON, object)),
            )
            .await?
        }
        Write::Delete => api.send(Method::DELETE, &path, Some((JSON, &options))).await?,
        Write::Evict { grace_period, bypass_budgets } => {
            options["gracePeriodSeconds"] = json!(grace_period);
            let metadata =
                json!({"name": name, "namespace": namespace, "annotations": {keys::OWN_EVICTION: "true"}});
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
            match bypass_budgets {
                true => api.send(Method::DELETE, &path, Some((JSON, &options))).await?,
                false => api.send(Method::POST, &format!("{path}/eviction"), Some((JSON, &eviction))).await?,
            }
        }
    };
    Ok(Outcome::Done)
}
