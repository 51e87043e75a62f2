//! The Deployment controller: scaling, and a rollout that keeps as many pods available as its strategy can.

use decant_model::keys;
use decant_model::objects::{Key, Kind, Pod, Workload, head_count};

use super::reaction::Reaction;
use super::store::SimCluster;

impl SimCluster {
    pub(super) fn sync_deployment(&mut self, key: &Key) {
        let Some(deployment) = self.copy_of_workload(key) else { return };
        let namespace = &deployment.meta.namespace;
        let mut sets: Vec<Workload> =
            self.state.replica_sets_owned_by(namespace, &deployment.meta.uid).into_iter().cloned().collect();
        // The model keeps no revisions, and after a rollback the current ReplicaSet is not the youngest.
        sets.sort_by_key(|set| (set.desired() > 0, set.meta.created));
        if let (Some(mut current), Some(desired)) = (sets.pop(), deployment.replicas) {
            sets.retain(|old| old.desired() > 0);
            if sets.is_empty() {
                current.replicas = Some(desired);
            } else if !deployment.paused && deployment.kind() == Kind::Deployment {
                self.roll(&deployment, &mut current, &mut sets);
            }
            // Annotations are copied down, and never removed.
            if let Some(record) = deployment.meta.annotations.get(keys::SCALE) {
                current.meta.annotations = current.meta.annotations.with(keys::SCALE, Some(record.clone()));
            }
            for set in sets.into_iter().chain([current]) {
                self.put(set);
            }
        }
        self.put(Workload { observed: true, ..deployment });
    }

    /// One step of a rollout.
    fn roll(&mut self, deployment: &Workload, current: &mut Workload, old_sets: &mut [Workload]) {
        let desired = deployment.desired();
        let (surge, may_be_unavailable) = match deployment.max_surge {
            // Recreate.
            None => (0, desired),
            // `maxUnavailable` is not in the model, so this takes the least that lets a rollout go on.
            Some(surge) if surge.is_zero() => (0, 1),
            Some(surge) => (surge.of(desired), 0),
        };
        let planned_old = old_sets.iter().map(Workload::desired).fold(0, i32::saturating_add);
        let room = desired.saturating_add(surge).saturating_sub(planned_old);
        current.replicas = Some(current.desired().max(room).min(desired));

        let available_in_current = self.available_pods(deployment, current).min(current.desired());
        let old_pods_needed = desired.saturating_sub(may_be_unavailable).saturating_sub(available_in_current);
        let mut excess = planned_old.saturating_sub(old_pods_needed.max(0)).max(0);
        for old in old_sets {
            let removed = excess.min(old.desired());
            old.replicas = Some(old.desired() - removed);
            excess -= removed;
        }
    }

    /// Also arranges to look again when the next pod becomes available.
    fn available_pods(&mut self, deployment: &Workload, set: &Workload) -> i32 {
        let pods = self.state.pods_owned_by(&set.meta.namespace, &set.meta.uid);
        let available_at = |pod: &Pod| pod.available_at(deployment.min_ready);
        let is_available = |pod: &&Pod| available_at(pod).is_some_and(|time| time <= self.now);
        let available = head_count(pods.iter().copied().filter(is_available));
        if let Some(next) = pods.into_iter().filter_map(available_at).filter(|time| *time > self.now).min() {
            self.add_reaction_after(next, Reaction::SyncDeployment(deployment.key()));
        }
        available
    }
}
