//! Required pod affinity and anti-affinity, which works both ways.

use std::collections::BTreeMap;

use decant_model::labels::Labels;
use decant_model::objects::{Kind, Namespace, Needs, Node, Pod, PodTerm, Twins};
use decant_model::state::{ClusterState, Scope};
use decant_model::{Name, keys};
use foldhash::HashMap;
use itertools::Itertools;

use super::node::Shift;
use crate::view::ClusterView;

/// Which nodes other pods open or close to one pod.
pub(super) struct Neighbourhood<'a> {
    attractions: Vec<Domains<'a>>,
    /// The first pod of a group that attracts only itself may go anywhere.
    is_first_of_group: bool,
    repulsions: Repulsions<'a>,
}

/// Where the pods stand that one may not be beside, by its anti-affinity or by theirs.
#[derive(Default)]
struct Repulsions<'a> {
    by_key: BTreeMap<&'a Name, Domains<'a>>,
    /// Twins that close only their own nodes, which they list. Counting them into domains would take too long.
    twins: Vec<(&'a Needs, &'a Twins)>,
}

/// How many pods there are in each domain of one topology key.
struct Domains<'a> {
    key: &'a Name,
    pods: HashMap<&'a Name, i32>,
}

impl<'a> Domains<'a> {
    fn new(key: &'a Name) -> Self {
        Self { key, pods: HashMap::default() }
    }

    fn count(&mut self, shifts: impl IntoIterator<Item = Shift<'a>>) {
        for shift in shifts {
            if let Some(domain) = shift.node.meta.labels.get(self.key) {
                *self.pods.entry(domain).or_default() += shift.by;
            }
        }
    }

    /// `None` if the node lacks the label.
    fn pods_beside(&self, node: &Node) -> Option<i32> {
        let domain = node.meta.labels.get(self.key)?;
        Some(self.pods.get(domain).copied().unwrap_or(0))
    }
}

impl<'a> Neighbourhood<'a> {
    pub fn around(view: &'a ClusterView<'_>, pod: &'a Pod, shifts: &[Shift<'a>]) -> Self {
        let home = &pod.meta.namespace;
        let affinity = pod.neighbours.as_ref().map_or(&[][..], |rules| &rules.affinity);
        // A neighbour attracts only if it matches every affinity term.
        let attracts = |other: &Pod| affinity.iter().all(|term| selects(view, home, term, other));
        let attraction = |term: &'a PodTerm| {
            let mut attractors = candidates(view.cluster, home, term);
            attractors.retain(|other| attracts(other));
            let bound = attractors.into_iter().flat_map(|other| Shift::of_bound(view.cluster, other));
            let shifted = shifts.iter().copied().filter(|shift| attracts(shift.pod));
            let mut domains = Domains::new(&term.topology_key);
            domains.count(bound.chain(shifted));
            domains
        };
        let attractions: Vec<_> = affinity.iter().map(attraction).collect();
        let has_neighbours = attractions.iter().any(|domains| domains.pods.values().sum::<i32>() > 0);
        let is_first_of_group = !has_neighbours && attracts(pod);
        Self { attractions, is_first_of_group, repulsions: Repulsions::of(view, pod, shifts) }
    }

    /// Whether every affinity term holds on the node, as it does for a pod that has none.
    pub fn attracts_to(&self, node: &Node) -> bool {
        let attracts = |domains: &Domains<'_>| {
            domains.pods_beside(node).is_some_and(|pods| pods > 0 || self.is_first_of_group)
        };
        self.attractions.iter().all(attracts)
    }

    pub fn repels_from(&self, node: &Node) -> bool {
        let Repulsions { by_key, twins } = &self.repulsions;
        by_key.values().any(|domains| domains.pods_beside(node).is_some_and(|pods| pods > 0))
            || twins.iter().any(|(_, twins)| twins.by_node.contains_key(&node.meta.name))
    }

    /// Twins with these needs that keep the pod off their nodes.
    pub fn repelling_twins(&self, needs: &Needs) -> Option<&'a Twins> {
        self.repulsions.twins.iter().find(|(theirs, _)| *theirs == needs).map(|(_, twins)| *twins)
    }
}

