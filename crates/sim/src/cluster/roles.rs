//! What a replicated database does by itself: its operator moves the primary's role, and its standbys are not Ready.

use decant_engine::hook::{HookCall, HookKind};
use decant_model::Name;
use decant_model::labels::Labels;
use decant_model::objects::{Budget, Key, Limit, Pod, Stored};
use decant_model::quantity::Amount;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::{leaders, roles};
use itertools::Itertools;

use super::store::{Election, SimCluster};

impl SimCluster {
    /// Swaps the pod's role with that of a ready sibling on a node that is staying, if an operator runs them.
    pub fn switch_over(&mut self, key: &Key) {
        let view = ClusterView::new(&self.state, self.now);
        let pod =
            self.state.object(key).and_then(Pod::within).filter(|pod| roles::has_an_operator(&view, pod));
        let selector = pod.and_then(|pod| roles::service_of(&view, pod)?.selector.as_ref());
        let role: Vec<Name> =
            selector.into_iter().flat_map(|it| it.anchors()).map(|(key, _)| key.clone()).collect();
        drop(view);
        self.pass_role_on(key, &role);
    }

    /// Does what a hook that succeeds is taken to do: a leader's switches over.
    pub fn run_hook(&mut self, call: &HookCall) {
        let pod = self.state.object(&call.pod).and_then(Pod::within).filter(|pod| pod.meta.uid == call.uid);
        let role = pod.and_then(|pod| leaders::role_labels(&ClusterView::new(&self.state, self.now), pod));
        if let Some(role) = role.filter(|_| call.kind == HookKind::BeforeEviction) {
            self.pass_role_on(&call.pod, &role);
        }
    }

    /// `role` holds the keys of the labels that make the pod what it is.
    fn pass_role_on(&mut self, key: &Key, role: &[Name]) {
        let Some(mut old) = self.copy_of::<Pod>(key) else { return };
        let Some(mut new) = successor(&ClusterView::new(&self.state, self.now), key, role).cloned() else {
            return;
        };
        self.note_election(key);
        for label in role.iter().unique() {
            let value_in = |labels: &Labels| labels.get(label).cloned();
            let (role, other_role) = (value_in(&old.meta.labels), value_in(&new.meta.labels));
            new.meta.labels = new.meta.labels.with(label, role);
            old.meta.labels = old.meta.labels.with(label, other_role);
        }
        self.put(new);
        self.put(old);
    }

    /// The pod is about to lose whatever role it has.
    pub(super) fn note_election(&mut self, key: &Key) {
        let pod = self.state.object(key).and_then(Pod::within);
        let leader = pod.filter(|pod| leaders::can_step_down(&ClusterView::new(&self.state, self.now), pod));
        self.elections.extend(leader.map(|pod| Election { leader: pod.reference(), node: pod.node_name() }));
    }

    pub fn elections(&self) -> &[Election] {
        &self.elections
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

fn successor<'a>(view: &ClusterView<'a>, key: &Key, role: &[Name]) -> Option<&'a Pod> {
    let pod = view.cluster.get::<Pod>(&key.namespace, &key.name)?;
    let has_another_role =
        |other: &Pod| role.iter().any(|key| other.meta.labels.get(key) != pod.meta.labels.get(key));
    let is_fit = |other: &&Pod| {
        other.has_ready_condition() && !view.is_on_leaving_node(other) && has_another_role(other)
    };
    view.workload_pods(pod).pods.iter().copied().find(is_fit)
}
