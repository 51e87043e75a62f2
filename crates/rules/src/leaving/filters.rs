//! Which pods a drain takes.

use decant_model::filters::Filters;
use decant_model::keys;
use decant_model::objects::{DaemonSet, Kind, Owner, Phase, Pod};
use decant_model::state::Scope;
use decant_model::time::Timestamp;

use crate::leaving::pod_rules;
use crate::view::ClusterView;

/// Why the drain leaves this pod where it is.
pub fn skip_reason(view: &ClusterView<'_>, pod: &Pod, filters: &Filters) -> Option<&'static str> {
    if !filters.pod_selector.matches(&pod.meta.labels) {
        Some("outside --pod-selector")
    } else if is_waited_out(pod, filters, view.now) {
        Some("terminating for longer than --skip-wait-for-delete-timeout")
    } else if pod.meta.annotations.has(keys::MIRROR_POD) {
        Some("mirror pod")
    } else if pod.belongs_to_node() && pod.phase != Phase::Finished && lost_daemon_set(view, pod).is_none() {
        Some("DaemonSet pod")
    } else if pod_rules::is_skipped(view.cluster, pod) {
        Some("marked to be skipped")
    } else {
        None
    }
}

/// The pod's DaemonSet, if that is known to be gone. As in kubectl, another of the same name will do.
pub fn lost_daemon_set<'p>(view: &ClusterView<'_>, pod: &'p Pod) -> Option<&'p Owner> {
    let namespace = &pod.meta.namespace;
    let owner = pod.meta.controller.as_deref().filter(|owner| owner.is("apps", "DaemonSet"))?;
    let is_gone = view.need(Kind::DaemonSet, Scope::namespace(namespace))
        && view.cluster.get::<DaemonSet>(namespace, &owner.name).is_none();
    is_gone.then_some(owner)
}

/// When `--skip-wait-for-delete-timeout` stops a drain waiting for a terminating pod.
pub fn waited_out_at(pod: &Pod, filters: &Filters) -> Option<Timestamp> {
    Some(filters.skip_wait_for_delete?.after(pod.meta.deleted?))
}

pub fn is_waited_out(pod: &Pod, filters: &Filters, now: Timestamp) -> bool {
    waited_out_at(pod, filters).is_some_and(|time| time <= now)
}
