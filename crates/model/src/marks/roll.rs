//! A roll's record on each of its nodes. It is a stored format, as the marks of a move are.

use serde::{Deserialize, Serialize};

use super::codec::decode;
use crate::objects::{Held, Node};
use crate::time::Timestamp;
use crate::{Name, keys};

/// The value of [`keys::ROLL`]. It is written before what it announces is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollMark {
    /// The process that runs the roll. One that finds another's name here has been taken over.
    pub by: Name,
    /// A digest of the names of the roll's nodes.
    pub nodes: Name,
    /// A digest of `--exec`.
    pub command: Name,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
    pub stage: RollStage,
    /// When it entered that stage.
    pub since: Timestamp,
    /// The process has ended, and has left the roll to be resumed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stopped: bool,
    /// The command failed, or the node did not come back from it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// As it was before the command.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub boot_id: Name,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Held>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RollStage {
    Queued,
    /// What a stage that cannot be read is taken for: the node may be out, and nothing has been done to it.
    #[default]
    Draining,
    /// The command may have started, and may not have finished.
    Acting,
    /// The command has succeeded.
    Returning,
    /// The node is back, and may be uncordoned.
    Recovering,
    Done,
}

impl RollMark {
    pub fn on(node: &Node) -> Option<Self> {
        decode(&node.meta, keys::ROLL)
    }

    /// Whether the node's turn has begun and not ended.
    pub fn is_out(&self) -> bool {
        !matches!(self.stage, RollStage::Queued | RollStage::Done)
    }
}
