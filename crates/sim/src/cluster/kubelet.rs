//! The kubelets, and the controller that detaches volumes after them.

use decant_model::Name;
use decant_model::objects::{Attachment, Claim, Key, Phase, Pod, Stored, Trouble};
use decant_model::time::Period;
use decant_rules::maintenance::attachments;
use decant_rules::view::ClusterView;

use super::reaction::Reaction;
use super::store::SimCluster;

/// How often a kubelet compares its pods' stored status with its own.
const STATUS_TICK_MILLIS: i64 = 10_000;

impl SimCluster {
    pub(super) fn start_pod(&mut self, key: &Key) {
        let Some(mut pod) = self.copy_of::<Pod>(key) else { return };
        if !pod.is_active() || pod.is_ready() || pod.node.is_none() || !self.has_kubelet(&pod) {
            return;
        }
        if self.awaits_a_volume(&pod) {
            return self.awaiting_room.push(Reaction::Start(key.clone()));
        }
        pod.phase = Phase::Running;
        pod.trouble = self.creations.start_failure(&pod).map(Trouble::Failing).map(Box::new);
        let is_ready = pod.trouble.is_none() && !self.creations.standbys.contains(&pod.meta.uid);
        pod.ready_since = is_ready.then_some(self.now);
        self.put(pod);
    }

    /// A ReadWriteOnce volume is attached to one node at a time. If it is in use on a node that is staying,
    /// its driver is taken not to mind.
    fn awaits_a_volume(&self, pod: &Pod) -> bool {
        let view = ClusterView::new(&self.state, self.now);
        let namespace = &pod.meta.namespace;
        let is_held_elsewhere = |name: &Name| {
            let holds_it = |other: &&Pod| other.phase == Phase::Running && other.claims.contains(name);
            let holders: Vec<&Pod> = self.state.all_in(namespace).filter(holds_it).collect();
            !holders.is_empty() && holders.iter().all(|it| it.node != pod.node && view.is_on_leaving_node(it))
        };
        let claims = pod.claims.iter().filter(|name| self.state.claim_owner(pod, name).is_none());
        let claims = claims.filter_map(|name| self.state.get::<Claim>(namespace, name));
        claims
            .filter(|claim| claim.exclusive_mode().is_some())
            .any(|claim| is_held_elsewhere(&claim.meta.name))
    }

    /// A kubelet's ticks count from its node's creation.
    pub(super) fn await_status_tick(&mut self, pod: &Pod) {
        let started = self.state.node_of(pod).map(|node| node.meta.created).unwrap_or_default();
        let since_tick =
            (self.now.as_millisecond() - started.as_millisecond()).rem_euclid(STATUS_TICK_MILLIS);
        let until_tick = Period::millis((STATUS_TICK_MILLIS - since_tick).unsigned_abs());
        self.add_reaction_after(until_tick.after(self.now), Reaction::ResyncStatus(pod.key()));
    }

    pub(super) fn resync_status(&mut self, key: &Key) {
        if let Some(pod) = self.copy_of::<Pod>(key).filter(|pod| pod.is_active() && self.has_kubelet(pod)) {
            self.put(Pod { is_withdrawn: false, ..pod });
        }
    }

    pub fn let_finish(&mut self, pod: Key) {
        self.add_reaction(Reaction::Finish(pod));
    }

    pub(super) fn finish_pod(&mut self, key: &Key) {
        if let Some(pod) = self.copy_of::<Pod>(key).filter(Pod::is_active) {
            self.put(Pod { phase: Phase::Finished, ready_since: None, ..pod });
        }
    }

    pub(super) fn stop_pod(&mut self, key: &Key) {
        let pod = self.state.object(key).and_then(Pod::within);
        if pod.is_some_and(|pod| pod.is_terminating() && self.has_kubelet(pod)) {
            self.remove(key);
        }
    }

    fn has_kubelet(&self, pod: &Pod) -> bool {
        self.state.node_of(pod).is_none_or(|node| node.ready)
    }

    /// Detaches the volumes that only this pod, now gone, had mounted on its node.
    pub(super) fn release_volumes(&mut self, pod: &Pod) {
        let cluster = &self.state;
        let node = pod.node_name();
        let is_released = |attachment: &&Attachment| {
            attachments::is_for(cluster, attachment, pod)
                && !cluster.pods_on(&node).any(|other| attachments::is_for(cluster, attachment, other))
        };
        let released: Vec<Key> =
            cluster.attachments_on(&node).into_iter().filter(is_released).map(Stored::key).collect();
        for attachment in released {
            self.add_reaction(Reaction::Detach(attachment));
        }
    }
}
