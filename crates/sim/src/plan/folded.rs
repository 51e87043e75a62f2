//! A copy of the cluster in which one pod represents the many of a large ReplicaSet that a drain only counts.
//!
//! A drain counts a pod's siblings at every step. Unfolded, the plans of all nodes would cost the square of a
//! workload's size.

use decant_model::labels::Labels;
use decant_model::objects::{EndpointSlice, Key, Kind, Meta, Node, Pod, Service, Stored, Twins, Workload};
use decant_model::quantity::tally;
use decant_model::state::{ClusterState, Folding};
use decant_model::time::Timestamp;
use decant_model::{Name, keys, marks};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

/// Fewer twins than this cost less to count than to fold.
pub(super) const FEWEST_TWINS: usize = 32;

pub(super) struct Folded<'a> {
    cluster: ClusterState,
    crowds: Vec<Crowd<'a>>,
    /// The positions of the crowds that have pods on each node.
    crowds_by_node: HashMap<&'a Name, Vec<usize>>,
    lowest_priority: i32,
}

/// The twins of one ReplicaSet: pods that serve, on nodes that are staying, and that differ only in who they are.
struct Crowd<'a> {
    /// In order of name.
    pods: Vec<&'a Pod>,
    by_node: HashMap<&'a Name, Vec<&'a Pod>>,
    /// Those in whose slices they all are.
    services: Vec<&'a Service>,
    /// What [`Twins::nodes_to_ask`] would be if every pod were hidden.
    nodes_to_ask: Option<Vec<&'a Name>>,
}

impl<'a> Folded<'a> {
    /// `None` if no pod on these nodes has enough twins.
    pub fn of(view: &ClusterView<'a>, groups: &[Vec<Name>], fewest_twins: usize) -> Option<Self> {
        let real = view.cluster;
        let owners: Vec<&Workload> = match groups {
            [nodes] => {
                let pods = nodes.iter().flat_map(|node| real.pods_on(node));
                pods.filter_map(|pod| real.controller_of(&pod.meta)).unique_by(|it| &it.meta.uid).collect()
            }
            _ => real.objects(Kind::ReplicaSet).filter_map(|object| object.as_workload()).collect(),
        };
        let crowds: Vec<Crowd<'a>> =
            owners.into_iter().filter_map(|owner| Crowd::of(view, owner, fewest_twins)).collect();
        let lowest_priority =
            crowds.iter().flat_map(|crowd| &crowd.pods).map(|pod| pod.needs.priority).min()?;

        let mut cluster = real.overlay();
        cluster.flatten();
        let mut crowds_by_node = HashMap::<_, Vec<_>>::default();
        for (position, crowd) in crowds.iter().enumerate() {
            crowd.hide(&mut cluster);
            crowd.show(&mut cluster, &[]);
            for node in crowd.by_node.keys() {
                crowds_by_node.entry(*node).or_default().push(position);
            }
        }
        Some(Self { cluster, crowds, crowds_by_node, lowest_priority })
    }

    /// The folded cluster, with the pods of these nodes as they really are.
    pub fn around(&self, nodes: &[Name]) -> ClusterState {
        let mut cluster = self.cluster.overlay();
        cluster.folding = Some(Folding::new(self.lowest_priority));
        let positions = nodes.iter().filter_map(|node| self.crowds_by_node.get(node)).flatten().unique();
        for crowd in positions.filter_map(|position| self.crowds.get(*position)) {
            crowd.show(&mut cluster, nodes);
        }
        cluster
    }
}

impl<'a> Crowd<'a> {
    fn of(view: &ClusterView<'a>, owner: &Workload, fewest_twins: usize) -> Option<Self> {
        let cluster = view.cluster;
        let namespace = &owner.meta.namespace;
        let is_large = usize::try_from(owner.desired()).is_ok_and(|desired| desired >= fewest_twins);
        if owner.kind() != Kind::ReplicaSet || !is_large {
            return None;
        }
        let mut pods = cluster.pods_owned_by(namespace, &owner.meta.uid);
        let replicas = WorkloadPods::of(cluster, pods.first()?, view.now);
        // The marks of a move tell its pods apart by name and by age.
        if !replicas.handovers().is_empty() || replicas.workload.is_some_and(|it| marks::is_marked(&it.meta))
        {
            return None;
        }

        let knows_slices = cluster.knows(Kind::EndpointSlice, namespace);
        pods.retain(|pod| (replicas.serves(pod) || !knows_slices) && is_ordinary(view, &replicas, pod));
        let first = *pods.first()?;
        let likeness = without_identity(first);
        pods.retain(|pod| without_identity(pod) == likeness);
        if pods.len() < fewest_twins {
            return None;
        }

        let mut by_node = HashMap::<_, Vec<_>>::default();
        for pod in &pods {
            by_node.entry(pod.node.as_ref()?).or_default().push(*pod);
        }
        let mut services = cluster.services_of(first);
        services.retain(|service| knows_slices && service.meta.deleted.is_none());
        let nodes_to_ask = nodes_to_ask(cluster, first, &by_node);
        Some(Self { pods, by_node, services, nodes_to_ask })
    }

