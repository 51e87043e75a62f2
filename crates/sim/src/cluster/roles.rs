//! What a replicated database does by itself: its operator moves the primary's role, and its standbys are not Ready.

use decant_model::labels::Labels;
use decant_model::objects::{Budget, Key, Limit, Pod, Service, Stored};
use decant_model::quantity::Amount;
use decant_rules::harm::outage;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::roles;

use super::store::SimCluster;

impl SimCluster {
    /// Swaps the pod's role with that of a ready sibling on a node that is staying, if an operator runs them.
    pub fn switch_over(&mut self, key: &Key) {
        let Some(mut old) = self.copy_of::<Pod>(key) else { return };
        let view = ClusterView::new(&self.state, self.now);
        let Some((service, successor)) = successor(&view, key) else { return };
        let mut new = successor.clone();
        for (label, _) in service.selector.iter().flat_map(|selector| selector.anchors()) {
            let value_in = |labels: &Labels| labels.get(label).cloned();
            let (role, other_role) = (value_in(&old.meta.labels), value_in(&new.meta.labels));
            new.meta.labels = new.meta.labels.with(label, role);
            old.meta.labels = old.meta.labels.with(label, other_role);
        }
        drop(view);
        self.put(new);
        self.put(old);
    }

    /// Does what the operator that keeps this pod's budget closed is taken to do, once the node is cordoned.
    pub fn let_go_of(&mut self, key: &Key) {
        let Some(pod) = self.state.object(key).and_then(Pod::within) else { return };
        if roles::service_of(&ClusterView::new(&self.state, self.now), pod).is_some() {
            return self.switch_over(key);
        }
        let budgets: Vec<Budget> = self.state.budgets_of(pod).into_iter().cloned().collect();
        for budget in budgets {
            let generation = budget.generation + 1;
            self.put(Budget { limit: Limit::MinAvailable(Amount::Count(0)), generation, ..budget });
        }
    }

    /// Whether the pod that is created in this one's place will never be Ready either.
    pub(super) fn is_a_standby(&self, pod: &Pod) -> bool {
        let was_seen_to_be = roles::may_be_a_standby(pod)
            && self.original_of(pod).is_none()
            && self.state.node_of(pod).is_some_and(|node| node.ready);
        self.creations.standbys.contains(&pod.meta.uid)
            || (was_seen_to_be && roles::has_standbys(&WorkloadPods::of(&self.state, pod, self.now)))
    }
}

fn successor<'a>(view: &ClusterView<'a>, key: &Key) -> Option<(&'a Service, &'a Pod)> {
    let pod =
        view.cluster.get::<Pod>(&key.namespace, &key.name).filter(|pod| roles::has_an_operator(view, pod))?;
    let service = roles::service_of(view, pod)?;
    let is_fit = |other: &&Pod| {
        other.has_ready_condition() && !view.is_on_leaving_node(other) && !outage::selects(service, other)
    };
    Some((service, view.workload_pods(pod).pods.iter().copied().find(is_fit)?))
}
