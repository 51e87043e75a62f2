//! The mark by which every Decant process knows that a node is about to go down, or is down.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::codec::decode;
use super::roll::RollMark;
use super::turn::Turn;
use crate::objects::{Held, Node};
use crate::time::{Period, Timestamp};
use crate::{Name, keys};

/// The value of [`keys::DOWN`]. One that cannot be read is taken for a node that is down, and has no owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Declaration {
    pub by: Declarer,
    /// Of two that clash, the later gives way.
    pub since: Timestamp,
    /// `None` while the node is down. A machine in mid-patch is no safer because its owner has died.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// It has been given back, and keeps its slot until its workloads are back too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_back: bool,
    /// It is being emptied without a slot, so it is in this run's hands, and does not count as down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_no_slot: bool,
    /// A roll renews this while its command runs, so that one which takes the node over waits for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_until: Option<Timestamp>,
    /// The replicated workloads that the node held.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<Held>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Declarer {
    /// Its roll was abandoned, or its NodeDrain deleted.
    #[default]
    Nobody,
    /// The roll whose mark the node has.
    Roll,
    NodeDrain(Name),
}

impl Declaration {
    pub const LIFETIME: Period = Period::seconds(60);

    pub fn on(node: &Node) -> Option<Self> {
        decode(&node.meta, keys::DOWN).or_else(|| Self::in_roll_mark(node))
    }

    /// Version 0.1.0 stored only the roll's mark. Whoever has opened such a node since has said that it is back.
    fn in_roll_mark(node: &Node) -> Option<Self> {
        if node.ready && !node.cordoned {
            return None;
        }
        let turn = RollMark::on(node).map(|mark| mark.turn).filter(Turn::is_down)?;
        let workloads = turn.held.into_iter().filter(Held::is_replicated).collect();
        Some(Self { by: Declarer::Roll, since: turn.since, workloads, ..Self::default() })
    }

    pub fn is_down(&self) -> bool {
        self.expires.is_none()
    }

    /// Whether this declarer may change it.
    pub fn is_open_to(&self, declarer: &Declarer) -> bool {
        self.by == *declarer || self.by == Declarer::Nobody
    }

    pub fn is_live(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|time| time > now)
    }
}

impl fmt::Display for Declarer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("a maintenance that was abandoned"),
            Self::Roll => f.write_str("a decant roll"),
            Self::NodeDrain(name) => write!(f, "NodeDrain {name}"),
        }
    }
}
