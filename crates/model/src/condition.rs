//! A condition in the status of one of Decant's custom resources.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{Timestamp, to_the_second};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

impl Condition {
    pub fn new(name: &str, holds: bool, reason: &str, message: &str) -> Self {
        let status = if holds { "True" } else { "False" }.to_owned();
        Self {
            r#type: name.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            ..Self::default()
        }
    }

    pub fn unknown(name: &str, reason: &str, message: &str) -> Self {
        Self { status: "Unknown".to_owned(), ..Self::new(name, false, reason, message) }
    }

    /// Dated by when it last changed sides.
    pub fn following(self, stored: &[Self], observed_generation: i64, now: Timestamp) -> Self {
        let unchanged = stored.iter().find(|it| it.r#type == self.r#type && it.status == self.status);
        let last_transition_time =
            unchanged.map_or_else(|| to_the_second(now), |it| it.last_transition_time.clone());
        Self { observed_generation, last_transition_time, ..self }
    }
}

pub fn find<'c>(conditions: &'c [Condition], name: &str) -> Option<&'c Condition> {
    conditions.iter().find(|condition| condition.r#type == name)
}

/// The condition of this name, if it is true.
pub fn holding<'c>(conditions: &'c [Condition], name: &str) -> Option<&'c Condition> {
    find(conditions, name).filter(|condition| condition.status == "True")
}

pub fn is_true(conditions: &[Condition], name: &str) -> bool {
    holding(conditions, name).is_some()
}
