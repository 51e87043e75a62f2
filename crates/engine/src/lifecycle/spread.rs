//! A run keeps the spread of the workloads that it moves. A node's turn is not over while one is being restored.

use decant_model::objects::Held;
use decant_rules::leaving::filters;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use itertools::Itertools;

use super::node::NodeTurn;
use super::settings::Settings;
use super::surroundings::Surroundings;
use crate::moves::MoveProgress;
use crate::rebalancer::Rebalancer;

impl NodeTurn {
    /// As its turn begins: each pod that is to leave allows one more move, if its workload has its spread now.
    pub(super) fn note_spread(
        &mut self,
        view: &ClusterView<'_>,
        settings: &Settings,
        rebalancer: &mut Rebalancer,
    ) {
        let leaving = view.cluster.pods_on(&self.name).filter(|pod| {
            pod.is_active()
                && rebalancer.is_to_keep(view, pod)
                && filters::skip_reason(view, pod, &settings.drain.filters).is_none()
        });
        let moves = leaving.counts_by(|pod| WorkloadPods::object_of(view.cluster, pod));
        for held in self.turn.held.iter_mut().filter(|held| held.spread_moves == 0) {
            if let Some(&moves) = moves.get(&held.workload) {
                held.spread_moves = moves.try_into().unwrap_or(i32::MAX);
                rebalancer.track(&held.workload, Some(&self.name), held.spread_moves);
                self.is_edited = true;
            }
        }
    }

    /// What an earlier process has noted.
    pub(super) fn resume_spread(&self, rebalancer: &mut Rebalancer) {
        for held in self.turn.held.iter().filter(|held| held.spread_moves > 0) {
            rebalancer.track(&held.workload, Some(&self.name), held.spread_moves);
        }
    }

    pub(super) fn awaits_spread(&mut self, around: &Surroundings<'_, '_>) -> bool {
        let is_being_restored =
            |held: &&Held| held.spread_moves > 0 && around.rebalancing.contains(&held.workload);
        let Some(held) = self.turn.held.iter().find(is_being_restored) else { return false };
        self.progress
            .push(MoveProgress::of_node(&self.name, format!("restoring the spread of {}", held.workload)));
        true
    }
}
