//! What a namespace demands of each container's resources. A pod that predates the demand may not meet it.

use decant_model::objects::{ContainerFootprint, Kind, LimitRange, Pod, Quota, Requirements, Stored};
use decant_model::state::Scope;

use crate::room::quota;
use crate::view::ClusterView;

/// Why admission would refuse the pod. Without the LimitRanges, the defaults that it would get are unknown.
pub(super) fn refusal(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    let namespace = &pod.meta.namespace;
    let footprint = &pod.needs.footprint;
    if footprint.pod_level != Requirements::default()
        || !view.need(Kind::LimitRange, Scope::namespace(namespace))
    {
        return None;
    }
    view.need(Kind::Quota, Scope::namespace(namespace));
    let ranges = || view.cluster.all_in::<LimitRange>(namespace);
    let quotas = || view.cluster.all_in::<Quota>(namespace).filter(|quota| quota::counts(quota, pod));

    footprint.containers.iter().find_map(|ContainerFootprint { name, resources, .. }| {
        let mut admitted = resources.clone();
        for range in ranges() {
            admitted.requests.default_to(&range.default_requests);
            admitted.limits.default_to(&range.default_limits);
        }
        let fault = ranges().find_map(|range| out_of_range(range, &admitted));
        let fault = fault.or_else(|| quotas().find_map(|quota| left_unsaid(quota, &admitted)))?;
        Some(format!("container {name} {fault}"))
    })
}

fn out_of_range(range: &LimitRange, container: &Requirements) -> Option<String> {
    container.requests.0.iter().chain(&container.limits.0).find_map(|(resource, amount)| {
        let bound = match (range.min.0.get(resource), range.max.0.get(resource)) {
            (Some(min), _) if amount < min => format!("at least {min}"),
            (_, Some(max)) if amount > max => format!("at most {max}"),
            _ => return None,
        };
        Some(format!("has {amount} of {resource}, and {} allows {bound}", range.reference()))
    })
}

/// A quota on CPU or memory admits only the containers that state theirs.
fn left_unsaid(quota: &Quota, container: &Requirements) -> Option<String> {
    let is_unsaid = |tracked: &&str| match *tracked {
        "cpu" | "requests.cpu" => !container.requests.0.contains_key("cpu"),
        "memory" | "requests.memory" => !container.requests.0.contains_key("memory"),
        "limits.cpu" => !container.limits.0.contains_key("cpu"),
        "limits.memory" => !container.limits.0.contains_key("memory"),
        _ => false,
    };
    let unsaid = quota.hard.0.keys().map(|tracked| tracked.as_str()).find(is_unsaid)?;
    Some(format!("does not specify {unsaid}, which {} requires", quota.reference()))
}
