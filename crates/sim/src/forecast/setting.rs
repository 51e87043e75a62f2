//! What every play of a forecast starts from.

use std::sync::Arc;

use decant_model::Name;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};

use super::times::StartTimes;

pub(super) struct Setting<'s> {
    pub cluster: &'s ClusterState,
    pub now: Timestamp,
    pub nodes: &'s [Name],
    pub start_times: Arc<StartTimes>,
    pub resolution: Period,
}
