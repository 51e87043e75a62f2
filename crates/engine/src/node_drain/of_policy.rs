//! A NodeDrain that reboots nodes for a policy. Unlike any other, it drops the nodes that it cannot or need not take.

use std::sync::Arc;

use decant_model::objects::{MaintenancePolicy, NodeDrain, PolicyAction, PolicySpec};
use decant_model::{Name, keys};
use decant_rules::maintenance::due::{self, Need};
use decant_rules::view::ClusterView;

use crate::lifecycle::Lifecycle;
use crate::window;

pub(super) fn reboots_nodes(drain: &NodeDrain) -> bool {
    drain.policy().is_some() && drain.spec.as_ref().is_ok_and(|spec| spec.return_when.is_some())
}

/// It is asked before each step, so a node is ordered to reboot only while its policy still wants that.
pub(super) fn follow_policy(view: &ClusterView<'_>, drain: &NodeDrain, lifecycle: &mut Lifecycle) {
    let spec = match policy_spec(view, drain) {
        Ok(spec) => spec,
        Err(reason) => return lifecycle.leave_out_unwanted(view.now, |_, _| Some(reason.to_owned())),
    };
    lifecycle.pool = Arc::new(due::selected(view.cluster, spec).map(|node| node.meta.name.clone()).collect());
    let windows = spec.drain.windows.as_deref().unwrap_or_default();
    let reason_to_start_none = match window::next_open(windows, view.now) {
        Ok(opens) if opens <= view.now => due::stop(view.cluster, spec).map(|stop| stop.message),
        _ => Some("its window has closed".to_owned()),
    };
    lifecycle.leave_out_unwanted(view.now, |name: &Name, has_begun| {
        let node = view.cluster.node(name)?;
        if !matches!(due::need(spec, node, view.now), Need::Due { .. }) {
            return Some("it is no longer due".to_owned());
        }
        let of_its_own = || due::cannot_reboot(node).map(str::to_owned);
        reason_to_start_none.clone().or_else(of_its_own).filter(|_| !has_begun)
    });
}

fn policy_spec<'a>(view: &ClusterView<'a>, drain: &NodeDrain) -> Result<&'a PolicySpec, &'static str> {
    let policy = drain.policy().and_then(|name| view.cluster.get::<MaintenancePolicy>("", name));
    let policy = policy.filter(|it| it.meta.deleted.is_none()).ok_or("its policy is gone")?;
    let is_unchanged = drain.meta.annotations.is(keys::POLICY_REVISION, &policy.revision());
    let spec = policy.spec.as_ref().ok().filter(|spec| is_unchanged && spec.action == PolicyAction::Reboot);
    spec.ok_or("its policy has changed")
}
