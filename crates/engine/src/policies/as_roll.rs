//! A `Reboot` policy as the roll that a forecast plays.

use decant_model::Name;
use decant_model::objects::{Node, PolicyAction, PolicySpec};
use decant_model::parallel::Parallel;
use decant_model::text::{count, join};
use decant_rules::maintenance::due::{self, Need};
use decant_rules::view::ClusterView;

use super::node_drains::max_parallel;
use super::survey::check_spec;
use crate::drain::DrainOptions;
use crate::lifecycle::{NODE_TIMEOUT, Pacing};
use crate::node_drain;
use crate::roll::RollOptions;

pub struct PolicyRoll {
    pub nodes: Vec<Name>,
    pub options: RollOptions,
    /// No node is due, so `nodes` are all that the policy selects.
    pub is_supposed: bool,
}

/// `defaults` stand for the operator's flags.
pub fn as_roll(
    view: &ClusterView<'_>,
    spec: &PolicySpec,
    defaults: &DrainOptions,
) -> Result<PolicyRoll, String> {
    if spec.action == PolicyAction::Drain {
        return Err("it only drains nodes, and `decant plan` says how each such drain would go".to_owned());
    }
    let selected: Vec<_> = due::selected(view.cluster, spec).collect();
    if selected.is_empty() {
        return Err("it selects no node".to_owned());
    }
    check_spec(view, spec).map_err(|hold| hold.message)?;
    if let Some(stop) = due::stop(view.cluster, spec) {
        return Err(format!("it would start no node: {}", stop.message));
    }
    let (ready, not_ready): (Vec<&Node>, Vec<&Node>) = selected.iter().partition(|node| node.ready);
    let due: Vec<_> = ready
        .iter()
        .copied()
        .filter(|node| matches!(due::need(spec, node, view.now), Need::Due { .. }))
        .collect();
    let is_supposed = due.is_empty();
    let nodes: Vec<Name> =
        if is_supposed { &ready } else { &due }.iter().map(|node| node.meta.name.clone()).collect();

    let drain = &spec.drain;
    let parallel = max_parallel(spec, selected.len());
    let limit = parallel.of(nodes.len());
    if not_ready.len() >= limit || nodes.is_empty() {
        let names = join(not_ready.iter().take(5).map(|node| &node.meta.name), ", ");
        let limit = count(limit, "node");
        return Err(format!(
            "it would start no node: at most {limit} may be down, and these are not Ready: {names}"
        ));
    }
    let options = DrainOptions { parallel: limit - not_ready.len(), ..node_drain::options(drain, defaults) };
    let options = RollOptions {
        selector: Some(drain.node_selector.as_ref().map(ToString::to_string).unwrap_or_default()),
        by: drain.by.clone(),
        pacing: Pacing {
            is_auto: parallel == Parallel::Auto,
            ahead: drain.ahead,
            soak: drain.soak.unwrap_or_default(),
        },
        node_timeout: drain.node_timeout.unwrap_or(NODE_TIMEOUT),
        ..RollOptions::new(options)
    };
    Ok(PolicyRoll { nodes, options, is_supposed })
}
