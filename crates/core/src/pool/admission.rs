//! Which nodes a NodeDrain is about, and when the next may start.

use std::collections::HashSet;

use super::window;
use crate::Name;
use crate::cluster::Cluster;
use crate::model::{DrainSpec, Node, NodePhase, NodeStatus};
use crate::survey::Survey;
use crate::text::join;
use crate::time::{Timestamp, to_the_second};

/// Why nothing more starts, as the `Progressing` condition says it.
#[derive(Debug)]
pub(super) struct Hold {
    pub reason: &'static str,
    pub message: String,
    pub needs_a_person: bool,
    pub until: Option<Timestamp>,
}

impl Hold {
    pub fn fault(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), needs_a_person: true, until: None }
    }

    fn wait(reason: &'static str, message: impl Into<String>) -> Self {
        Self { needs_a_person: false, ..Self::fault(reason, message) }
    }
}

pub(super) fn choose_nodes(cluster: &Cluster, spec: &DrainSpec) -> Result<Vec<Name>, Hold> {
    match (&spec.node_names, &spec.node_selector) {
        (None, Some(selector)) if !selector.is_empty() => {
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

/// How many more nodes may start now.
pub(super) fn free_slots(survey: &Survey<'_>, spec: &DrainSpec, nodes: &[NodeStatus]) -> Result<usize, Hold> {
    let opens = window::next_open(spec.windows.as_deref().unwrap_or_default(), survey.now)
        .map_err(|error| Hold::fault("InvalidSpec", error))?;
    if spec.suspend == Some(true) {
        return Err(Hold::wait("Suspended", "spec.suspend is set"));
    }
    if opens > survey.now {
        return Err(Hold {
            until: Some(opens),
            ..Hold::wait("OutsideWindow", format!("the next window opens at {}", to_the_second(opens)))
        });
    }
    let limit = usize::try_from(spec.max_parallel.unwrap_or(1)).unwrap_or(0);
    let free = limit.saturating_sub(nodes.iter().filter(|node| node.phase.is_active()).count());
    // A node that any NodeDrain has emptied is retired, not unavailable.
    let retired = super::phases(survey.cluster)
        .filter(|(_, phase, _)| *phase == NodePhase::Drained)
        .map(|(name, ..)| name);
    let accounted: HashSet<_> = nodes.iter().map(|node| &node.name).chain(retired).collect();
    let is_unavailable = |node: &&Node| {
        !accounted.contains(&node.meta.name) && (!node.ready || survey.leaving_marker(node).is_some())
    };
    let others: Vec<_> =
        survey.cluster.all::<Node>().filter(is_unavailable).map(|node| &node.meta.name).collect();
    if free > 0 && others.len() >= free {
        let names = join(others.iter().take(5), ", ");
        return Err(Hold::wait(
            "NodesUnavailable",
            format!("other nodes that are leaving or not Ready fill spec.maxParallel: {names}"),
        ));
    }
    Ok(free.saturating_sub(others.len()))
}
