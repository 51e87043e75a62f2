//! `DrainInProgress` and `Drained`, on the nodes themselves.

use std::collections::{BTreeSet, HashMap};

use decant_model::objects::{
    DrainState, Kind, MaintenanceStage, Node, NodeDrain, NodePhase, NodeStatus, ReturnWhen,
};
use decant_model::state::ClusterState;
use decant_model::time::{Timestamp, to_the_second};
use decant_model::{Name, keys};
use serde_json::json;

use super::phases::statuses;
use crate::action::{Action, ActionKind, Patch};

/// What each node should say, and on whose behalf. A drain in progress outranks one that is done.
/// `cleared` holds the nodes whose maintenance may be told to begin now.
pub(super) fn wanted<'c>(
    cluster: &'c ClusterState,
    cleared: &BTreeSet<&Name>,
) -> HashMap<&'c Name, (DrainState, &'c NodeDrain)> {
    let state = |(status, drain): (&'c NodeStatus, &'c NodeDrain)| {
        let node = cluster.node(&status.name)?;
        let state = match status.phase {
            NodePhase::Drained if status.maintenance.is_some() => {
                asks_for_maintenance(drain, status, node, cleared).then_some(DrainState::Drained)
            }
            NodePhase::Drained => node.cordoned.then_some(DrainState::Drained),
            phase => (phase.is_active() && node.cordoned).then_some(DrainState::InProgress),
        };
        Some((&status.name, (state?, drain)))
    };
    let mut states: Vec<_> = statuses(cluster).filter_map(state).collect();
    states.sort_by_key(|(_, (state, _))| *state);
    states.into_iter().collect()
}

/// `Drained` begins the maintenance, so it is set only on a fresh clearance. Whatever waits for it must not find
/// it still true after the reboot.
fn asks_for_maintenance(
    drain: &NodeDrain,
    status: &NodeStatus,
    node: &Node,
    cleared: &BTreeSet<&Name>,
) -> bool {
    let Some(maintenance) =
        status.maintenance.as_ref().filter(|it| it.stage == MaintenanceStage::AwaitingReturn)
    else {
        return false;
    };
    let ends_with_reboot =
        drain.spec.as_ref().is_ok_and(|spec| spec.return_when == Some(ReturnWhen::Rebooted));
    let is_over = ends_with_reboot && node.has_booted_since(&maintenance.boot_id);
    // A policy's node is told by an order instead.
    !is_over
        && drain.policy().is_none()
        && (node.drain_state == Some(DrainState::Drained) || cleared.contains(&status.name))
}

pub(crate) fn write(node: &Node, wanted: Option<(DrainState, &NodeDrain)>, now: Timestamp) -> Option<Action> {
    let condition = |(name, holds_in): (&str, DrainState)| {
        let Some((state, drain)) = wanted else { return json!({"type": name, "$patch": "delete"}) };
        let reason = drain
            .spec
            .as_ref()
            .ok()
            .and_then(|spec| spec.reason.as_ref())
            .map(|reason| format!(": {reason}"));
        json!({
            "type": name, "status": if state == holds_in { "True" } else { "False" }, "reason": keys::NODE_DRAIN_REASON,
            "message": format!("NodeDrain {}{}", drain.meta.name, reason.unwrap_or_default()),
            "lastTransitionTime": to_the_second(now),
        })
    };
    (node.drain_state != wanted.map(|(state, _)| state)).then(|| {
        let conditions =
            [("DrainInProgress", DrainState::InProgress), ("Drained", DrainState::Drained)].map(condition);
        let write = Patch::default().set(&["status", "conditions"], conditions).guarded_status(&node.meta);
        Action::on(ActionKind::Recorded, Kind::Node, &node.meta, write)
    })
}
