//! The record of a pod's hooks.

use serde::{Deserialize, Serialize};

use super::codec::decode;
use crate::objects::Pod;
use crate::time::Timestamp;
use crate::{Name, keys};

/// The value of [`keys::HOOKS`]. Each try is the health check in the other members, and then the pod's own hook.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HookRun {
    pub stage: HookStage,
    /// When it entered that stage.
    pub at: Timestamp,
    /// The process.
    pub by: Name,
    /// When that process first tried.
    pub since: Timestamp,
    pub failures: u32,
    /// Why the last try failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failure: String,
    /// When the last of the other members had become ready. One that does so later has not been checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_until: Option<Timestamp>,
    /// Set if the pod led as its hook began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<HeldRole>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HookStage {
    Checking,
    Running,
    Succeeded,
    #[default]
    Failed,
    /// The API server would not let it run.
    Forbidden,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldRole {
    /// The Service that selected the pod alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Name>,
}

impl HookRun {
    pub fn on(pod: &Pod) -> Option<Self> {
        decode(&pod.meta, keys::HOOKS)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.stage, HookStage::Checking | HookStage::Running)
    }
}
