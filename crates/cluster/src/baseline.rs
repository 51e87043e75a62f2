//! Writes a baseline to its ConfigMap.

use decant_model::keys;
use http::Method;
use serde_json::json;

use crate::api::{Api, ApiError, JSON, MERGE_PATCH, collection_path};

/// Returns whether it was written, which it is not if there is one already and that may not be replaced.
pub async fn store(api: &Api, text: &str, overwrite: bool) -> Result<bool, ApiError> {
    let (namespace, name, key) = keys::BASELINE;
    let (path, body) = (
        collection_path("v1", "configmaps", namespace),
        json!({"metadata": {"name": name}, "data": {key: text}}),
    );
    match api.send(Method::POST, &path, Some((JSON, &body))).await {
        Err(error) if error.code() == Some(409) && overwrite => {
            api.send(Method::PATCH, &format!("{path}/{name}"), Some((MERGE_PATCH, &body))).await.map(|_| true)
        }
        Err(error) if error.code() == Some(409) => Ok(false),
        answer => answer.map(|_| true),
    }
}
