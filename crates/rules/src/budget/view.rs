//! A budget beside the pods that it covers.

use std::cell::OnceCell;

use decant_model::keys;
use decant_model::objects::{Budget, BudgetStatus, Key, Kind, Object, Pod, Stored, head_count};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use foldhash::HashMap;

use super::status::{Computed, SyncFailure, compute};
use crate::workload::WorkloadPods;

/// A budget with everything that follows from the pods it covers.
pub struct BudgetView<'a> {
    pub budget: &'a Budget,
    pub pods: Vec<&'a Pod>,
    pub computed: Result<Computed, SyncFailure>,
    cluster: &'a ClusterState,
    full_strength: OnceCell<i32>,
}

impl<'a> BudgetView<'a> {
    pub(crate) fn new(cluster: &'a ClusterState, budget: &'a Budget, now: Timestamp) -> Self {
        let pods = cluster.pods_covered_by(budget);
        let computed = compute(cluster, budget, &pods, now);
        Self { budget, pods, computed, cluster, full_strength: OnceCell::new() }
    }

    /// How many healthy pods it would count with every workload at full strength.
    pub fn full_strength(&self) -> i32 {
        *self.full_strength.get_or_init(|| {
            let cluster = self.cluster;
            let mut strengths = HashMap::default();
            for pod in &self.pods {
                let strength: &mut i32 = strengths.entry(WorkloadPods::id_of(cluster, pod)).or_default();
                match cluster.workload_of(pod).and_then(|workload| workload.replicas) {
                    Some(replicas) if covers_replacement(cluster, self.budget, pod) => {
                        *strength = named_members(self.budget).map_or(replicas, |named| named.min(replicas))
                    }
                    _ if pod.is_active() => *strength = strength.saturating_add(head_count([*pod])),
                    _ => {}
                }
            }
            strengths.into_values().fold(0, i32::saturating_add)
        })
    }

    /// The status as it should be, or as it is stored where that cannot be worked out.
    pub fn status(&self) -> &BudgetStatus {
        self.computed.as_ref().map_or(&self.budget.stored, |computed| &computed.status)
    }

    /// Whether it would still be met if these pods were gone. The Eviction API may not ask that of a withdrawn pod,
    /// so where the owners are unread this goes by the stored number that it wants healthy.
    pub fn is_met_without(&self, is_gone: impl Fn(&Pod) -> bool) -> bool {
        let disrupted = match &self.computed {
            Ok(computed) => &computed.disrupted,
            Err(SyncFailure::Unread(Kind::Pod) | SyncFailure::NoScale { .. }) => return true,
            Err(SyncFailure::Unread(_)) => &self.budget.disrupted,
        };
        let is_healthy = |pod: &Pod| pod.has_ready_condition() && !disrupted.contains_key(&pod.meta.name);
        let staying = head_count(self.pods.iter().copied().filter(|pod| is_healthy(pod) && !is_gone(pod)));
        staying >= self.status().desired_healthy
    }

    /// How many of its other pods Kubernetes sees as ready.
    pub fn ready_besides(&self, pod: &Pod) -> i32 {
        let others = self.pods.iter().copied().filter(|other| other.meta.uid != pod.meta.uid);
        head_count(others.filter(|other| other.has_ready_condition()))
    }

    /// How many pods may be missing at once. Negative if the budget can never be met.
    pub fn tolerance(&self) -> i32 {
        self.full_strength().saturating_sub(self.status().desired_healthy)
    }
}

/// The budgets on which this version of an object bears, some of them more than once.
pub fn affected_by(cluster: &ClusterState, object: &Object) -> Vec<Key> {
    let namespace = &object.meta().namespace;
    let selecting = |labels| cluster.budgets_selecting(namespace, labels).into_iter().map(Stored::key);
    match object {
        Object::Budget(budget) => vec![budget.key()],
        Object::Pod(pod) => selecting(&pod.meta.labels).collect(),
        Object::Workload(workload) => {
            let pods = WorkloadPods::under(cluster, namespace, &workload.as_owner(), Timestamp::MIN).pods;
            let mut labels: Vec<_> =
                pods.iter().map(|pod| &pod.meta.labels).chain(&workload.template_labels).collect();
            labels.dedup();
            labels.into_iter().flat_map(selecting).collect()
        }
        _ => Vec::new(),
    }
}

/// How many of a StatefulSet's members the budget names, if it selects no others.
pub(crate) fn named_members(budget: &Budget) -> Option<i32> {
    let anchors = budget.selector.as_ref()?.anchors();
    let members = anchors.filter(|(key, _)| *key == keys::POD_NAME || *key == keys::POD_INDEX);
    members.map(|(_, values)| tally(values)).min()
}

/// Whether the budget would select the pod's replacement, and not just a label put on this pod later.
pub(crate) fn covers_replacement(cluster: &ClusterState, budget: &Budget, pod: &Pod) -> bool {
    let owner = cluster.controller_of(&pod.meta);
    let Some((template, selector)) =
        owner.and_then(|it| it.template_labels.as_ref()).zip(budget.selector.as_ref())
    else {
        return true;
    };
    // Controllers add these to each pod themselves.
    let generated =
        |key: &str| key.ends_with("-hash") || key.ends_with("/pod-name") || key.ends_with("/pod-index");
    let added = pod.meta.labels.iter().filter(|(key, _)| generated(key));
    selector.matches(template) || selector.matches(&template.iter().chain(added).cloned().collect())
}
