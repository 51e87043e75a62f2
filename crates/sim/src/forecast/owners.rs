//! Whose a pod is.

use decant_model::Name;
use decant_model::objects::{Namespace, ObjectRef, Pod, Stored};
use decant_model::state::ClusterState;

/// A pod without a controller is a workload by itself.
pub fn workload_of(cluster: &ClusterState, pod: &Pod) -> ObjectRef {
    cluster.top_owner(pod).map_or_else(|| pod.reference(), |owner| owner.reference(&pod.meta.namespace))
}

/// The label's value on the pod's workload or, failing that, on the pod or its namespace.
pub fn labelled_owner<'c>(cluster: &'c ClusterState, pod: &'c Pod, label: &str) -> Option<&'c Name> {
    let workload = cluster.workload_of(pod).map(|workload| &workload.meta);
    let namespace = cluster.get::<Namespace>("", &pod.meta.namespace).map(|namespace| &namespace.meta);
    let holders = [workload, Some(&pod.meta), namespace].into_iter().flatten();
    holders.filter_map(|meta| meta.labels.get(label)).find(|value| !value.is_empty())
}
