//! The operator's custom resources. Their doc comments become the schemas' descriptions.

use decant_engine::surge::ScalerStatus;
use decant_model::objects::{DrainSpec, DrainStatus, PolicySpec, PolicyStatus};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
#[kube(
    printcolumn = r#"{"name":"Targets","type":"string","jsonPath":".status.conditions[?(@.type==\"SingleTarget\")].message"}"#
)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Blocked","type":"string","jsonPath":".status.conditions[?(@.type==\"Blocked\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Extra","type":"integer","jsonPath":".status.extraPods"}"#)]
#[kube(printcolumn = r#"{"name":"Last eviction","type":"date","jsonPath":".status.lastEviction.time"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name":"Blocked by","type":"string","jsonPath":".status.blockedBy"}"#)]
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

/// The nodes to drain, when, and under which policy.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "decant.dev", version = "v1alpha1", kind = "NodeDrain", shortname = "nd")]
#[kube(status = "DrainStatus", doc = "A drain as an object. Deleting it restores the nodes.")]
#[kube(printcolumn = r#"{"name":"Drained","type":"string","jsonPath":".status.progress"}"#)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Progressing\")].reason"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Blocked","type":"string","jsonPath":".status.conditions[?(@.type==\"Blocked\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Replaced","type":"string","jsonPath":".status.conditions[?(@.type==\"Replaced\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".spec.reason"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name":"Blocked by","type":"string","jsonPath":".status.blockedBy"}"#)]
#[allow(clippy::duplicated_attributes, reason = "each names another column")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.nodeNames) != has(self.nodeSelector)", "message": "set either nodeNames or nodeSelector"},
    {
        "rule": "!has(self.nodeSelector) || size(self.nodeSelector.matchLabels) + size(self.nodeSelector.matchExpressions) > 0",
        "message": "an empty nodeSelector would match every node",
    },
    ]))]
struct NodeDrainSpec {
    #[serde(flatten)]
    fields: DrainSpec,
}

/// Which nodes to reboot or drain, when, and under which policy.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "decant.dev", version = "v1alpha1", kind = "MaintenancePolicy", shortname = "mp")]
#[kube(
    status = "PolicyStatus",
    doc = "A standing rule that reboots or drains nodes as they come to have a condition."
)]
#[kube(printcolumn = r#"{"name":"Action","type":"string","jsonPath":".spec.action"}"#)]
#[kube(printcolumn = r#"{"name":"Due","type":"integer","jsonPath":".status.due"}"#)]
#[kube(printcolumn = r#"{"name":"Next","type":"string","jsonPath":".status.next"}"#)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Progressing\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name":"Held by","type":"string","jsonPath":".status.heldBy"}"#)]
#[allow(clippy::duplicated_attributes, reason = "each names another column")]
#[schemars(transform = fit_to_a_policy)]
struct MaintenancePolicySpec {
    #[serde(flatten)]
    fields: PolicySpec,
}

/// A policy has a NodeDrain's fields, other than those that it sets itself. A few mean something else in it.
fn fit_to_a_policy(schema: &mut schemars::Schema) {
    let Some(Value::Object(fields)) = schema.get_mut("properties") else { return };
    for name in ["nodeNames", "returnWhen", "deadline", "onDeadline"] {
        fields.remove(name);
    }
    for (name, description) in [
        ("nodeSelector", "The nodes that it looks after. Default: all."),
        (
            "maxParallel",
            "How many nodes may be out at once: a number, a share of the selected nodes, or auto. Default 1.",
        ),
        ("ahead", "For Reboot, as --ahead. Default: as many as may be down."),
        (
            "soak",
            "For Reboot, as --soak. For Drain, how long the condition must have been clear before the node is given back.",
        ),
        ("nodeTimeout", "For Reboot, how long a node may wait to go down, or take to return. Default 30m."),
        ("suspend", "Start no node, and give back those that are still being drained."),
    ] {
        if let Some(Value::Object(field)) = fields.get_mut(name) {
            field.insert("description".to_owned(), description.into());
            field.remove("x-kubernetes-validations");
        }
    }
}

pub fn definitions() -> [CustomResourceDefinition; 3] {
    [EvictionAutoScaler::crd(), NodeDrain::crd(), MaintenancePolicy::crd()]
}

/// Every CustomResourceDefinition, as YAML.
pub fn crds() -> Result<String, serde_saphyr::ser::Error> {
    Ok(definitions().iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}
