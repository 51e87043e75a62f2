//! `decant restore`: finish or undo whatever is in flight, and lift what Decant set on the nodes.

use super::wind_down::WindDown;
use super::{Conclusion, Ended, Job, NodeState, Phase, node};
use crate::Name;
use crate::finding::ranked;
use crate::marks::Surge;
use crate::model::{Node, Pod, Stored};
use crate::moves::{Memory, Pass};
use crate::survey::Survey;
use crate::time::Timestamp;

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
    pub fn marked_nodes(survey: &Survey<'_>) -> Vec<Name> {
        let cluster = survey.cluster;
        let marked = cluster
            .all::<Node>()
            .filter(|it| node::restore(survey, it).is_some())
            .map(|it| it.meta.name.clone());
        let hosting = cluster.marked().filter_map(|object| {
            Surge::on(object.meta()).map(|surge| surge.node).or_else(|| Pod::within(object)?.node.clone())
        });
        marked.chain(hosting).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

impl Job for Restore {
    fn step(&mut self, survey: &Survey<'_>) -> Pass {
        let undo = |survey: &Survey<'_>, node: &Node| match self.kept.contains(&node.meta.name) {
            true => node::tidy(survey, node),
            false => node::restore(survey, node),
        };
        self.wind_down.step(survey, &mut self.memory, &self.nodes, &undo, &|_, node| {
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
            None => Phase::Restoring,
            Some(_) => Phase::Restored,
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
