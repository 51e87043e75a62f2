//! Required pod affinity and anti-affinity, which works both ways.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::{Old, Placement};
use crate::cluster::Scope;
use crate::labels::{Labels, SelectorIndex};
use crate::model::{Kind, Namespace, Node, Phase, Pod, PodTerm};
use crate::survey::Survey;
use crate::{Name, keys};

/// Pods by the value of their node's topology label.
type Counts<'a> = HashMap<&'a Name, i32>;

/// A term, with the namespace of the pod that states it.
type Stated<'a> = (&'a Name, &'a PodTerm);

/// A term to count along, and the terms that a pod must all match to be counted.
type Question<'a> = (Stated<'a>, &'a [PodTerm]);

/// Where the pods stand that terms are about, counted once for the cluster as it is.
#[derive(Default)]
pub(super) struct Census<'a> {
    matches: RefCell<HashMap<Question<'a>, Rc<Counts<'a>>>>,
    repellers: OnceCell<Repellers<'a>>,
}

/// The anti-affinity of the pods that are running.
#[derive(Default)]
struct Repellers<'a> {
    terms: Vec<(Stated<'a>, Rc<Counts<'a>>)>,
    /// Positions in `terms` by the one namespace they apply to, or under `None`.
    index: HashMap<Option<&'a Name>, SelectorIndex<usize>>,
}

/// Counts along one topology key, with the simulation's changes on top.
struct Tally<'a> {
    key: &'a Name,
    standing: Rc<Counts<'a>>,
    changes: Counts<'a>,
}

impl<'a> Tally<'a> {
    fn new(term: &'a PodTerm, standing: Rc<Counts<'a>>) -> Self {
        Self { key: &term.topology_key, standing, changes: Counts::new() }
    }

    fn change(&mut self, node: &'a Node, by: i32) {
        count(&mut self.changes, self.key, node, by);
    }

    /// `None` if the node lacks the label.
    fn beside(&self, node: &Node) -> Option<i32> {
        let domain = node.meta.labels.get(self.key)?;
        Some(self.standing.get(domain).unwrap_or(&0) + self.changes.get(domain).unwrap_or(&0))
    }

    fn total(&self) -> i32 {
        self.standing.values().chain(self.changes.values()).sum()
    }
}

fn count<'a>(counts: &mut Counts<'a>, key: &str, node: &'a Node, by: i32) {
    if let Some(domain) = node.meta.labels.get(key) {
        *counts.entry(domain).or_default() += by;
    }
}

/// Which nodes other pods open or close to one pod.
pub(super) struct Neighbourhood<'a> {
    attractions: Vec<Tally<'a>>,
    /// The first pod of a group that attracts only itself may go anywhere.
    is_pioneer: bool,
    repulsions: Vec<Tally<'a>>,
}

impl<'a> Neighbourhood<'a> {
    pub fn around(placement: &Placement<'_, 'a>, pod: &'a Pod, old: Old) -> Self {
        let (survey, namespace) = (placement.survey, &pod.meta.namespace);
        let census = &survey.capacity.census;
        let matches_all =
            |terms: &[PodTerm], other: &Pod| terms.iter().all(|it| matches(survey, (namespace, it), other));
        let tally = |term: &'a PodTerm, together: &'a [PodTerm]| {
            let mut tally = Tally::new(term, census.matching(survey, (namespace, term), together));
            let changes = placement.changes(pod, old).filter(|(other, ..)| matches_all(together, other));
            changes.for_each(|(_, node, by)| tally.change(node, by));
            tally
        };

        // A neighbour attracts only if it matches every affinity term.
        let affinity = pod.neighbours.as_ref().map_or(&[][..], |rules| &rules.affinity);
        let attractions: Vec<_> = affinity.iter().map(|term| tally(term, affinity)).collect();
        let is_pioneer = attractions.iter().all(|tally| tally.total() == 0) && matches_all(affinity, pod);

        let mut repulsions: Vec<_> =
            anti_affinity(pod).map(|(_, it)| tally(it, std::slice::from_ref(it))).collect();
        for (stated, standing) in census.repelling(survey, pod) {
            let mut tally = Tally::new(stated.1, Rc::clone(standing));
            let changes = placement
                .changes(pod, old)
                .filter(|(other, ..)| anti_affinity(other).any(|it| it == *stated));
            changes.for_each(|(_, node, by)| tally.change(node, by));
            repulsions.push(tally);
        }
        Self { attractions, is_pioneer, repulsions }
    }

