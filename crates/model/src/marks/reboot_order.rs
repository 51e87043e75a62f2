//! The only thing on which an agent reboots its node.

use serde::{Deserialize, Serialize};

use crate::objects::Node;
use crate::time::{Period, Timestamp};
use crate::{Name, keys};

/// The value of [`keys::REBOOT`].
///
/// The agent takes it, and the operator calls it off, each by a write that holds only for the version of the node
/// that it has read. So only one of the two can succeed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RebootOrder {
    pub uid: Name,
    pub boot_id: Name,
    /// When a fresh read showed that the node may go down.
    pub time: Timestamp,
}

impl RebootOrder {
    pub const LIFETIME: Period = Period::seconds(60);

    pub fn new(node: &Node, time: Timestamp) -> Self {
        Self { uid: node.meta.uid.clone(), boot_id: node.boot_id.clone(), time }
    }

    /// One that cannot be read in full, or that names another node, is no order.
    pub fn on(node: &Node) -> Option<Self> {
        let order: Self = serde_json::from_str(node.meta.annotations.get(keys::REBOOT)?).ok()?;
        (order.uid == node.meta.uid).then_some(order)
    }

    /// One that the machine has yet to follow.
    pub fn pending_on(node: &Node) -> Option<Self> {
        Self::on(node).filter(|order| !node.has_booted_since(&order.boot_id))
    }

    /// Whether the node's agent has taken one, and the machine has yet to reboot.
    pub fn is_taken_on(node: &Node) -> bool {
        Self::pending_on(node).is_some() && node.current_report().is_some_and(|report| report.is_rebooting)
    }

    pub fn expires(&self) -> Timestamp {
        Self::LIFETIME.after(self.time)
    }
}
