//! A MaintenancePolicy. The doc comments on its spec and status become the CRD's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::Meta;
use super::node_drain::{DURATION, DrainSpec};
use crate::Name;
use crate::condition::Condition;
use crate::parallel::Affected;
use crate::time::Period;

#[derive(Clone, Debug, PartialEq)]
pub struct MaintenancePolicy {
    pub meta: Meta,
    pub generation: i64,
    /// Or why it cannot be read.
    pub spec: Result<PolicySpec, String>,
    pub status: PolicyStatus,
}

impl MaintenancePolicy {
    /// It changes with each edit of the spec, and when the policy is deleted and created again.
    pub fn revision(&self) -> Name {
        format!("{}/{}", self.meta.uid, self.generation).into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// A node is due once it has any one of these conditions.
    #[schemars(length(min = 1, max = 32))]
    pub when: Vec<Trigger>,
    /// Reboot drains the node, has its agent reboot it, and gives it back. Drain leaves it cordoned until the condition clears.
    pub action: PolicyAction,
    /// No node starts while more than this many match. A number, or a share of the selected nodes, rounded up. Default 20% for Drain, and 100% for Reboot.
    #[serde(default)]
    #[schemars(schema_with = "affected_schema")]
    pub max_affected: Option<Affected>,
    #[serde(flatten)]
    pub drain: DrainSpec,
}

fn affected_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^(100%|[1-9][0-9]?%)$"})
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trigger {
    /// The type of a Node condition, such as RebootRequired or KernelDeadlock.
    #[schemars(with = "String", length(min = 1, max = 316))]
    pub condition: Name,
    /// Default True. Write it in quotes.
    #[schemars(with = "Option<String>", extend("enum" = ["True", "False", "Unknown"]))]
    pub status: Option<Name>,
    /// How long the node must have had that status. Default 0s.
    #[serde(rename = "for")]
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub lasting: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PolicyAction {
    Reboot,
    Drain,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    pub observed_generation: i64,
    /// How many nodes are due, or are in their turn.
    pub due: i32,
    /// The node that is expected to start next.
    pub next: String,
    /// What keeps that node from starting.
    pub held_by: String,
    /// The nodes that are due or drained, the longest due first. At most 100 are listed.
    pub nodes: Vec<DueNode>,
    /// Progressing and Blocked.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DueNode {
    #[schemars(with = "String")]
    pub name: Name,
    pub state: DueState,
    /// When it became due.
    #[schemars(extend("format" = "date-time"))]
    pub since: String,
    /// Why it is due, or why it has been passed over.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DueState {
    Waiting,
    InProgress,
    Drained,
    PassedOver,
    Recurring,
}
