//! Topology spread constraints.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::{Old, Placement};
use crate::Name;
use crate::labels::Labels;
use crate::model::{Node, NodeSelector, Pod, Spread, Toleration};

/// The eligible nodes in each domain, kept for all constraints that find the same nodes eligible.
#[derive(Default)]
pub(super) struct Domains<'a>(RefCell<HashMap<Eligibility<'a>, Rc<HashMap<&'a Name, usize>>>>);

/// All that decides which nodes a constraint counts.
#[derive(PartialEq, Eq, Hash)]
struct Eligibility<'a> {
    key: &'a Name,
    /// A node must carry the keys of all the pod's constraints.
    all_keys: Vec<&'a Name>,
    affinity: Option<(&'a Labels, &'a Option<NodeSelector>)>,
    tolerations: Option<&'a [Toleration]>,
}

/// How full each domain is, for each of a pod's constraints.
pub(super) struct Skew<'a>(Vec<Limit<'a>>);

struct Limit<'a> {
    key: &'a Name,
    counts: HashMap<&'a Name, i32>,
    /// The most matching pods that a domain may hold before it takes this one.
    most: i32,
}

impl<'a> Skew<'a> {
    pub fn around(placement: &Placement<'_, 'a>, pod: &'a Pod, old: Old) -> Self {
        let all = pod.neighbours.as_ref().map_or(&[][..], |rules| &rules.spread);
        Self(all.iter().map(|spread| Limit::new(placement, pod, old, spread, all)).collect())
    }

    pub fn objection(&self, node: &Node) -> Option<&'static str> {
        let admits = |limit: &Limit<'_>| {
            node.meta
                .labels
                .get(limit.key)
                .is_some_and(|it| *limit.counts.get(it).unwrap_or(&0) <= limit.most)
        };
        (!self.0.iter().all(admits)).then_some("closed by topology spread")
    }
}

impl<'a> Limit<'a> {
    fn new(
        placement: &Placement<'_, 'a>,
        pod: &'a Pod,
        old: Old,
        spread: &'a Spread,
        all: &'a [Spread],
    ) -> Self {
        let (survey, needs, key) = (placement.survey, &pod.needs, &spread.topology_key);
        let standing_domain = |node: &'a Node| {
            let is_eligible = all.iter().all(|other| node.meta.labels.has(&other.topology_key))
                && (!spread.honours_affinity || needs.selects(node))
                && (!spread.honours_taints || needs.tolerates_taints_of(node));
            node.meta.labels.get(key).filter(|_| is_eligible)
        };
        // A cordoned node is still a domain, unless the constraint honours taints.
        let minds_cordon = spread.honours_taints && !pod.tolerates_cordon();
        let domain = |node: &'a Node| {
            standing_domain(node).filter(|_| !(minds_cordon && placement.draining.contains(&node.meta.name)))
        };

        let mut counts = HashMap::<&Name, i32>::new();
        // The scheduler counts no pods for an empty selector.
        if let Some(selector) = spread.selector.as_ref().filter(|selector| !selector.is_empty()) {
            let namespace = &pod.meta.namespace;
            let standing = survey.cluster.pods_matching(namespace, selector).into_iter();
            let standing = standing.filter_map(|other| Some((other, survey.cluster.node_of(other)?, 1)));
            let changes = placement.changes(pod, old);
            let changes = changes
                .filter(|(it, ..)| it.meta.namespace == *namespace && selector.matches(&it.meta.labels));
            for (_, node, by) in standing.chain(changes).filter(|(other, ..)| other.is_active()) {
                if let Some(domain) = domain(node) {
                    *counts.entry(domain).or_default() += by;
                }
            }
        }

        let eligibility = Eligibility {
            key,
            all_keys: all.iter().map(|other| &other.topology_key).collect(),
            affinity: spread.honours_affinity.then_some((&needs.node_selector, &needs.node_affinity)),
            tolerations: spread.honours_taints.then_some(&needs.tolerations),
        };
        let mut known = survey.capacity.domains.0.borrow_mut();
        let sizes = known.entry(eligibility).or_insert_with(|| {
            Rc::new(sizes(survey.capacity.nodes().iter().filter_map(|node| standing_domain(node))))
        });
        let cordoned =
            placement.draining.iter().filter_map(|name| survey.cluster.node(name)).filter(|_| minds_cordon);
        let lost = self::sizes(cordoned.filter_map(standing_domain));
        let domains =
            sizes.len() - lost.iter().filter(|(domain, nodes)| sizes.get(*domain) == Some(nodes)).count();

        let has_empty_domain =
            counts.len() < domains || i32::try_from(domains).is_ok_and(|it| it < spread.min_domains);
        let fewest = if has_empty_domain { 0 } else { counts.values().copied().min().unwrap_or(0) };
        let counts_itself =
            spread.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels));
        Self {
            key,
            counts,
            most: fewest.saturating_add(spread.max_skew).saturating_sub(counts_itself.into()),
        }
    }
}

fn sizes<'a>(domains: impl Iterator<Item = &'a Name>) -> HashMap<&'a Name, usize> {
    let mut sizes = HashMap::new();
    domains.for_each(|domain| *sizes.entry(domain).or_default() += 1);
    sizes
}
