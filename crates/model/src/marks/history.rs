//! What policies remember of a node.

use serde::{Deserialize, Serialize};

use super::codec::decode;
use super::reboot_order::RebootOrder;
use crate::objects::Node;
use crate::time::Timestamp;
use crate::{Name, keys};

/// The value of [`keys::HISTORY`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// When each of its last few reboots was ordered, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reboots: Vec<Timestamp>,
    /// When each of its last few drains began.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drains: Vec<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<PassedOver>,
}

/// Its last turn ended without a reboot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PassedOver {
    /// The UID of the NodeDrain in which that was.
    pub node_drain: Name,
    /// Of the policy. An edit of the policy ends the wait.
    pub revision: Name,
    pub until: Timestamp,
    pub reason: String,
}

impl History {
    /// How many times of each kind are kept.
    pub const LENGTH: usize = 3;

    /// It includes the reboot of an order that is still on the node.
    pub fn of(node: &Node) -> Self {
        let mut history: Self = decode(&node.meta, keys::HISTORY).unwrap_or_default();
        let is_followed =
            |order: &RebootOrder| node.has_booted_since(&order.boot_id) || RebootOrder::is_taken_on(node);
        if let Some(order) = RebootOrder::on(node).filter(is_followed) {
            add(&mut history.reboots, order.time);
        }
        history
    }

    pub fn add_drain(&mut self, time: Timestamp) {
        add(&mut self.drains, time);
    }
}

fn add(times: &mut Vec<Timestamp>, time: Timestamp) {
    if !times.contains(&time) {
        times.push(time);
        times.drain(..times.len().saturating_sub(History::LENGTH));
    }
}
