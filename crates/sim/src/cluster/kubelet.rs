//! The kubelets, and the controller that detaches volumes after them.

use decant_model::objects::{Attachment, Key, Phase, Pod, Stored, Trouble};
use decant_rules::attachments;

use super::chore::Chore;
use super::store::SimCluster;

impl SimCluster {
    pub(super) fn start_pod(&mut self, key: &Key) {
        let Some(mut pod) = self.copy_of::<Pod>(key) else { return };
        if !pod.is_active() || pod.is_ready() || pod.node.is_none() || !self.has_kubelet(&pod) {
            return;
        }
        pod.phase = Phase::Running;
        pod.trouble = self.creations.start_failure(&pod).map(Trouble::Failing);
        pod.ready_since = pod.trouble.is_none().then_some(self.now);
        self.put(pod);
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
            self.add_chore(Chore::Detach(attachment));
        }
    }
}