impl<'a> Repulsions<'a> {
    fn of(view: &'a ClusterView<'_>, pod: &'a Pod, shifts: &[Shift<'a>]) -> Self {
        let cluster = view.cluster;
        let mut others = cluster.pods_repelling(pod);
        others.extend(
            anti_affinity(pod).iter().flat_map(|term| candidates(cluster, &pod.meta.namespace, term)),
        );

        let mut repulsions = Self::default();
        // Replicas repel each other both ways, and so come twice.
        for other in others.into_iter().unique_by(|other| &other.meta.uid) {
            for key in separating_keys(view, pod, other) {
                match &other.represents {
                    Some(twins) if key == keys::HOSTNAME && twins.nodes_to_ask.is_some() => {
                        repulsions.twins.push((&other.needs, twins));
                        repulsions.count(key, Shift::of_bound_alone(cluster, other));
                    }
                    _ => repulsions.count(key, Shift::of_bound(cluster, other)),
                }
            }
        }
        for &shift in shifts {
            for key in separating_keys(view, pod, shift.pod) {
                repulsions.count(key, [shift]);
            }
        }
        repulsions
    }

    fn count(&mut self, key: &'a Name, shifts: impl IntoIterator<Item = Shift<'a>>) {
        self.by_key.entry(key).or_insert_with(|| Domains::new(key)).count(shifts);
    }
}

/// The topology keys of the terms that keep the two pods apart. One that comes twice only costs time.
fn separating_keys<'a>(
    view: &ClusterView<'_>,
    one: &'a Pod,
    other: &'a Pod,
) -> impl Iterator<Item = &'a Name> {
    let terms_against = move |stating: &'a Pod, target: &'a Pod| {
        anti_affinity(stating).iter().filter(move |term| selects(view, &stating.meta.namespace, term, target))
    };
    terms_against(one, other).chain(terms_against(other, one)).map(|term| &term.topology_key).dedup()
}

fn anti_affinity(pod: &Pod) -> &[PodTerm] {
    pod.neighbours.as_ref().map_or(&[], |rules| &rules.anti_affinity)
}

/// The pods that have the labels that a term asks for, in any namespace that it may be about.
fn candidates<'a>(cluster: &'a ClusterState, home: &Name, term: &PodTerm) -> Vec<&'a Pod> {
    let Some(selector) = &term.label_selector else { return Vec::new() };
    if term.is_local() {
        return cluster.pods_matching(home, selector);
    }
    let may_apply =
        |namespace: &&Name| term.namespace_selector.is_some() || term.namespaces.contains(namespace);
    let namespaces = cluster.namespaces_with(Kind::Pod).filter(may_apply);
    namespaces.flat_map(|namespace| cluster.pods_matching(namespace, selector)).collect()
}

/// Whether a term, stated by a pod of the namespace `home`, is about this pod.
fn selects(view: &ClusterView<'_>, home: &Name, term: &PodTerm, pod: &Pod) -> bool {
    let namespace = &pod.meta.namespace;
    if !term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels)) {
        return false;
    }
    if term.is_local() {
        return namespace == home;
    }
    if term.namespaces.contains(namespace) {
        return true;
    }
    let Some(selector) = &term.namespace_selector else { return false };
    selector.is_empty() || selector.matches(&namespace_labels(view, namespace))
}

fn namespace_labels(view: &ClusterView<'_>, name: &Name) -> Labels {
    view.need(Kind::Namespace, Scope::All);
    match view.cluster.get::<Namespace>("", name) {
        Some(namespace) => namespace.meta.labels.clone(),
        None => Labels::from_iter([(keys::NAMESPACE_NAME, name.clone())]),
    }
}
