//! Pods that an operator puts back on a node as soon as they are evicted. Evicting those again would never end.

use decant_model::Name;
use decant_model::objects::{Pod, Stored};
use decant_model::state::ClusterState;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::workload::per_node;

use super::moved::is_running;

#[derive(Default)]
pub(super) struct Recreated {
    /// The pods that the drain has asked for, and that may be put back.
    originals: Vec<Pod>,
    /// The UIDs of their successors.
    successors: Vec<Name>,
}

impl Recreated {
    /// Takes the pods that the drain would ask for. Returns a warning for each that it must now leave.
    pub fn observe(&mut self, cluster: &ClusterState, pods: &[&Pod]) -> Vec<Finding> {
        let mut warnings = Vec::new();
        for &pod in pods.iter().filter(|pod| per_node::may_be_put_back(cluster, pod)) {
            if self.originals.iter().any(|original| original.meta.uid == pod.meta.uid) {
                continue;
            }
            let has_gone = |original: &Pod| !is_running(cluster, &original.key(), &original.meta.uid);
            if self.originals.iter().any(|original| is_alike(original, pod) && has_gone(original)) {
                self.successors.push(pod.meta.uid.clone());
                let message = "it was put on the node in place of a pod that was evicted, and is left there";
                warnings.push(Finding::about(
                    Code::PodRecreated,
                    Severity::Warning,
                    pod.reference(),
                    message,
                ));
            } else if pod.is_active() {
                self.originals.push(pod.clone());
            }
        }
        warnings
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        self.successors.contains(&pod.meta.uid)
    }
}

/// The owner itself may have been recreated too, so only its kind counts.
fn is_alike(one: &Pod, other: &Pod) -> bool {
    let has_like_origin = match (&one.meta.controller, &other.meta.controller) {
        (Some(ones), Some(others)) => ones.kind == others.kind,
        (None, None) => one.meta.name == other.meta.name || one.meta.labels == other.meta.labels,
        _ => false,
    };
    one.meta.namespace == other.meta.namespace && has_like_origin
}
