//! The pods that stand for a manifest's replicas. There are only a few, however many replicas it asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use decant_model::objects::{Budget, Kind, ObjectRef, Pod, Twins};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::{Name, keys};

/// The ordinals by which budgets tell a StatefulSet's members apart, by namespace and set. Those that are given
/// by `pod-index` are under no set's name.
pub(super) struct NamedMembers(BTreeMap<(Name, Name), BTreeSet<i32>>);

impl NamedMembers {
    pub fn in_budgets_of(cluster: &ClusterState) -> Self {
        let mut named = BTreeMap::<_, BTreeSet<i32>>::new();
        for budget in cluster.all::<Budget>() {
            for (key, value) in budget.selector.iter().flat_map(|it| it.mentioned_labels()) {
                let member = match key.as_str() {
                    keys::POD_NAME => value.rsplit_once('-'),
                    keys::POD_INDEX => Some(("", value.as_str())),
                    _ => None,
                };
                if let Some((set, ordinal)) = member {
                    let ordinals = named.entry((budget.meta.namespace.clone(), set.into())).or_default();
                    ordinals.extend(ordinal.parse::<i32>());
                }
            }
        }
        Self(named)
    }

    fn of(&self, set: &ObjectRef) -> impl Iterator<Item = i32> {
        let keys = [set.name.clone(), Name::default()].map(|name| (set.namespace.clone(), name));
        keys.into_iter().filter_map(|key| self.0.get(&key)).flatten().copied()
    }
}

/// The members that a budget names, and two more, of which the second represents all the rest.
pub(super) fn of(
    cluster: &ClusterState,
    workload: &ObjectRef,
    template: &Pod,
    replicas: i32,
    named: &NamedMembers,
) -> Vec<Pod> {
    let set = cluster.controller_of(&template.meta).filter(|owner| owner.kind() == Kind::StatefulSet);
    let first = set.map_or(0, |set| set.first_ordinal);
    let ordinals = first..first.saturating_add(replicas);
    let named: BTreeSet<i32> =
        named.of(workload).filter(|it| set.is_some() && ordinals.contains(it)).collect();
    let others = ordinals.filter(|ordinal| !named.contains(ordinal)).take(2);

    let member = |ordinal: i32| {
        let mut pod = template.clone();
        if set.is_some() {
            pod.meta.name = format!("{}-{ordinal}", workload.name).into();
            let labels = pod.meta.labels.with(keys::POD_NAME, Some(pod.meta.name.clone()));
            pod.meta.labels = labels.with(keys::POD_INDEX, Some(ordinal.to_string().into()));
        } else {
            // Workloads of two kinds can share a name.
            pod.meta.name = format!("{}-{}-{ordinal}", workload.name, workload.short_kind()).into();
        }
        pod.meta.uid = format!("{}/{}", workload.namespace, pod.meta.name).into();
        pod
    };
    let mut pods: Vec<Pod> = named.iter().copied().chain(others).map(member).collect();
    let count = replicas - tally(&pods);
    if let Some(last) = pods.last_mut().filter(|_| count > 0) {
        last.represents = Some(Arc::new(Twins { count, by_node: Default::default(), nodes_to_ask: None }));
    }
    pods
}
