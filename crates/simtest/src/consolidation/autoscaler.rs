//! A node autoscaler that acts as Karpenter was seen to. It uses none of Decant's rules.
//!
//! Every pod here takes one CPU, so room is counted in pods.

use std::collections::BTreeMap;

use decant_fixtures::node;
use decant_model::labels::Labels;
use decant_model::objects::{Budget, Node, Pod, Stored, Taint};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys, programs};
use decant_sim::cluster::SimCluster;

pub(super) const PODS_PER_NODE: i32 = 4;
const NODE_START: Period = Period::seconds(40);
/// How long the cluster must have been still before a node is consolidated.
const CALM: Period = Period::seconds(20);
const EVICTION_RETRY: Period = Period::seconds(5);

#[derive(Default)]
pub(super) struct Autoscaler {
    /// Set to show what the mark on a handed-over pod prevents.
    pub ignores_marks: bool,
    pub bought: usize,
    pub removed: usize,
    /// When it last had something to do.
    pub busy_at: Timestamp,
    /// The nodes that are on their way, with when each joins.
    ordered: Vec<(Name, Timestamp)>,
    /// When each pod's eviction was last asked for, by UID.
    asked_at: BTreeMap<Name, Timestamp>,
}

pub(super) fn pool_node(name: &str) -> Node {
    let mut node = node(name);
    node.meta.labels = Labels::from_iter([(keys::HOSTNAME, name), (keys::NODE_POOL, "default")]);
    node
}

fn is_leaving(node: &Node) -> bool {
    node.has_taint(programs::KARPENTER.taint)
}

fn free_room(cluster: &ClusterState, node: &Node) -> i32 {
    PODS_PER_NODE - tally(cluster.pods_on(&node.meta.name))
}

impl Autoscaler {
    /// `is_held` asks admission about an eviction.
    pub fn tick(&mut self, cluster: &mut SimCluster, is_held: impl Fn(&mut SimCluster, &Pod) -> bool) {
        let now = cluster.now();
        for (name, _) in self.ordered.extract_if(.., |(_, joins_at)| *joins_at <= now) {
            cluster.put(pool_node(&name));
        }
        self.provision(cluster.state(), now);
        let leaving: Vec<Name> = cluster
            .state()
            .all::<Node>()
            .filter(|it| is_leaving(it))
            .map(|it| it.meta.name.clone())
            .collect();
        for name in &leaving {
            self.terminate(cluster, name, &is_held);
        }
        let has_unready_pods = cluster.state().all::<Pod>().any(|pod| !pod.is_ready());
        if has_unready_pods || !leaving.is_empty() || !self.ordered.is_empty() {
            self.busy_at = now;
        } else if CALM.after(self.busy_at) <= now {
            self.consolidate(cluster);
        }
    }

    /// The mark's duration counts from the pod's start.
    fn is_protected(&self, pod: &Pod, now: Timestamp) -> bool {
        let protection =
            pod.meta.annotations.get(keys::DO_NOT_DISRUPT).and_then(|it| it.parse::<Period>().ok());
        !self.ignores_marks && protection.is_some_and(|it| it.after(pod.started.unwrap_or_default()) > now)
    }

    /// It finds room for the pods that have no node, and for every live pod of a node that it is removing.
    fn provision(&mut self, cluster: &ClusterState, now: Timestamp) {
        let needs_room = |pod: &&Pod| match cluster.node_of(pod) {
            None => true,
            Some(node) => is_leaving(node) && pod.is_active() && !self.is_protected(pod, now),
        };
        let demand = tally(cluster.all::<Pod>().filter(needs_room));
        let staying = cluster.all::<Node>().filter(|node| !is_leaving(node));
        let room: i32 = staying.map(|node| free_room(cluster, node)).sum();
        if demand > room + tally(&self.ordered) * PODS_PER_NODE {
            self.bought += 1;
            self.ordered.push((format!("bought-{}", self.bought).into(), NODE_START.after(now)));
        }
    }

    fn consolidate(&mut self, cluster: &mut SimCluster) {
        let (state, now) = (cluster.state(), cluster.now());
        let all_room: i32 = state.all::<Node>().map(|node| free_room(state, node)).sum();
        let may_move = |pod: &Pod| {
            let is_open = |budget: &&Budget| budget.stored.disruptions_allowed > 0;
            !self.is_protected(pod, now) && state.budgets_of(pod).iter().all(is_open)
        };
        let candidates = state.all::<Node>().filter(|node| state.pods_on(&node.meta.name).all(may_move));
        let emptiest = candidates.max_by_key(|node| (free_room(state, node), &node.meta.name));
        let Some(name) = emptiest.filter(|_| all_room >= PODS_PER_NODE).map(|node| node.meta.name.clone())
        else {
            return;
        };
        cluster.edit_node(&name, |node| {
            node.taints.push(Taint {
                key: programs::KARPENTER.taint.into(),
                effect: "NoSchedule".into(),
                ..Taint::default()
            });
            node.meta.deleted = Some(now);
        });
    }

    fn terminate(
        &mut self,
        cluster: &mut SimCluster,
        name: &Name,
        is_held: impl Fn(&mut SimCluster, &Pod) -> bool,
    ) {
        let now = cluster.now();
        let pods: Vec<Pod> = cluster.state().pods_on(name).cloned().collect();
        if pods.is_empty() {
            self.removed += 1;
            return cluster.retire(name);
        }
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            let is_due =
                self.asked_at.get(&pod.meta.uid).is_none_or(|time| EVICTION_RETRY.after(*time) <= now);
            if is_due && !self.is_protected(pod, now) {
                self.asked_at.insert(pod.meta.uid.clone(), now);
                if !is_held(cluster, pod) && cluster.spend_budget(pod).is_ok() {
                    cluster.delete_pod(&pod.key());
                }
            }
        }
    }
}
