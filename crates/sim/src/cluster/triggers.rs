//! Which components a change wakes, as their watches would.

use std::sync::Arc;

use decant_model::objects::{Key, Kind, Node, Object, Phase, Pod, Stored, Workload};
use decant_model::quantity::Quantity;

use super::reaction::Reaction;
use super::store::{Change, SimCluster};

impl SimCluster {
    pub(super) fn react_to(&mut self, Change { key, old, new }: &Change) {
        match (key.kind, new) {
            (Kind::Pod, _) => {
                self.pod_changed(old.as_ref().and_then(Pod::within), new.as_ref().and_then(Pod::within))
            }
            (Kind::Node, Some(Object::Node(node))) => self.node_changed(node),

            (_, Some(Object::Workload(workload))) => self.workload_changed(workload),
            // The pods of an admission webhook may have come back.
            (Kind::EndpointSlice, _)
                if Kind::WEBHOOKS.iter().any(|kind| self.state.objects(*kind).next().is_some()) =>
            {
                self.retry_those_awaiting_room()
            }
            (_, Some(Object::Budget(budget))) if !budget.is_observed() => {
                self.add_reaction(Reaction::SyncBudget(key.clone()))
            }
            _ => {}
        }
    }

    fn pod_changed(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(pod) = new.or(old) else { return };
        let standing = |pod: &Pod| {
            (pod.is_active(), pod.has_ready_condition(), pod.node.clone(), pod.meta.controller.clone())
        };
        if let Some(old) = old.filter(|old| old.meta.labels != pod.meta.labels) {
            self.wake_budgets_of(old);
            self.wake_budgets_of(pod);
            self.unlist(old, pod);
            self.add_reaction(Reaction::Publish(pod.key()));
        }
        if old.map(standing) == new.map(standing) {
            return;
        }
        if let Some(old) = old.filter(|old| old.is_active()) {
            let is_still_owned =
                new.is_some_and(|new| new.is_active() && new.meta.controller == old.meta.controller);
            let has_finished = new.is_some_and(|new| new.phase == Phase::Finished);
            if !is_still_owned && !has_finished {
                self.creations.note_vacancy(old);
            }
        }
        for version in old.into_iter().chain(new) {
            self.wake_owners_of(version);
        }
        self.wake_budgets_of(pod);
        if old.is_some_and(Pod::has_ready_condition) != new.is_some_and(Pod::has_ready_condition) {
            self.add_reaction(Reaction::Publish(pod.key()));
        }
        match new {
            Some(pod) => self.wake_for_next_phase(pod),
            None => self.pod_removed(pod),
        }
    }

    pub(super) fn wake_for_next_phase(&mut self, pod: &Pod) {
        if pod.is_terminating() {
            self.add_reaction(Reaction::Stop(pod.key()));
        } else if pod.node.is_none() {
            self.add_reaction(Reaction::Schedule(pod.key()));
        } else if pod.phase == Phase::Pending && pod.trouble.is_none() {
            self.add_reaction(Reaction::Start(pod.key()));
        } else if pod.is_withdrawn {
            self.await_status_tick(pod);
        }
    }

    pub(super) fn wake_owners_of(&mut self, pod: &Pod) {
        let Some(owner) = &pod.meta.controller else { return };
        if !pod.belongs_to_node() && !pod.is_handed_over() {
            self.add_reaction(Reaction::SyncOwner {
                namespace: pod.meta.namespace.clone(),
                owner: Arc::clone(owner),
            });
        }
        let top = self.state.workload_of(pod).filter(|top| top.meta.uid != owner.uid);
        if let Some(key) = top.map(Workload::key) {
            self.add_reaction(Reaction::SyncDeployment(key));
        }
    }

    pub(super) fn wake_budgets_of(&mut self, pod: &Pod) {
        let budgets: Vec<Key> = self.state.budgets_of(pod).into_iter().map(Stored::key).collect();
        for budget in budgets {
            self.add_reaction(Reaction::SyncBudget(budget));
        }
    }

    fn pod_removed(&mut self, pod: &Pod) {
        if pod.phase != Phase::Finished {
            self.charge_quotas(pod, Quantity::minus);
        }
        self.release_volumes(pod);
        for reaction in std::mem::take(&mut self.awaiting_room) {
            if self.may_gain_from_removal(&reaction, pod) {
                self.add_reaction(reaction);
            } else {
                self.awaiting_room.push(reaction);
            }
        }
    }

    /// Room on a node whose taints keep a pod off is of no use to it, unless the two pods are tied in some way.
    fn may_gain_from_removal(&self, reaction: &Reaction, removed: &Pod) -> bool {
        let Reaction::Schedule(key) = reaction else { return true };
        let waiting = self.state.get::<Pod>(&key.namespace, &key.name);
        let Some((waiting, node)) = waiting.zip(self.state.node_of(removed)) else { return true };
        !self.turned_away.contains(&waiting.meta.uid)
            || waiting.needs.tolerates_taints_of(node)
            || waiting.neighbours.is_some()
            || removed.neighbours.is_some()
            || !waiting.claims.is_empty()
    }

    fn node_changed(&mut self, node: &Node) {
        if !node.cordoned {
            self.retry_those_awaiting_room();
        }
    }

    fn workload_changed(&mut self, workload: &Workload) {
        let namespace = &workload.meta.namespace;
        let has_replica_sets = !self.state.replica_sets_owned_by(namespace, &workload.meta.uid).is_empty();
        if has_replica_sets || workload.kind() == Kind::Deployment {
            self.add_reaction(Reaction::SyncDeployment(workload.key()));
        } else {
            self.add_reaction(Reaction::SyncOwner {
                namespace: namespace.clone(),
                owner: Arc::new(workload.as_owner()),
            });
        }
        if let Some(above) =
            self.state.controller_of(&workload.meta).filter(|_| workload.inherits_annotations())
        {
            self.add_reaction(Reaction::SyncDeployment(above.key()));
        }
    }

    fn retry_those_awaiting_room(&mut self) {
        for reaction in std::mem::take(&mut self.awaiting_room) {
            self.add_reaction(reaction);
        }
    }
}
