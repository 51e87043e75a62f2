//! Where a node stands in its lifecycle. It is a stored format: a roll and a drain keep it on the node, and a
//! NodeDrain keeps it in its status.

use serde::{Deserialize, Serialize};

use super::codec::decode;
use crate::objects::{Held, Node};
use crate::time::Timestamp;
use crate::{Name, keys};

/// It is stored before what it announces is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Turn {
    pub stage: NodeStage,
    /// When it entered that stage.
    pub since: Timestamp,
    /// The maintenance failed, or the node did not come back from it. `stage` says where a resume takes it up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// Someone else had cordoned the node before its turn.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_cordon: bool,
    /// As it was before the maintenance.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub boot_id: Name,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Held>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeStage {
    Queued,
    /// Also what a stage that cannot be read is taken for.
    #[default]
    Draining,
    /// It is empty. If it has a maintenance, it waits until it may go down.
    Drained,
    /// The maintenance may have begun, and may not have ended.
    #[serde(rename = "acting")]
    Down,
    /// The maintenance has ended, and the node has yet to reboot or to be Ready.
    Returning,
    /// The node is back, and may be uncordoned.
    Recovering,
    Checking,
    Done,
    /// It has no turn after all, or was deleted in it.
    #[serde(rename = "left-out")]
    LeftOut,
}

impl Turn {
    pub fn at(stage: NodeStage, since: Timestamp) -> Self {
        Self { stage, since, ..Self::default() }
    }

    /// What `decant drain` has left on a node. It is out of date once the node has been uncordoned.
    pub fn of_drain_on(node: &Node) -> Option<Self> {
        decode(&node.meta, keys::DRAIN_TURN).filter(|_| node.cordoned)
    }

    /// Whether it has begun and not ended.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, NodeStage::Queued | NodeStage::Done | NodeStage::LeftOut)
    }

    /// Whether the machine may be in its maintenance, or broken by it.
    pub fn is_down(&self) -> bool {
        self.has_failed || matches!(self.stage, NodeStage::Down | NodeStage::Returning)
    }
}
