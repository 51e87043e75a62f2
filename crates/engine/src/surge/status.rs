//! An EvictionAutoScaler's status. The doc comments on its fields become the CRD's descriptions.

use decant_model::condition::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScalerStatus {
    pub observed_generation: i64,
    /// Every workload that the budget covers, as Kind/name.
    pub targets: Vec<String>,
    /// The moves in flight.
    pub moves: Vec<MoveStatus>,
    /// How many extra pods those moves are running.
    pub extra_pods: i32,
    /// While it is blocked, the code of the finding and the object at fault.
    pub blocked_by: String,
    /// The last pod to leave a node under this budget while the operator watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_eviction: Option<Eviction>,
    /// Ready, SingleTarget and Blocked.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MoveStatus {
    pub pod: String,
    pub node: String,
    /// handover or scale.
    pub method: String,
    #[schemars(extend("format" = "date-time"))]
    pub deadline: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Eviction {
    pub pod: String,
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
}
