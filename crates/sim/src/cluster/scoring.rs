//! Which of the open nodes the scheduler prefers, by the default plugins and their weights.
//!
//! Of a pod's own preferences the model keeps only its spread, and it keeps no node's images. Chance stands in for those.
//! It counts siblings one by one, so it does not suit a folded cluster.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Node, Object, Pod};
use decant_model::state::ClusterState;
use decant_rules::fit::Placement;
use decant_rules::spread::{self, Counts};
use decant_rules::view::ClusterView;
use fastrand::Rng;
use foldhash::HashMap;
use itertools::Itertools;

/// The real scheduler scores only a sample of a large cluster's nodes too.
const MOST_SCORED: usize = 12;

const TAINT_WEIGHT: f64 = 3.0;
const SPREAD_WEIGHT: f64 = 2.0;
/// The `maxSkew` of the two spread constraints that a pod has by default.
const HOST_SKEW: f64 = 3.0;
const ZONE_SKEW: f64 = 5.0;
/// The most that chance adds to a score. Each plugin gives at most 1, before its weight.
const CHANCE: f64 = 0.1;

/// What a pod that requests none is scored as using, in thousandths.
const NOMINAL_REQUESTS: [(&str, f64); 2] = [("cpu", 100.0), ("memory", 200.0 * 1024.0 * 1024.0 * 1000.0)];

pub(super) struct Scoring {
    chance: Option<Rng>,
    /// Kept in order, so that placing a pod does not look at every node.
    ranking: BTreeSet<Rank>,
    ranks: HashMap<Name, Rank>,
}

/// How likely a node is to win, whatever the pod. The least is the likeliest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    asks_to_be_avoided: bool,
    thousandths_used: u32,
    node: Name,
}

impl Scoring {
    pub fn new(cluster: &ClusterState, seed: u64) -> Self {
        let chance = (seed != 0).then(|| Rng::with_seed(seed));
        let mut scoring = Self { chance, ranking: BTreeSet::new(), ranks: HashMap::default() };
        for node in cluster.all::<Node>() {
            scoring.rank(cluster, &node.meta.name);
        }
        scoring
    }

    pub fn observe<'o>(&mut self, cluster: &ClusterState, changed: impl Iterator<Item = &'o Object>) {
        let nodes = changed.filter_map(|object| match object {
            Object::Node(node) => Some(&node.meta.name),
            Object::Pod(pod) => pod.node.as_ref(),
            _ => None,
        });
        for name in nodes.dedup() {
            self.rank(cluster, name);
        }
    }

    fn rank(&mut self, cluster: &ClusterState, name: &Name) {
        if let Some(old) = self.ranks.remove(name) {
            self.ranking.remove(&old);
        }
        let Some(node) = cluster.node(name) else { return };
        let [cpu, memory] = shares_used(cluster, node, None);
        let rank = Rank {
            asks_to_be_avoided: node.taints.iter().any(|taint| taint.is_a_preference()),
            thousandths_used: ((cpu + memory) * 500.0) as u32,
            node: name.clone(),
        };
        self.ranking.insert(rank.clone());
        self.ranks.insert(name.clone(), rank);
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if let Some(random) = &mut self.chance {
            random.shuffle(items);
        }
    }

    /// `None` if no node is open to the pod as things stand.
    pub fn choose<'a>(&mut self, view: &ClusterView<'a>, pod: &'a Pod) -> Option<Name> {
        let cluster = view.cluster;
        let placement = Placement::as_scheduler(view);
        let ranked = self.ranking.iter().filter_map(|rank| cluster.node(&rank.node));
        let mut open: Vec<&Node> = Vec::new();
        for node in placement.open_among(pod, ranked).take(MOST_SCORED) {
            // The taint outweighs all else, and every node after this one has it too.
            if is_avoided(pod, node) && open.iter().any(|earlier| !is_avoided(pod, earlier)) {
                break;
            }
            open.push(node);
        }

        let spread = match spread::constraints(pod).next() {
            Some(_) => own_spread_scores(view, pod, &open),
            None => default_spread_scores(cluster, pod, &open),
        };
        let mut best: Option<(f64, &Node)> = None;
        for (node, spread) in open.into_iter().zip(spread) {
            let [cpu, memory] = shares_used(cluster, node, Some(pod));
            let least_allocated = 1.0 - (cpu + memory) / 2.0;
            let balanced = 1.0 - (cpu - memory).abs() / 2.0;
            let untainted = if is_avoided(pod, node) { 0.0 } else { 1.0 };
            let chance = self.chance.as_mut().map_or(0.0, |random| random.f64() * CHANCE);
            let score =
                TAINT_WEIGHT * untainted + SPREAD_WEIGHT * spread + least_allocated + balanced + chance;
            if best.is_none_or(|(highest, _)| score > highest) {
                best = Some((score, node));
            }
        }
        best.map(|(_, node)| node.meta.name.clone())
    }
}

