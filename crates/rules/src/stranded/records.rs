//! What volume recovery stores on claims and StatefulSets. A mark that cannot be read never permits anything.

use std::collections::BTreeMap;

use decant_model::objects::Meta;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys, marks};
use serde::{Deserialize, Serialize};

pub const HOUR: Period = Period::seconds(3600);

/// The value of [`keys::MISSING`], on a claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Missing {
    pub since: Timestamp,
    /// The UID of the pod that was waiting. Another pod may mean that the node came back while nobody looked.
    pub pod: Name,
}

impl Missing {
    pub fn on(claim: &Meta) -> Option<Self> {
        marks::decode(claim, keys::MISSING).flatten()
    }
}

/// The value of [`keys::LEADERSHIP`], on a claim: whether its member led when it last ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leadership {
    pub selector: Name,
    pub matches: bool,
}

impl Leadership {
    pub fn on(claim: &Meta) -> Option<Self> {
        marks::decode(claim, keys::LEADERSHIP).flatten()
    }
}

/// The value of [`keys::RECOVERY`], on a StatefulSet. It says what is under way, and permits nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recovery {
    pub member: Name,
    pub claim: Name,
    pub claim_uid: Name,
    pub volume: Option<Name>,
    pub started: Timestamp,
    /// When the old claim was seen to be gone.
    pub gone: Option<Timestamp>,
    /// The new claim has been seen.
    pub recreated: bool,
}

impl Recovery {
    pub fn on(set: &Meta) -> Option<Self> {
        marks::decode(set, keys::RECOVERY)
    }

    /// Whether it says whose claim is being replaced.
    pub fn is_readable(&self) -> bool {
        !self.member.is_empty() && !self.claim.is_empty()
    }
}

/// From [`keys::RECOVERED`] on a StatefulSet: when each member's recovery began, within the last hour.
pub fn recent(set: &Meta, now: Timestamp) -> BTreeMap<Name, Timestamp> {
    let mut members: BTreeMap<Name, Timestamp> = marks::decode(set, keys::RECOVERED).unwrap_or_default();
    members.retain(|_, began| HOUR.after(*began) > now);
    members
}
