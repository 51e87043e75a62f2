//! The wait, once no node has more to do, for the workloads to come back.

use decant_model::policy::Until;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Finding;
use decant_rules::maintenance::not_back::NotBack;

use crate::drain::{DrainOptions, Ended};
use crate::moves::MoveProgress;

/// How long the last replacements get to be created and scheduled, so that the summary can say how they fare.
const VERDICT_PATIENCE: Period = Period::seconds(2);

pub(super) struct FinalWait {
    /// How the nodes ended.
    result: Ended,
    pub deadline: Timestamp,
    awaits_readiness: bool,
}

impl FinalWait {
    pub fn new(result: Ended, options: &DrainOptions, timeout: Option<Timestamp>, now: Timestamp) -> Self {
        let awaits_readiness = result == Ended::Done && options.policy.until == Until::Replaced;
        let patience = if awaits_readiness { options.policy.ready_timeout } else { VERDICT_PATIENCE };
        let deadline = patience.after(now).min(timeout.unwrap_or(Timestamp::MAX));
        Self { result, deadline, awaits_readiness }
    }

    /// `None` while there is more to wait for.
    pub fn ending(&self, not_back: &[NotBack], now: Timestamp) -> Option<Ended> {
        let is_awaited = |workload: &NotBack| self.awaits_readiness || workload.is_undecided;
        match not_back.iter().any(is_awaited) {
            true if now < self.deadline => None,
            true if self.awaits_readiness => Some(Ended::Blocked),
            _ => Some(self.result),
        }
    }

    /// What to blame if the wait ends now.
    pub fn blockers(&self, not_back: &[NotBack]) -> Vec<Finding> {
        not_back.iter().filter(|_| self.awaits_readiness).map(NotBack::overdue).collect()
    }

    pub fn progress(&self, not_back: &[NotBack]) -> Vec<MoveProgress> {
        not_back.iter().filter(|_| self.awaits_readiness).map(MoveProgress::of_workload).collect()
    }
}
