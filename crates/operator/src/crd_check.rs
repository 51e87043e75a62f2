//! Helm does not upgrade CRDs, and the API server silently drops the fields that an old one lacks.

use decant_cluster::api::Api;
use serde_json::{Value, json};
use tracing::warn;

use crate::crd::definitions;

/// It says nothing of a definition that it may not read.
pub async fn warn_if_outdated(api: Api) {
    let schema = |definition: &Value| definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    for ours in definitions().map(|definition| json!(definition)) {
        let name = ours["metadata"]["name"].as_str().unwrap_or_default();
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
        let Ok(installed @ Value::Object(_)) = api.get_if_present(&path).await else { continue };
        let missing = missing_fields("", &schema(&ours), &schema(&installed));
        if !missing.is_empty() {
            let remedy = "decant crds | kubectl apply --server-side --force-conflicts -f -";
            warn!(crd = name, missing = missing.join(", "), remedy, "a CRD is out of date");
        }
    }
}

fn missing_fields(path: &str, ours: &Value, installed: &Value) -> Vec<String> {
    if let Some(items) = ours.get("items") {
        return missing_fields(&format!("{path}[]"), items, &installed["items"]);
    }
    let missing = |(name, field): (&String, &Value)| match installed["properties"].get(name) {
        Some(theirs) => missing_fields(&format!("{path}.{name}"), field, theirs),
        None => vec![format!("{path}.{name}")],
    };
    ours["properties"].as_object().into_iter().flatten().flat_map(missing).collect()
}
