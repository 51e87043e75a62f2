//! Which pods the scheduler would delete to make room, as its DefaultPreemption plugin chooses them.

use std::cmp::Reverse;

use decant_model::objects::{Node, Phase, Pod};
use decant_model::state::ClusterState;
use foldhash::HashMap;

use super::filter::Filter;

/// The scheduler stops looking, too, once it has this many nodes to choose from.
const MOST_CANDIDATES: usize = 100;

pub(super) struct Candidate<'a> {
    pub node: &'a Node,
    pub victims: Vec<&'a Pod>,
    /// How many of the victims their budgets cannot spare. The scheduler avoids those, and no more.
    over_budget: usize,
}

pub(super) fn choose<'a>(
    filter: &Filter<'_, 'a>,
    nodes: impl Iterator<Item = &'a Node>,
) -> Option<Candidate<'a>> {
    let cluster = filter.view.cluster;
    let needs = &filter.pod.needs;
    if !needs.may_preempt || !cluster.may_have_priority_below(needs.priority) {
        return None;
    }
    if let Some(folding) = &cluster.folding {
        folding.note_preemption(needs.priority);
    }
    nodes.filter_map(|node| candidate(filter, node)).take(MOST_CANDIDATES).min_by_key(Candidate::cost)
}

/// Takes every pod of a lower priority off the node, and puts back as many as still leave room.
fn candidate<'a>(filter: &Filter<'_, 'a>, node: &'a Node) -> Option<Candidate<'a>> {
    let cluster = filter.view.cluster;
    let priority = filter.pod.needs.priority;
    if !filter.changes.load_on(node)?.has_priority_below(priority) {
        return None;
    }
    let is_lower = |pod: &&Pod| {
        pod.needs.priority < priority && pod.phase != Phase::Finished && !filter.changes.has_departed(pod)
    };
    let mut victims: Vec<&Pod> = cluster.pods_on(&node.meta.name).filter(is_lower).collect();
    if victims.is_empty() || !filter.fits_without(node, &victims) {
        return None;
    }
    victims.sort_by_key(|pod| (Reverse(pod.needs.priority), pod.meta.created));
    let (over_budget, within_budget) = split_by_budget(cluster, &victims);

    let mut reprieve = |pod: &Pod| {
        let others: Vec<&Pod> = victims.iter().copied().filter(|it| it.meta.uid != pod.meta.uid).collect();
        let is_spared = filter.fits_without(node, &others);
        if is_spared {
            victims = others;
        }
        is_spared
    };
    let over_budget = over_budget.into_iter().filter(|pod| !reprieve(pod)).count();
    for pod in within_budget {
        reprieve(pod);
    }
    Some(Candidate { node, victims, over_budget })
}

/// The pods whose deletion would break a budget, if they went in this order, and then the others.
fn split_by_budget<'a>(cluster: &ClusterState, pods: &[&'a Pod]) -> (Vec<&'a Pod>, Vec<&'a Pod>) {
    let mut allowances = HashMap::default();
    pods.iter().partition(|pod| {
        let mut breaks_one = false;
        for budget in cluster.budgets_of(pod) {
            let allowed = allowances.entry(&budget.meta.uid).or_insert(budget.stored.disruptions_allowed);
            *allowed = allowed.saturating_sub(1);
            breaks_one |= *allowed < 0;
        }
        breaks_one
    })
}

impl Candidate<'_> {
    fn cost(&self) -> impl Ord + use<> {
        let priorities = || self.victims.iter().map(|pod| pod.needs.priority);
        // Shifted to be positive, so that more victims never cost less.
        let sum: i64 = priorities().map(|priority| i64::from(priority) - i64::from(i32::MIN)).sum();
        let highest = priorities().max();
        let most_important = self.victims.iter().filter(|pod| Some(pod.needs.priority) == highest);
        let oldest = most_important.map(|pod| pod.meta.created).min();
        (self.over_budget, highest, sum, self.victims.len(), Reverse(oldest))
    }
}
