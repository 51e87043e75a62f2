use serde::{Deserialize, Serialize};

use super::kind::Kind;
use super::meta::Meta;
use crate::Name;

/// A workload in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub kind: Name,
    pub name: Name,
}

/// A HorizontalPodAutoscaler, or a KEDA ScaledObject.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Autoscaler {
    pub meta: Meta,
    pub is_keda: bool,
    pub target: Target,
    pub min: Option<i32>,
    pub max: i32,
}

impl Autoscaler {
    pub fn kind(&self) -> Kind {
        if self.is_keda { Kind::ScaledObject } else { Kind::Hpa }
    }

    pub fn min_field(&self) -> &'static str {
        if self.is_keda { "minReplicaCount" } else { "minReplicas" }
    }

    pub fn max_field(&self) -> &'static str {
        if self.is_keda { "maxReplicaCount" } else { "maxReplicas" }
    }
}

/// An EvictionAutoScaler: the operator's permission to act on the budget of the same name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scaler {
    pub meta: Meta,
    pub generation: i64,
    pub target: Option<Target>,
    pub suspend: bool,
    /// As stored, to be compared with what it should be.
    pub status: serde_json::Value,
}
