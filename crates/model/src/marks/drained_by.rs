//! Who has drained a node, and why.

use serde::{Deserialize, Serialize};

use super::codec::decode;
use crate::keys;
use crate::objects::Node;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DrainedBy {
    /// As the API server knows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When their command began.
    pub time: Timestamp,
}

impl DrainedBy {
    /// `None` too for one that is left from before the present cordon, as `kubectl uncordon` leaves it.
    pub fn on(node: &Node) -> Option<Self> {
        let drained_by: Self = decode(&node.meta, keys::DRAINED_BY)?;
        let foreign_cordon = node.cordoned_by.as_ref().filter(|_| !node.has_our_cordon());
        let is_current = node.cordoned && foreign_cordon.is_none_or(|(_, since)| *since <= drained_by.time);
        is_current.then_some(drained_by)
    }

    /// "by alice: new kernel".
    pub fn describe(&self) -> String {
        let user = self.user.as_deref().unwrap_or("an unknown user");
        match &self.reason {
            Some(reason) => format!("by {user}: {reason}"),
            None => format!("by {user}"),
        }
    }
}
