//! Whether a node autoscaler is adding a node.
//!
//! cluster-autoscaler tells only the pods that triggered a scale-up. One that will fit on the same node gets
//! no Event, so a promise to any pod counts for all that could share a node with it.

use std::collections::HashSet;

use decant_model::Name;
use decant_model::objects::{Kind, Pod, ScaleUp};
use decant_model::state::Scope;

use crate::view::ClusterView;

/// Whether a pod that was promised a node is still waiting for it. `None` if no Events can be read, not even
/// in this pod's namespace.
pub fn is_under_way(view: &ClusterView<'_>, pod: &Pod) -> Option<bool> {
    let namespace = &pod.meta.namespace;
    if !view.need(Kind::ScaleUp, Scope::All) && !view.need(Kind::ScaleUp, Scope::namespace(namespace)) {
        return None;
    }
    let promised: HashSet<&Name> =
        view.cluster.all::<ScaleUp>().filter_map(|event| event.pod.as_ref()).collect();
    if !promised.is_empty() {
        view.need(Kind::Pod, Scope::Node(Name::default()));
    }
    let mut waiting = view.cluster.unscheduled_pods().filter(|other| promised.contains(&other.meta.uid));
    Some(waiting.any(|other| !ask_for_different_nodes(pod, other)))
}

fn ask_for_different_nodes(one: &Pod, other: &Pod) -> bool {
    let mut labels = one.needs.node_selector.iter();
    labels.any(|(key, value)| other.needs.node_selector.get(key).is_some_and(|theirs| theirs != value))
}
