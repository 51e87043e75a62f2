//! The parts of a drain's policy that a remedy may ask to have changed.

use decant_model::policy::{Downtime, Until};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    AllowZeroBudgets,
    DeleteEmptyDirData,
    Downtime(Downtime),
    Force,
    Hooks,
    MaxExtraPods(i32),
    Until(Until),
}

impl Setting {
    pub(super) fn flag(self) -> String {
        match self {
            Self::AllowZeroBudgets => "--allow-zero-budgets".to_owned(),
            Self::DeleteEmptyDirData => "--delete-emptydir-data".to_owned(),
            Self::Downtime(downtime) => format!("--downtime={downtime}"),
            Self::Force => "--force".to_owned(),
            Self::Hooks => "--hooks".to_owned(),
            Self::MaxExtraPods(pods) => format!("--max-extra-pods={pods}"),
            Self::Until(until) => format!("--until={until}"),
        }
    }

    /// Its name and value in a NodeDrain's `spec`, and under `policy` in the chart's values.
    pub(super) fn field(self) -> (&'static str, Value) {
        match self {
            Self::AllowZeroBudgets => ("allowZeroBudgets", json!(true)),
            Self::DeleteEmptyDirData => ("deleteEmptyDirData", json!(true)),
            Self::Downtime(downtime) => ("downtime", json!(downtime)),
            Self::Force => ("force", json!(true)),
            Self::Hooks => ("hooks", json!(true)),
            Self::MaxExtraPods(pods) => ("maxExtraPods", json!(pods)),
            Self::Until(until) => ("until", json!(until)),
        }
    }
}
