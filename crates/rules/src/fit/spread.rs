//! Topology spread constraints.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Node, Pod, Spread};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use foldhash::HashMap;

use super::node::{Objection, Shift};

/// How full each domain is, for each of a pod's constraints.
pub(super) struct Skew<'a>(Vec<DomainLimit<'a>>);

struct DomainLimit<'a> {
    key: &'a Name,
    pods: HashMap<&'a Name, i32>,
    /// The most matching pods that a domain may hold before it takes this one.
    most: i32,
}

impl<'a> Skew<'a> {
    /// The nodes in `draining` are taken to be cordoned.
    pub fn around(
        cluster: &'a ClusterState,
        pod: &'a Pod,
        shifts: &[Shift<'a>],
        draining: &BTreeSet<&Name>,
    ) -> Self {
        let limit = |spread: &'a Spread| {
            let is_eligible = |node: &Node| is_eligible(pod, spread, node, draining);
            DomainLimit::new(cluster, pod, spread, shifts, is_eligible)
        };
        Self(constraints(pod).iter().map(limit).collect())
    }

    pub fn objection(&self, node: &Node) -> Option<Objection<'static>> {
        let admits = |limit: &DomainLimit<'_>| {
            let domain = node.meta.labels.get(limit.key);
            domain.is_some_and(|domain| limit.pods.get(domain).copied().unwrap_or(0) <= limit.most)
        };
        (!self.0.iter().all(admits)).then_some(Objection::Spread)
    }
}

fn constraints(pod: &Pod) -> &[Spread] {
    pod.neighbours.as_ref().map_or(&[], |rules| &rules.spread)
}

/// Whether a constraint counts this node. A cordoned one still counts, unless the constraint honours taints.
fn is_eligible(pod: &Pod, spread: &Spread, node: &Node, draining: &BTreeSet<&Name>) -> bool {
    let has_every_key = constraints(pod).iter().all(|other| node.meta.labels.has(&other.topology_key));
    let is_tolerated = || {
        pod.needs.tolerates_taints_of(node) && (pod.tolerates_cordon() || !draining.contains(&node.meta.name))
    };
    has_every_key
        && (!spread.honours_affinity || pod.needs.selects(node))
        && (!spread.honours_taints || is_tolerated())
}

impl<'a> DomainLimit<'a> {
    fn new(
        cluster: &'a ClusterState,
        pod: &'a Pod,
        spread: &'a Spread,
        shifts: &[Shift<'a>],
        is_eligible: impl Fn(&Node) -> bool,
    ) -> Self {
        let key = &spread.topology_key;
        let namespace = &pod.meta.namespace;
        let mut pods = HashMap::<&Name, i32>::default();
        // The scheduler counts no pods for an empty selector.
        if let Some(selector) = spread.selector.as_ref().filter(|selector| !selector.is_empty()) {
            let matching = cluster.pods_matching(namespace, selector);
            let bound = matching.into_iter().flat_map(|other| Shift::of_bound(cluster, other));
            let is_selected =
                |other: &Pod| other.meta.namespace == *namespace && selector.matches(&other.meta.labels);
            let shifted = shifts.iter().copied().filter(|shift| is_selected(shift.pod));
            for shift in bound.chain(shifted).filter(|shift| shift.pod.is_active() && is_eligible(shift.node))
            {
                if let Some(domain) = shift.node.meta.labels.get(key) {
                    *pods.entry(domain).or_default() += shift.by;
                }
            }
        }

        let mut other_domains = cluster.node_label_values(key).filter(|domain| !pods.contains_key(domain));
        let has_empty_domain =
            other_domains.any(|domain| cluster.nodes_labelled(key, domain).any(&is_eligible));
        let fewest = if has_empty_domain || tally(&pods) < spread.min_domains {
            0
        } else {
            pods.values().copied().min().unwrap_or(0)
        };
        let counts_itself =
            spread.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels));
        let most = fewest.saturating_add(spread.max_skew).saturating_sub(counts_itself.into());
        Self { key, pods, most }
    }
}
