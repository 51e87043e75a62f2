//! Claims that the next pod could not mount on any node.

use decant_model::objects::{Claim, Kind, Pod, Stored};
use decant_model::state::{ClusterState, Scope};

use super::obstacle::Obstacle;
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::next_pod;

pub(super) fn obstacle<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Obstacle> {
    let namespace = &pod.meta.namespace;
    let next = next_pod::of(view.cluster, pod);
    if next.claims.is_empty() || !view.need(Kind::Claim, Scope::namespace(namespace)) {
        return None;
    }
    let finding = next.claims.iter().find_map(|name| match view.cluster.get::<Claim>(namespace, name) {
        Some(claim) if claim.meta.deleted.is_some() => {
            let message =
                format!("it is being deleted, so no replacement of pod {} could mount it", pod.called());
            let remedy = Remedy::describe(&claim.reference()).note("a deletion cannot be taken back");
            Some(Finding::new(Code::ClaimTerminating, Severity::Warning, claim.reference(), message, remedy))
        }
        None if !pod.claims.contains(name) => {
            let message = format!("its template now names the claim {name}, which does not exist");
            let workload = view.workload_pods(pod).object.clone();
            let remedy = Remedy::advice("create the claim, or correct the template");
            Some(Finding::new(Code::NoRoom, Severity::Warning, workload, message, remedy))
        }
        _ => None,
    })?;
    Some(Obstacle::lasting(finding))
}

/// Why the scheduler turns down a pod that has been created, whatever the node.
pub fn unusable(cluster: &ClusterState, pod: &Pod) -> Option<String> {
    let mut claims = pod.claims.iter().filter_map(|name| cluster.get::<Claim>(&pod.meta.namespace, name));
    let deleted = claims.find(|claim| claim.meta.deleted.is_some())?;
    Some(format!("its claim {} is being deleted", deleted.meta.name))
}