    pub fn objection(&self, node: &Node) -> Option<&'static str> {
        if !self
            .attractions
            .iter()
            .all(|tally| tally.beside(node).is_some_and(|pods| pods > 0 || self.is_pioneer))
        {
            Some("outside its pod affinity")
        } else if self.repulsions.iter().any(|tally| tally.beside(node).is_some_and(|pods| pods > 0)) {
            Some("closed by pod anti-affinity")
        } else {
            None
        }
    }
}

impl<'a> Census<'a> {
    /// The pods that match all of `together`, along the topology key of `stated`.
    fn matching(&self, survey: &Survey<'a>, stated: Stated<'a>, together: &'a [PodTerm]) -> Rc<Counts<'a>> {
        let (cluster, (namespace, term)) = (survey.cluster, stated);
        let mut known = self.matches.borrow_mut();
        Rc::clone(known.entry((stated, together)).or_insert_with(|| {
            let pods = match &term.label_selector {
                Some(selector) if is_local(term) => cluster.pods_matching(namespace, selector),
                Some(_) => cluster.all().collect(),
                None => Vec::new(),
            };
            let mut counts = Counts::new();
            for pod in
                pods.into_iter().filter(|pod| together.iter().all(|it| matches(survey, (namespace, it), pod)))
            {
                if let Some(node) = cluster.node_of(pod).filter(|_| pod.phase != Phase::Finished) {
                    count(&mut counts, &term.topology_key, node, 1);
                }
            }
            Rc::new(counts)
        }))
    }

    /// The running pods' terms that keep this pod away.
    fn repelling(&self, survey: &Survey<'a>, pod: &'a Pod) -> Vec<&(Stated<'a>, Rc<Counts<'a>>)> {
        let repellers = self.repellers.get_or_init(|| Repellers::of(survey));
        ([Some(&pod.meta.namespace), None].iter().filter_map(|scope| repellers.index.get(scope)))
            .flat_map(|index| index.candidates(&pod.meta.labels))
            .filter_map(|&position| repellers.terms.get(position))
            .filter(|(stated, _)| matches(survey, *stated, pod))
            .collect()
    }
}

impl<'a> Repellers<'a> {
    fn of(survey: &Survey<'a>) -> Self {
        let mut counts = HashMap::<Stated<'a>, Counts<'a>>::new();
        for pod in
            survey.cluster.all::<Pod>().filter(|pod| pod.neighbours.is_some() && pod.phase != Phase::Finished)
        {
            if let Some(node) = survey.cluster.node_of(pod) {
                anti_affinity(pod)
                    .for_each(|it| count(counts.entry(it).or_default(), &it.1.topology_key, node, 1));
            }
        }
        let mut repellers = Self::default();
        for ((namespace, term), counts) in counts {
            if let Some(selector) = &term.label_selector {
                let index = repellers.index.entry(is_local(term).then_some(namespace)).or_default();
                index.insert(selector, repellers.terms.len());
                repellers.terms.push(((namespace, term), Rc::new(counts)));
            }
        }
        repellers
    }
}

fn anti_affinity(pod: &Pod) -> impl Iterator<Item = Stated<'_>> {
    pod.neighbours.iter().flat_map(|rules| &rules.anti_affinity).map(|term| (&pod.meta.namespace, term))
}

fn is_local(term: &PodTerm) -> bool {
    term.namespaces.is_empty() && term.namespace_selector.is_none()
}

fn matches(survey: &Survey<'_>, (home, term): Stated<'_>, pod: &Pod) -> bool {
    let namespace = &pod.meta.namespace;
    let namespace_labels = || {
        survey.need(Kind::Namespace, Scope::All);
        let known = survey.cluster.get::<Namespace>("", namespace).map(|it| it.meta.labels.clone());
        known.unwrap_or_else(|| Labels::from_iter([(keys::NAMESPACE_NAME, namespace.clone())]))
    };
    term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
        && (is_local(term) && namespace == home
            || term.namespaces.contains(namespace)
            || term
                .namespace_selector
                .as_ref()
                .is_some_and(|it| it.is_empty() || it.matches(&namespace_labels())))
}
