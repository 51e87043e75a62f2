//! `decant restore`: finish or undo whatever is in flight, and lift what Decant set on the nodes.

use decant_model::Name;
use decant_model::marks::Surge;
use decant_model::objects::{Node, Pod, Stored};
use decant_model::time::Timestamp;
use decant_rules::finding::ranked;
use decant_rules::view::ClusterView;

use super::wind_down::WindDown;
use super::{Conclusion, DrainPhase, Ended, NodeState, Task, node};
use crate::moves::{Memory, Pass};

pub struct Restore {
    nodes: Vec<Name>,
    memory: Memory,
    wind_down: WindDown,
    /// The nodes whose cordon stays.
    kept: Vec<Name>,
    is_interrupted: bool,
    /// Something else looks after the moves off other nodes.
    pub(crate) is_supervised: bool,
}

impl Restore {
    pub fn new(nodes: Vec<Name>, kept: Vec<Name>, now: Timestamp) -> Self {
        Self {
            nodes,
            kept,
            memory: Memory::default(),
            wind_down: WindDown::new(now),
            is_interrupted: false,
            is_supervised: false,
        }
    }

    /// The nodes on which Decant has left anything.
    pub fn marked_nodes(view: &ClusterView<'_>) -> Vec<Name> {
        let cluster = view.cluster;
        let marked = cluster
            .all::<Node>()
            .filter(|it| node::restore(view, it).is_some())
            .map(|it| it.meta.name.clone());
        let hosting = cluster.marked().filter_map(|object| {
            Surge::on(object.meta()).map(|surge| surge.node).or_else(|| Pod::within(object)?.node.clone())
        });
        marked.chain(hosting).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

impl Task for Restore {
    fn step(&mut self, view: &ClusterView<'_>) -> Pass {
        let undo = |view: &ClusterView<'_>, node: &Node| match self.kept.contains(&node.meta.name) {
            true => node::tidy(view, node),
            false => node::restore(view, node),
        };
        self.wind_down.step(view, &mut self.memory, &self.nodes, &undo, &|_, node| {
            !self.is_supervised || self.nodes.contains(node)
        })
    }

    fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// Restoring is already what an interrupt asks for, so it runs to its end.
    fn interrupt(&mut self, _: Timestamp) {
        self.is_interrupted = true;
    }

    fn nodes(&self) -> Vec<NodeState> {
        let phase = match &self.wind_down.leftovers {
            None => DrainPhase::Restoring,
            Some(_) => DrainPhase::Restored,
        };
        self.nodes.iter().map(|name| NodeState { name: name.clone(), phase }).collect()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let findings = ranked(self.wind_down.leftovers.as_ref()?);
        let result = match findings.is_empty() {
            _ if self.is_interrupted => Ended::Interrupted,
            true => Ended::Done,
            false => Ended::Blocked,
        };
        Some(Conclusion { result, findings })
    }
}
