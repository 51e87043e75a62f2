//! Who is draining a node, as far as its marks and its field managers tell.

use std::fmt;

use decant_model::marks::RollMark;
use decant_model::objects::{Node, NodeDrain, NodePhase, NodeStatus};
use decant_model::time::Timestamp;
use decant_model::{keys, programs};
use decant_rules::view::ClusterView;
use serde_json::json;

pub(super) enum Drainer<'a> {
    Decant,
    Roll(Box<RollMark>),
    NodeDrain(&'a NodeDrain, &'a NodeStatus),
    /// One that only evicts, as kubectl does. With its name, where that is known.
    Other(Option<&'a str>),
}

impl<'a> Drainer<'a> {
    pub fn of(view: &ClusterView<'a>, node: &'a Node) -> Self {
        let has_started = |status: &&NodeStatus| {
            status.name == node.meta.name && status.phase != NodePhase::Queued && !status.reopened
        };
        for drain in view.cluster.all::<NodeDrain>() {
            if let Some(status) = drain.status.nodes.iter().find(has_started) {
                return Self::NodeDrain(drain, status);
            }
        }
        if let Some(mark) = RollMark::on(node).filter(|mark| mark.turn.is_under_way()) {
            return Self::Roll(Box::new(mark));
        }
        if node.has_our_cordon() {
            return Self::Decant;
        }
        let tool = programs::DRAINERS.iter().find(|tool| node.is_tainted_by(tool)).map(|tool| tool.name);
        Self::Other(tool.or(node.cordoned_by.as_ref().map(|(manager, _)| manager.as_str())))
    }

    pub fn is_karpenter(&self) -> bool {
        matches!(self, Self::Other(Some(name)) if *name == programs::KARPENTER.name)
    }
}

impl fmt::Display for Drainer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decant => f.write_str("decant drain"),
            // Its stage then says where the next run will take the node up, and not what is going on.
            Self::Roll(mark) if mark.turn.has_failed => f.write_str("decant roll (failed)"),
            Self::Roll(mark) if mark.is_stopped => f.write_str("decant roll (stopped)"),
            Self::Roll(mark) => {
                write!(f, "decant roll ({})", json!(mark.turn.stage).as_str().unwrap_or_default())
            }
            Self::NodeDrain(drain, _) => write!(f, "NodeDrain {}", drain.meta.name),
            Self::Other(name) => f.write_str(name.unwrap_or("unknown")),
        }
    }
}

pub(super) fn since(node: &Node, marker: &str) -> Option<Timestamp> {
    let taint = node.taints.iter().find(|taint| taint.key == marker);
    let added = taint.and_then(|taint| taint.time_added.as_ref()?.parse().ok());
    let written = if marker == keys::UNSCHEDULABLE {
        node.cordoned_by.as_ref().map(|(_, time)| *time)
    } else {
        node.tainted_at
    };
    node.our_cordon_since().or(added).or(written)
}
