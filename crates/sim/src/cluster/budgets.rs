//! The disruption controller.

use decant_model::objects::{Budget, BudgetStatus, Key, Kind, head_count};
use decant_rules::budget::{self, DISRUPTION_TIMEOUT, SyncFailure};

use super::reaction::Reaction;
use super::store::SimCluster;

impl SimCluster {
    pub(super) fn sync_budget(&mut self, key: &Key) {
        let Some(mut budget) = self.copy_of::<Budget>(key) else { return };
        let pods = self.state.pods_covered_by(&budget);
        match budget::compute(&self.state, &budget, &pods, self.now) {
            Ok(computed) => {
                budget.stored = computed.status;
                budget.disrupted = computed.disrupted;
            }
            Err(SyncFailure::NoScale { .. }) => {
                budget.stored.disruptions_allowed = 0;
                budget.stored.reason = BudgetStatus::SYNC_FAILED.into();
            }
            // Without the pods, the stored status is all there is to go by.
            Err(SyncFailure::Unread(Kind::Pod)) => {}
            // The real controller can read the owners, so the number that it wants healthy stands.
            Err(SyncFailure::Unread(_)) if budget.stored.expected_pods > 0 => {
                let stored = &mut budget.stored;
                stored.current_healthy = head_count(pods.into_iter().filter(|pod| pod.has_ready_condition()));
                stored.disruptions_allowed =
                    stored.current_healthy.saturating_sub(stored.desired_healthy).max(0);
                budget.disrupted.clear();
            }
            Err(SyncFailure::Unread(_)) => {}
        }
        budget.observed_generation = budget.generation;
        let expiries = budget.disrupted.values().map(|granted| DISRUPTION_TIMEOUT.after(*granted));
        if let Some(expiry) = expiries.filter(|expiry| *expiry > self.now).min() {
            self.add_reaction_after(expiry, Reaction::SyncBudget(key.clone()));
        }
        self.put(budget);
    }
}
