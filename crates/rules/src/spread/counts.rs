//! How many pods each domain of a constraint holds.

use std::collections::BTreeMap;

use decant_model::objects::{Node, Pod, Spread, Taint};
use decant_model::text::count;
use decant_model::{Name, keys};

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// Those that the scheduler enforces, and those that it only prefers.
pub fn constraints(pod: &Pod) -> impl Iterator<Item = &Spread> {
    pod.neighbours.iter().flat_map(|rules| &rules.spread).chain(&pod.needs.preferred_spread)
}

#[derive(Clone)]
pub struct Counts<'a> {
    pub(super) constraint: &'a Spread,
    /// Without the empty domains.
    pub(super) pods: BTreeMap<&'a Name, i32>,
    pub(super) empty: Vec<&'a Name>,
}

impl<'a> Counts<'a> {
    /// `pod` has the constraint.
    pub fn of(view: &ClusterView<'a>, pod: &Pod, constraint: &'a Spread) -> Self {
        let (cluster, key) = (view.cluster, &constraint.topology_key);
        let is_eligible = |node: &Node| is_eligible(view, pod, constraint, node);
        // The scheduler counts no pods for an empty selector.
        let selector = constraint.selector.iter().filter(|selector| !selector.is_empty());
        let matching = selector.flat_map(|selector| cluster.pods_matching(&pod.meta.namespace, selector));
        let homes = matching.filter(|other| other.is_active()).filter_map(|other| cluster.node_of(other));
        let mut pods = BTreeMap::new();
        for domain in homes.filter(|node| is_eligible(node)).filter_map(|node| node.meta.labels.get(key)) {
            *pods.entry(domain).or_default() += 1;
        }
        // Where no domain is fuller than the skew, an empty one changes nothing, and there may be thousands.
        let mut empty = Vec::new();
        if pods.values().any(|pods| *pods > constraint.max_skew) {
            let others = cluster.node_label_values(key).filter(|domain| !pods.contains_key(domain));
            empty.extend(others.filter(|domain| cluster.nodes_labelled(key, domain).any(is_eligible)));
            empty.sort();
            empty.dedup();
        }
        Self { constraint, pods, empty }
    }

    pub fn in_domain_of(&self, node: &Node) -> i32 {
        let domain = node.meta.labels.get(&self.constraint.topology_key);
        domain.and_then(|domain| self.pods.get(domain)).copied().unwrap_or(0)
    }

    /// Every domain, the emptiest first.
    pub(super) fn domains(&self) -> Vec<(&'a Name, i32)> {
        let empty = self.empty.iter().map(|domain| (*domain, 0));
        let mut all: Vec<_> = empty.chain(self.pods.iter().map(|(domain, pods)| (*domain, *pods))).collect();
        all.sort_by_key(|(_, pods)| *pods);
        all
    }

    /// How many pods the domains hold beyond what the constraint allows.
    pub(super) fn excess(&self) -> i32 {
        let fewest = if self.empty.is_empty() { self.pods.values().copied().min().unwrap_or(0) } else { 0 };
        let most = fewest.saturating_add(self.constraint.max_skew);
        self.pods.values().map(|pods| pods.saturating_sub(most).max(0)).sum()
    }

    /// As they would be with one pod moved.
    pub(super) fn after_move(&self, from: &'a Node, to: &'a Node) -> Self {
        let mut after = self.clone();
        let domain_of = |node: &'a Node| node.meta.labels.get(&self.constraint.topology_key);
        for (domain, change) in [(domain_of(to), 1), (domain_of(from), -1)] {
            let Some(domain) = domain else { continue };
            *after.pods.entry(domain).or_default() += change;
            after.empty.retain(|other| *other != domain);
        }
        after
    }
}

/// A zone whose nodes are all out is still missed. A single node that is leaving is not.
fn is_eligible(view: &ClusterView<'_>, pod: &Pod, constraint: &Spread, node: &Node) -> bool {
    let is_leaving = view.leaving_marker(node).is_some();
    let lets_it_on = |taint: &Taint| {
        !taint.bars_scheduling()
            || pod.needs.tolerates(taint)
            || keys::LAGGING_TAINTS.contains(&taint.key.as_str())
    };
    pod.needs.selects(node)
        && node.taints.iter().all(lets_it_on)
        && !(is_leaving && constraint.topology_key == keys::HOSTNAME)
}

/// The counts of each constraint that the workload's newest pod has.
pub(super) fn of_workload<'a>(view: &ClusterView<'a>, replicas: &WorkloadPods<'a>) -> Vec<Counts<'a>> {
    let active = replicas.pods.iter().copied().filter(|pod| pod.is_active());
    let Some(pod) = active.max_by_key(|pod| pod.meta.created) else { return Vec::new() };
    constraints(pod).map(|constraint| Counts::of(view, pod, constraint)).collect()
}

/// How many pods are too many, over all its constraints.
pub fn excess<'a>(view: &ClusterView<'a>, replicas: &WorkloadPods<'a>) -> i32 {
    of_workload(view, replicas).iter().map(Counts::excess).sum()
}

/// The first of its constraints that the workload does not meet.
pub fn breach<'a>(view: &ClusterView<'a>, replicas: &WorkloadPods<'a>) -> Option<Finding> {
    let counts = of_workload(view, replicas).into_iter().find(|counts| counts.excess() > 0)?;
    let domains = counts.domains();
    let ((emptiest, fewest), (fullest, most)) = (domains.first()?, domains.last()?);
    let Spread { topology_key, max_skew, .. } = counts.constraint;
    let message = format!(
        "by {topology_key}, {fullest} has {} and {emptiest} has {fewest}, though maxSkew is {max_skew}",
        count(*most, "pod")
    );
    let workload = &replicas.object;
    let remedy = match replicas.deployment() {
        Some(_) => Remedy::rebalance(workload)
            .note(format!("it needs room in {emptiest}, and no other preference that outweighs the spread")),
        None => Remedy::advice(format!("once {emptiest} has room, evict one of its pods in {fullest}")),
    };
    Some(Finding::new(Code::SpreadBroken, Severity::Warning, workload.clone(), message, remedy))
}