fn is_avoided(pod: &Pod, node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.is_a_preference() && !pod.needs.tolerates(taint))
}

/// The shares of its processors and of its memory that the node's pods request, with this one among them.
fn shares_used(cluster: &ClusterState, node: &Node, newcomer: Option<&Pod>) -> [f64; 2] {
    let load = cluster.load_on(&node.meta.name);
    let pods = load.map_or(0, |load| load.pods) + i32::from(newcomer.is_some());
    NOMINAL_REQUESTS.map(|(resource, nominal)| {
        let present = load.map_or(0, |load| load.requested(resource).0);
        let added = newcomer.map_or(0, |pod| pod.needs.requests.get(resource).0);
        let requested = (present as f64 + added as f64).max(f64::from(pods) * nominal);
        (requested / node.allocatable.get(resource).0.max(1) as f64).min(1.0)
    })
}

/// For each node, 1 where the pod has the fewest siblings on the node and in its zone, and less elsewhere.
fn default_spread_scores(cluster: &ClusterState, pod: &Pod, open: &[&Node]) -> Vec<f64> {
    let is_replica = cluster.controller_of(&pod.meta).is_some();
    let (true, Some(owner), [_, _, ..]) = (is_replica, &pod.meta.controller, open) else {
        return vec![1.0; open.len()];
    };
    let siblings = cluster.pods_owned_by(&pod.meta.namespace, &owner.uid);
    let homes: Vec<&Node> =
        siblings.into_iter().filter(|it| it.is_active()).filter_map(|it| cluster.node_of(it)).collect();
    let by_host = homes.iter().counts_by(|home| &home.meta.name);
    let by_zone = homes.iter().counts_by(|home| home.zone());
    let zones = open.iter().map(|node| node.zone()).unique().count();

    let crowding = |siblings: Option<&usize>, domains, skew| {
        crowding(siblings.copied().unwrap_or(0) as f64, domains, skew)
    };
    let total = |node: &&Node| {
        let of_host = crowding(by_host.get(&node.meta.name), open.len(), HOST_SKEW);
        let of_zone = node.zone().map_or(0.0, |zone| crowding(by_zone.get(&Some(zone)), zones, ZONE_SKEW));
        (of_host + of_zone).round()
    };
    normalised(&open.iter().map(total).collect_vec())
}

/// The same by the pod's own constraints, which stand in place of the default ones.
fn own_spread_scores<'a>(view: &ClusterView<'a>, pod: &'a Pod, open: &[&Node]) -> Vec<f64> {
    let mut totals = vec![0.0; open.len()];
    for constraint in &pod.needs.preferred_spread {
        let counts = Counts::of(view, pod, constraint);
        let domains = open.iter().map(|node| node.meta.labels.get(&constraint.topology_key)).unique().count();
        for (total, node) in totals.iter_mut().zip(open) {
            *total += crowding(counts.in_domain_of(node).into(), domains, constraint.max_skew.into());
        }
    }
    normalised(&totals.into_iter().map(f64::round).collect_vec())
}

fn crowding(pods: f64, domains: usize, skew: f64) -> f64 {
    pods * (domains as f64 + 2.0).ln() + skew - 1.0
}

fn normalised(totals: &[f64]) -> Vec<f64> {
    match totals.iter().copied().minmax().into_option() {
        Some((least, most)) if most > 0.0 => {
            totals.iter().map(|total| (most + least - total) / most).collect()
        }
        _ => vec![1.0; totals.len()],
    }
}
