//! Whether displaced pods would find a node, by the scheduler's hard rules.

mod capacity;
mod neighbours;
pub mod quota;
mod spread;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(crate) use self::capacity::Capacity;
use self::capacity::Load;
use self::neighbours::Neighbourhood;
use self::spread::Skew;
use crate::Name;
use crate::cluster::Scope;
use crate::model::{Claim, Kind, Node, Pod, Volume};
use crate::survey::Survey;
use crate::text::join;

#[derive(Debug, PartialEq)]
pub enum Room<'a> {
    On(&'a Node),
    /// What stands in the way of telling, and a node that nothing we can check rules out.
    Unknown(&'static str, Option<&'a Node>),
    /// How many nodes each rule turns away.
    None(String),
}

/// Whether the pod being replaced is still running when its replacement is scheduled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Old {
    Running,
    Gone,
}

/// Replacements placed one after another.
pub struct Placement<'s, 'a> {
    survey: &'s Survey<'a>,
    /// Taken to be cordoned, beside the nodes that are leaving already.
    draining: BTreeSet<&'s Name>,
    /// Each pod that has left its node, and where its replacement went.
    moved: Vec<(&'a Pod, Option<&'a Node>)>,
    added: HashMap<&'a Name, Load>,
}

impl<'s, 'a> Placement<'s, 'a> {
    pub fn new(survey: &'s Survey<'a>, draining: impl IntoIterator<Item = &'s Name>) -> Self {
        Self { survey, draining: draining.into_iter().collect(), moved: Vec::new(), added: HashMap::new() }
    }

    /// Looks for a node for a pod like this one. Only what has been read counts against a node.
    pub fn find(&self, pod: &'a Pod, old: Old) -> Room<'a> {
        if !self.survey.cluster.coverage.has(Kind::Node, &Scope::All) {
            return Room::Unknown("the nodes were not read", None);
        }
        let capacity = &self.survey.capacity;
        let volumes: Vec<_> = self.survey.cluster.volumes_of(pod).collect();
        let (neighbourhood, skew) = (Neighbourhood::around(self, pod, old), Skew::around(self, pod, old));
        let objection = |node: &'a Node| {
            if self.draining.contains(&node.meta.name) || self.survey.leaving_marker(node).is_some() {
                return Some("leaving".to_owned());
            }

            (capacity.objection(pod, node, self.added.get(&node.meta.name)))
                .or_else(|| {
                    (!volumes.iter().all(|volume| volume.reaches(node)))
                        .then(|| "out of its volume's reach".to_owned())
                })
                .or_else(|| neighbourhood.objection(node).or_else(|| skew.objection(node)).map(str::to_owned))
        };
        let node = capacity.first_candidate(pod, |node| objection(node).is_none());
        if let Some(reason) = pod.needs.unpredictable {
            return Room::Unknown(reason, node);
        }
        if let Some(node) = node {
            return self
                .doubt(pod, &volumes)
                .map_or(Room::On(node), |doubt| Room::Unknown(doubt, Some(node)));
        }
        let mut counts = BTreeMap::<String, usize>::new();
        capacity
            .nodes()
            .iter()
            .filter_map(|node| objection(node))
            .for_each(|it| *counts.entry(it).or_default() += 1);
        Room::None(join(counts.iter().map(|(objection, nodes)| format!("{nodes} {objection}")), ", "))
    }

    /// Whether a pod that is waiting could go to this node, if its cordon were lifted.
    pub fn fits_once_uncordoned(&self, pod: &'a Pod, node: &'a Node) -> bool {
        let mut taints = node
            .taints
            .iter()
            .filter(|taint| taint.bars_scheduling() && taint.key != crate::keys::UNSCHEDULABLE);
        taints.all(|taint| pod.needs.tolerates(taint))
            && self.survey.capacity.mismatch(pod, node, None).is_none()
            && self.survey.cluster.volumes_of(pod).all(|volume| volume.reaches(node))
            && Neighbourhood::around(self, pod, Old::Running).objection(node).is_none()
            && Skew::around(self, pod, Old::Running).objection(node).is_none()
    }

    fn doubt(&self, pod: &Pod, volumes: &[&Volume]) -> Option<&'static str> {
        let cluster = self.survey.cluster;
        let is_unbound = |name: &Name| {
            cluster.get::<Claim>(&pod.meta.namespace, name).is_some_and(|it| it.volume.is_none())
        };
        if !cluster.coverage.has(Kind::Pod, &Scope::All) {
            Some("the pods on other nodes were not read")
        } else if pod.claims.iter().any(is_unbound) {
            Some("one of its claims is not bound")
        } else if volumes.len() < pod.claims.len() {
            Some("its volumes were not read")
        } else if volumes.iter().any(|volume| volume.is_csi) {
            Some("a CSI driver may limit the volumes per node")
        } else {
            None
        }
    }

    /// Records that the pod has left, and that its replacement took this room.
    pub fn commit(&mut self, pod: &'a Pod, room: &Room<'a>) {
        let node = match room {
            Room::On(node) => Some(*node),
            Room::Unknown(_, node) => *node,
            Room::None(_) => None,
        };
        if let Some(node) = node {
            self.added.entry(&node.meta.name).or_default().add(pod);
        }
        self.moved.push((pod, node));
    }

    /// How the simulation differs from the cluster: a pod on a node, and whether it came (1) or went (-1).
    fn changes(&self, pod: &'a Pod, old: Old) -> impl Iterator<Item = (&'a Pod, &'a Node, i32)> {
        let leaving = (old == Old::Gone).then_some((pod, None));
        self.moved.iter().copied().chain(leaving).flat_map(|(pod, to)| {
            let from = self.survey.cluster.node_of(pod);
            [from.map(|node| (pod, node, -1)), to.map(|node| (pod, node, 1))].into_iter().flatten()
        })
    }
}

#[cfg(test)]
mod tests;