    fn hide(&self, cluster: &mut ClusterState) {
        for pod in &self.pods {
            cluster.hide(pod);
        }
        let uids: HashSet<&Name> = self.pods.iter().map(|pod| &pod.meta.uid).collect();
        let slices = self.services.iter().flat_map(|service| cluster.slices_of(service));
        let keys: Vec<Key> = slices.map(Stored::key).collect();
        for key in keys {
            let Some(mut slice) = cluster.remove(&key).as_ref().and_then(EndpointSlice::within).cloned()
            else {
                continue;
            };
            slice.serving.retain(|uid| !uids.contains(uid));
            if !slice.serving.is_empty() {
                cluster.apply(slice.into());
            }
        }
    }

    /// Puts back the pods of these nodes, and one more to represent the rest.
    fn show(&self, cluster: &mut ClusterState, nodes: &[Name]) {
        let mut shown: Vec<Pod> =
            nodes.iter().filter_map(|node| self.by_node.get(node)).flatten().copied().cloned().collect();
        let is_elsewhere = |pod: &&&Pod| !nodes.contains(&pod.node_name());
        if let Some(representative) = self.pods.iter().find(is_elsewhere) {
            let twins = self.twins_of(representative, nodes);
            shown.push(Pod { represents: Some(twins.into()), ..Pod::clone(representative) });
        }
        for service in &self.services {
            cluster.apply(self.slice_of(service, &shown).into());
        }
        for pod in shown {
            cluster.reveal(pod);
        }
    }

    fn twins_of(&self, representative: &Pod, shown_nodes: &[Name]) -> Twins {
        let hidden = self.by_node.iter().filter(|(node, _)| !shown_nodes.contains(node));
        let count_on = |(node, pods): (&&Name, &Vec<&Pod>)| {
            let has_representative = representative.node.as_ref() == Some(node);
            (Name::clone(node), tally(pods) - i32::from(has_representative))
        };
        let by_node: HashMap<Name, i32> = hidden.map(count_on).filter(|(_, pods)| *pods > 0).collect();
        let with_shown = |others: &Vec<&Name>| {
            let shown = shown_nodes.iter().chain(&representative.node);
            others.iter().copied().chain(shown).sorted().dedup().cloned().collect()
        };
        Twins {
            count: by_node.values().sum(),
            by_node,
            nodes_to_ask: self.nodes_to_ask.as_ref().map(with_shown),
        }
    }

    fn slice_of(&self, service: &Service, pods: &[Pod]) -> EndpointSlice {
        let first = self.pods.first().map(|pod| pod.meta.name.as_str()).unwrap_or_default();
        let name = Name::from(format!("{}/{first}", service.meta.name));
        let labels = Labels::default().with(keys::SERVICE_NAME, Some(service.meta.name.clone()));
        let namespace = service.meta.namespace.clone();
        EndpointSlice {
            meta: Meta { uid: name.clone(), name, namespace, labels, ..Meta::default() },
            serving: pods.iter().map(|pod| pod.meta.uid.clone()).collect(),
        }
    }
}

/// See [`Twins::nodes_to_ask`]. The list pays only if most nodes have a twin.
fn nodes_to_ask<'a>(
    cluster: &'a ClusterState,
    twin: &Pod,
    by_node: &HashMap<&Name, Vec<&Pod>>,
) -> Option<Vec<&'a Name>> {
    let is_by_host =
        twin.neighbours.as_ref()?.anti_affinity.iter().any(|it| it.topology_key == keys::HOSTNAME);
    let has_own_hostname = |name: &&Name| {
        let hostname = cluster.node(name).and_then(|node| node.meta.labels.get(keys::HOSTNAME));
        hostname.is_some_and(|hostname| cluster.nodes_labelled(keys::HOSTNAME, hostname).count() == 1)
    };
    // Counting every node for each small crowd would cost more than the list saves.
    let twice_as_many = 2 * by_node.len();
    let are_on_most_nodes = || cluster.all::<Node>().take(twice_as_many + 1).count() <= twice_as_many;
    if !is_by_host || !are_on_most_nodes() || !by_node.keys().all(has_own_hostname) {
        return None;
    }
    let is_to_ask = |node: &&Node| {
        !by_node.contains_key(&node.meta.name)
            || !twin.needs.selects(node)
            || !twin.needs.tolerates_taints_of(node)
    };
    Some(cluster.all::<Node>().filter(is_to_ask).map(|node| &node.meta.name).collect())
}

/// Whether nothing is under way with the pod, and nothing ties it to another.
fn is_ordinary(view: &ClusterView<'_>, replicas: &WorkloadPods<'_>, pod: &Pod) -> bool {
    let mut budgets = view.cluster.budgets_of(pod).into_iter();
    replicas.is_available(pod)
        && pod.has_ready_condition()
        && pod.node.is_some()
        && !view.is_on_leaving_node(pod)
        && pod.claims.is_empty()
        && !marks::is_marked(&pod.meta)
        && budgets.all(|budget| !budget.disrupted.contains_key(&pod.meta.name))
}

fn without_identity(pod: &Pod) -> Pod {
    let meta =
        Meta { name: Name::default(), uid: Name::default(), created: Timestamp::MIN, ..pod.meta.clone() };
    Pod { meta, node: None, ready_since: None, started: None, ..pod.clone() }
}

#[cfg(test)]
mod tests;
