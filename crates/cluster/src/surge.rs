//! The two writes of a scale surge that depend on both its record and its count, read afresh as one version.

use decant_engine::outcome::{Outcome, Refusal};
use decant_model::keys;
use http::Method;
use serde_json::{Value, json};

use crate::api::{Api, ApiError, MERGE_PATCH};

/// A workload's status changes often just as it is scaled, and each change is a conflict.
const ATTEMPTS: usize = 5;

pub async fn scale(
    api: &Api,
    path: &str,
    uid: &str,
    (from, to): (i32, i32),
    record: &str,
) -> Result<Outcome, ApiError> {
    patch_afresh(api, path, true, "/scale", |metadata, replicas| {
        // An autoscaler whose floor we have just moved can get there first.
        let is_expected = [from, to].map(i64::from).contains(&replicas?);
        (is_expected && metadata["uid"] == uid && metadata["annotations"][keys::SCALE] == record)
            .then(|| json!({"spec": {"replicas": to}}))
    })
    .await
}

/// Putting a number back leaves us owning its field, which would fail a later server-side apply.
pub async fn release(
    api: &Api,
    path: &str,
    (key, value): (&str, &str),
    unless_at: Option<i32>,
) -> Result<Outcome, ApiError> {
    patch_afresh(api, path, unless_at.is_some(), "", |metadata, replicas| {
        let all = metadata["managedFields"].as_array().into_iter().flatten();
        let others: Vec<_> = all.filter(|entry| entry["manager"] != keys::FIELD_MANAGER).collect();
        // An empty list would mean "leave them as they are".
        let managers = if others.is_empty() { json!([{}]) } else { json!(others) };
        let is_needed = unless_at.is_some_and(|count| replicas == Some(count.into()));
        (metadata["annotations"][key] == value && !is_needed)
            .then(|| json!({"metadata": {"managedFields": managers, "annotations": {key: null}}}))
    })
    .await
}

/// Makes the patch that `decide` gives for the object's metadata and count, if the object is still as it was read.
async fn patch_afresh(
    api: &Api,
    path: &str,
    needs_count: bool,
    subresource: &str,
    decide: impl Fn(&Value, Option<i64>) -> Option<Value>,
) -> Result<Outcome, ApiError> {
    for _ in 0..ATTEMPTS {
        let object: Value = serde_json::from_str(&api.get(path).await?)?;
        // Read second, so that the object's version guards both.
        let scale = if needs_count {
            Some(serde_json::from_str::<Value>(&api.get(&format!("{path}/scale")).await?)?)
        } else {
            None
        };
        let replicas = scale.map(|scale| scale["spec"]["replicas"].as_i64().unwrap_or(0));
        let Some(mut patch) = decide(&object["metadata"], replicas) else { break };
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let path = format!("{path}{subresource}?fieldManager={}", keys::FIELD_MANAGER);
        match api.send(Method::PATCH, &path, Some((MERGE_PATCH, &patch))).await {
            Err(error) if error.code() == Some(409) => {}
            answer => return answer.map(|_| Outcome::Done),
        }
    }
    Ok(Refusal::Conflict.into())
}
