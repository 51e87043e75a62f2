//! Which nodes a NodeDrain is about, and when the next may start.

use std::collections::HashSet;

use decant_model::Name;
use decant_model::labels::Operator;
use decant_model::objects::{DrainSpec, Node, NodeDrain, NodePhase, NodeStatus};
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::{Timestamp, to_the_second};
use decant_rules::maintenance::pacing;
use decant_rules::view::ClusterView;

use super::{finalizer, spec};
use crate::window;

/// The reason under `operator --observe`.
pub(super) const OBSERVING: &str = "Observing";

/// Why nothing more starts, as the `Progressing` condition says it.
#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub reason: &'static str,
    pub message: String,
    pub needs_a_person: bool,
    pub until: Option<Timestamp>,
}

impl Hold {
    pub fn fault(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), needs_a_person: true, until: None }
    }

    pub fn wait(reason: &'static str, message: impl Into<String>) -> Self {
        Self { needs_a_person: false, ..Self::fault(reason, message) }
    }

    pub fn outside_window(opens: Timestamp) -> Self {
        let message = format!("the next window opens at {}", to_the_second(opens));
        Self { until: Some(opens), ..Self::wait("OutsideWindow", message) }
    }
}

pub(super) fn choose_nodes(cluster: &ClusterState, spec: &DrainSpec) -> Result<Vec<Name>, Hold> {
    match (&spec.node_names, &spec.node_selector) {
        (None, Some(selector)) if !selector.is_empty() => {
            check_selectors(spec)?;
            let matching = cluster.all::<Node>().filter(|node| selector.matches(&node.meta.labels));
            Ok(matching.map(|node| node.meta.name.clone()).collect())
        }
        (Some(names), None) => match names.iter().find(|name| cluster.node(name).is_none()) {
            Some(name) => Err(Hold::fault("NodeNotFound", format!("there is no node named {name}"))),
            None => {
                let mut seen = HashSet::new();
                Ok(names.iter().filter(|name| seen.insert(*name)).cloned().collect())
            }
        },
        _ => Err(Hold::fault(
            "InvalidSpec",
            "set either spec.nodeNames or a spec.nodeSelector that is not empty",
        )),
    }
}

fn check_selectors(spec: &DrainSpec) -> Result<(), Hold> {
    for (field, selector) in [("nodeSelector", &spec.node_selector), ("podSelector", &spec.pod_selector)] {
        let mut expressions = selector.iter().flat_map(|it| &it.match_expressions);
        if expressions.any(|it| it.values.is_empty() && matches!(it.operator, Operator::In | Operator::NotIn))
        {
            return Err(Hold::fault(
                "InvalidSpec",
                format!("spec.{field} has an In or a NotIn without values"),
            ));
        }
    }
    Ok(())
}

pub(crate) fn check_spec<'n>(
    cluster: &ClusterState,
    spec: &DrainSpec,
    nodes: impl Iterator<Item = &'n Name>,
) -> Result<(), Hold> {
    check_selectors(spec)?;
    if spec.deadline.is_some() && spec.return_when.is_some() {
        return Err(Hold::fault(
            "InvalidSpec",
            "spec.deadline takes every node at once, so it cannot go with spec.returnWhen",
        ));
    }
    match &spec.by {
        Some(label) if pacing::is_unknown_label(cluster, nodes, label) => Err(Hold::fault(
            "InvalidSpec",
            format!("none of the nodes has the label {label}, which spec.by names"),
        )),
        _ => Ok(()),
    }
}

/// How many more nodes may start now.
pub(super) fn free_slots(view: &ClusterView<'_>, drain: &NodeDrain, spec: &DrainSpec) -> Result<usize, Hold> {
    let nodes = &drain.status.nodes;
    let opens = window::next_open(spec.windows.as_deref().unwrap_or_default(), view.now)
        .map_err(|error| Hold::fault("InvalidSpec", error))?;
    check_spec(view.cluster, spec, nodes.iter().map(|node| &node.name))?;
    if spec.suspend == Some(true) {
        return Err(Hold::wait("Suspended", "spec.suspend is set"));
    }
    if spec.deadline.is_some() {
        return Ok(nodes.len());
    }
    if opens > view.now {
        return Err(Hold::outside_window(opens));
    }
    let limit = spec::parallel(spec).of(nodes.len());
    let free = limit.saturating_sub(nodes.iter().filter(|node| node.is_out()).count());
    let mut restoring = view
        .cluster
        .all::<NodeDrain>()
        .filter(|drain| drain.meta.deleted.is_some() && finalizer::is_on(drain));
    if let Some(other) = restoring
        .find(|other| other.status.nodes.iter().any(|it| nodes.iter().any(|node| node.name == it.name)))
    {
        return Err(Hold::wait(
            "NodesUnavailable",
            format!("NodeDrain {} is still restoring some of these nodes", other.meta.name),
        ));
    }
    // A node that is to come back has the list for going down, which says which others count. A policy paces its own
    // drains, since two bad nodes would otherwise each wait for the other.
    let is_paced_otherwise = spec.return_when.is_some() || drain.policy().is_some();
    let others = if is_paced_otherwise { Vec::new() } else { unavailable(view, nodes) };
    if free > 0 && others.len() >= free {
        let names = join(others.iter().take(5), ", ");
        return Err(Hold::wait(
            "NodesUnavailable",
            format!("other nodes that are leaving or not Ready fill spec.maxParallel: {names}"),
        ));
    }
    Ok(free.saturating_sub(others.len()))
}

/// The nodes other than these that are not Ready, or are leaving. One that a NodeDrain has emptied for good is
/// retired instead.
pub(crate) fn unavailable<'a>(view: &ClusterView<'a>, own: &[NodeStatus]) -> Vec<&'a Name> {
    let drains = view.cluster.all::<NodeDrain>().filter(|drain| drain.meta.deleted.is_none());
    let all: Vec<&NodeStatus> = drains.flat_map(|drain| &drain.status.nodes).collect();
    let is_retired =
        |node: &&NodeStatus| node.phase == NodePhase::Drained && !node.reopened && !node.is_awaited();
    let retired = all.iter().copied().filter(is_retired);
    let accounted: HashSet<_> = own.iter().chain(retired).map(|node| &node.name).collect();
    let started: HashSet<_> = all.iter().filter(|node| node.is_out()).map(|node| &node.name).collect();
    let is_down = |node: &&Node| {
        !node.ready || view.leaving_marker(node).is_some() || started.contains(&node.meta.name)
    };
    view.cluster
        .all::<Node>()
        .filter(is_down)
        .map(|node| &node.meta.name)
        .filter(|name| !accounted.contains(name))
        .collect()
}
