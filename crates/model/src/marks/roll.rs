//! A roll's record on each of its nodes. It is a stored format, as the marks of a move are.

use serde::{Deserialize, Serialize};

use super::codec::decode;
use super::turn::Turn;
use crate::objects::Node;
use crate::time::Timestamp;
use crate::{Name, keys};

/// The value of [`keys::ROLL`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollMark {
    /// The process that runs the roll. One that finds another's name here has lost the node.
    pub by: Name,
    /// A digest of the names of the roll's nodes.
    pub nodes: Name,
    /// A digest of `--selector`, by which the same roll finds a node that has lost its label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Name>,
    /// A digest of `--exec`.
    pub command: Name,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
    /// The process has ended, and has left the roll to be resumed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stopped: bool,
    /// The roll is done, and its marks are being removed. This one goes last, and speaks for the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing: Option<Closing>,
    /// Only on a node that is next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<RollLimit>,
    #[serde(flatten)]
    pub turn: Turn,
}

/// Why no further node starts now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RollLimit {
    pub reason: String,
    /// When a window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Closing {
    /// Every node but these is rolled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<Name>,
}

impl RollMark {
    pub fn on(node: &Node) -> Option<Self> {
        decode(&node.meta, keys::ROLL)
    }
}
