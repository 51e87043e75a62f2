//! Findings about where a replacement would go.

use decant_model::objects::Pod;

use crate::finding::{Code, Finding, Severity};
use crate::fit::{Old, Placement, Room};
use crate::remedy::Remedy;
use crate::room::quota;
use crate::view::ClusterView;
use crate::workload::next_pod;

/// What keeps a replacement from starting for as long as the old pod runs, and no longer.
pub fn own_obstacle<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    quota::exceeded(view, pod, Old::Running, &[]).or_else(|| own_neighbour_rules(view, pod))
}

pub fn own_neighbour_rules<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    next_pod::of(view.cluster, pod).neighbours.as_ref()?;
    if Placement::new(view, &pod.node).fits_somewhere(pod) {
        return None;
    }
    unplaced_by_own_rules(view, pod)
}

/// A finding if a replacement has no node while the pod runs, and would have one with the pod gone.
pub fn unplaced_by_own_rules<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    next_pod::of(view.cluster, pod).neighbours.as_ref()?;
    let placement = Placement::new(view, &pod.node);
    if let Room::None(_) = placement.find(pod, Old::Gone) {
        return None;
    }
    let Room::None(objections) = placement.find(pod, Old::Running) else { return None };
    let object = view.workload_pods(pod).object.clone();
    let message = format!(
        "its own affinity, anti-affinity or spread leaves no node while the old pod runs ({objections})"
    );
    let remedy = Remedy::edit_template(&object, "make the rule a preference");
    Some(Finding::new(Code::NoSecondCopy, Severity::Warning, object, message, remedy))
}

pub fn no_room<'a>(view: &ClusterView<'a>, pod: &'a Pod, objections: &str) -> Finding {
    let message = format!("no node can take a replacement ({objections})");
    let remedy = Remedy::advice("add a node that suits it; a node autoscaler may do so by itself");
    Finding::new(Code::NoRoom, Severity::Warning, view.workload_pods(pod).object.clone(), message, remedy)
}

pub fn unknown<'a>(view: &ClusterView<'a>, pod: &'a Pod, reason: &str) -> Finding {
    let message = format!("whether a replacement finds a node cannot be told: {reason}");
    Finding::new(
        Code::FitUnknown,
        Severity::Info,
        view.workload_pods(pod).object.clone(),
        message,
        Remedy::advice("the scheduler decides"),
    )
}
