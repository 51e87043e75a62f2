//! The scheduler's filters for one pod, other than taints. What depends on other pods is counted once for all nodes.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Node, Pod, Volume};
use decant_model::state::NodeLoad;
use itertools::Itertools;

use super::changes::Changes;
use super::neighbours::Neighbourhood;
use super::node::{Objection, mismatch};
use super::spread::Skew;
use crate::view::ClusterView;

pub(super) struct Filter<'p, 'a> {
    pub view: &'p ClusterView<'a>,
    pub changes: &'p Changes<'a>,
    pub pod: &'p Pod,
    /// The pods that have left by the time this one is scheduled.
    gone: Vec<&'p Pod>,
    draining: &'p BTreeSet<&'p Name>,
    volumes: Vec<&'p Volume>,
    neighbourhood: Neighbourhood<'p>,
    skew: Skew<'p>,
}

/// The nodes that are worth asking.
pub(super) struct Shortlist<'a> {
    /// Sorted by name.
    pub nodes: Vec<&'a Node>,
    /// How many others there are. Anti-affinity closes them all.
    pub closed: usize,
}

impl<'p, 'a> Filter<'p, 'a> {
    pub fn new(
        view: &'p ClusterView<'a>,
        changes: &'p Changes<'a>,
        draining: &'p BTreeSet<&'p Name>,
        pod: &'p Pod,
        gone: Vec<&'p Pod>,
    ) -> Self {
        let shifts = changes.shifts(&gone);
        Self {
            volumes: view.cluster.volumes_of(pod).collect(),
            neighbourhood: Neighbourhood::around(view, pod, &shifts),
            skew: Skew::around(view.cluster, pod, &shifts, draining),
            view,
            changes,
            pod,
            gone,
            draining,
        }
    }

    pub fn objection(&self, node: &Node) -> Option<Objection<'p>> {
        // It comes before whatever depends on the node's load: more room would not help, and `shortlist` counts on it.
        if self.neighbourhood.repels_from(node) && self.pod.needs.selects(node) && self.volumes_reach(node) {
            return Some(Objection::AntiAffinity);
        }
        // Any other node that repels the pod is unselected or out of its volumes' reach, which is found first.
        self.objection_under(self.changes.load_on(node), node)
            .or_else(|| (!self.neighbourhood.attracts_to(node)).then_some(Objection::Affinity))
            .or_else(|| self.skew.objection(node))
    }

    /// In a folded cluster, twins may close most nodes to the pod. If it has their needs and no volumes, then
    /// anti-affinity is the first objection to each of those nodes, unless the node is being drained.
    pub fn shortlist(&self) -> Option<Shortlist<'a>> {
        let twins =
            self.neighbourhood.repelling_twins(&self.pod.needs).filter(|_| self.volumes.is_empty())?;
        let names = twins.nodes_to_ask.as_ref()?.iter().merge(self.draining.iter().copied()).dedup();
        let nodes: Vec<&Node> = names.filter_map(|name| self.view.cluster.node(name)).collect();
        let listed_with_twins =
            nodes.iter().filter(|node| twins.by_node.contains_key(&node.meta.name)).count();
        let closed = twins.by_node.len() - listed_with_twins;
        (closed > 0).then_some(Shortlist { nodes, closed })
    }

    /// Whether the pod would fit on the node if these of its pods were deleted.
    pub fn fits_without(&self, node: &Node, victims: &[&'p Pod]) -> bool {
        let mut load = self.changes.load_on(node).cloned().unwrap_or_default();
        for victim in victims {
            load.remove(&victim.needs);
        }
        if self.objection_under(Some(&load), node).is_some() {
            return false;
        }
        // The scheduler deletes no pod to fix an affinity.
        if !self.neighbourhood.attracts_to(node) {
            return false;
        }
        // Deleting pods can break an affinity, so only a pod without one may skip the recount.
        let has_affinity = self.pod.neighbours.as_ref().is_some_and(|rules| !rules.affinity.is_empty());
        if !has_affinity && self.neighbours_allow(node) {
            return true;
        }
        let gone = [&self.gone, victims].concat();
        Self::new(self.view, self.changes, self.draining, self.pod, gone).neighbours_allow(node)
    }

    fn objection_under(&self, load: Option<&NodeLoad>, node: &Node) -> Option<Objection<'p>> {
        mismatch(&self.pod.needs, node, load)
            .or_else(|| (!self.volumes_reach(node)).then_some(Objection::VolumeOutOfReach))
    }

    fn volumes_reach(&self, node: &Node) -> bool {
        self.volumes.iter().all(|volume| volume.reaches(node))
    }

    fn neighbours_allow(&self, node: &Node) -> bool {
        self.neighbourhood.attracts_to(node)
            && !self.neighbourhood.repels_from(node)
            && self.skew.objection(node).is_none()
    }
}
