//! The names of policies' NodeDrains. A drain is named after its node, so that only one policy at a time has it.

use decant_model::Name;
use decant_model::objects::{MaintenancePolicy, NodeDrain};
use decant_model::text::generated_name;
use decant_rules::view::ClusterView;

pub(super) fn of_reboots(policy: &MaintenancePolicy) -> Name {
    generated_name("policy-reboot-", &policy.meta.name)
}

pub(super) fn of_drain(node: &Name) -> Name {
    generated_name("policy-drain-", node)
}

/// The NodeDrain by which any `Drain` policy has this node.
pub(super) fn draining<'a>(view: &ClusterView<'a>, node: &Name) -> Option<&'a NodeDrain> {
    view.cluster.get("", &of_drain(node))
}
