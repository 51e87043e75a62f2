//! The operator's custom resources. Their doc comments become the schemas' descriptions.

use decant_core::assist::ScalerStatus;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Decant's permission to open the PodDisruptionBudget of the same name, and the record of what it did.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "decant.dev",
    version = "v1alpha1",
    kind = "EvictionAutoScaler",
    shortname = "eas",
    namespaced
)]
#[kube(
    status = "ScalerStatus",
    doc = "Lets Decant open a PodDisruptionBudget by starting replacements first."
)]
#[kube(printcolumn = r#"{"name":"Targets","type":"string","jsonPath":".status.targets"}"#)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Blocked","type":"string","jsonPath":".status.conditions[?(@.type==\"Blocked\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Extra","type":"integer","jsonPath":".status.extraPods"}"#)]
#[kube(printcolumn = r#"{"name":"Last eviction","type":"date","jsonPath":".status.lastEviction.time"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[allow(clippy::duplicated_attributes, reason = "each names another column")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.targetKind) == has(self.targetName)",
    "message": "targetKind and targetName go together",
}]))]
#[serde(rename_all = "camelCase")]
struct EvictionAutoScalerSpec {
    /// The kind of the one workload to act on. Without it, every workload under the budget is served.
    #[schemars(length(min = 1, max = 63))]
    target_kind: Option<String>,
    /// That workload's name.
    #[schemars(length(min = 1, max = 253))]
    target_name: Option<String>,
    /// Start nothing under this budget, and give up the moves in flight.
    suspend: Option<bool>,
}

/// Every CustomResourceDefinition, as YAML.
pub fn crds() -> Result<String, serde_saphyr::ser::Error> {
    serde_saphyr::to_string(&EvictionAutoScaler::crd())
}
