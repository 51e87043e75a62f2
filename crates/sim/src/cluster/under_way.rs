//! What a real cluster was in the middle of when it was read.

use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Budget, Kind, Phase, Pod, Stored, Volume, Workload};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Period;
use decant_rules::finding::advice;
use decant_rules::room::arrivals::{self, InFlight};
use decant_rules::view::ClusterView;
use decant_rules::workload::{Readiness, WorkloadPods};
use itertools::Itertools;

use super::reaction::Reaction;
use super::store::SimCluster;

/// A pod that has not become ready in this long is taken never to.
const START_PATIENCE: Period = Period::seconds(120);

/// The same, for a volume that is being detached.
const DETACH_PATIENCE: Period = Period::seconds(120);

/// What was under way takes this long to go on, so that a drain has to wait for it.
const REMAINDER: Period = Period::millis(500);

impl SimCluster {
    /// Lets the workloads and budgets of these nodes' pods carry on from where they were.
    pub fn resume_around(&mut self, view: &ClusterView<'_>, nodes: &[Name]) {
        let cluster = view.cluster;
        let pods = nodes.iter().flat_map(|node| cluster.pods_on(node)).filter(|pod| !pod.belongs_to_node());
        // A drain may wait to see where these land.
        let arriving = arrivals::all(view, &InFlight::default())
            .into_iter()
            .filter(|it| arrivals::is_landing(view, *it));
        for pod in pods.chain(arriving.map(|it| it.pod)).unique_by(|pod| WorkloadPods::id_of(cluster, pod)) {
            self.resume_workload(view, &view.workload_pods(pod));
        }
        for pod in nodes.iter().flat_map(|node| cluster.pods_on(node)) {
            for budget in cluster.budgets_of(pod) {
                self.resume_budget(view, budget);
            }
        }
        for attachment in nodes.iter().flat_map(|node| cluster.attachments_on(node)) {
            let is_detaching =
                attachment.meta.deleted.is_some_and(|since| DETACH_PATIENCE.after(since) > view.now);
            // Without its volume, nothing says whose it is, so it is given the benefit of the doubt.
            let is_traceable =
                attachment.volume.as_ref().is_some_and(|name| cluster.get::<Volume>("", name).is_some());
            if is_detaching || (!is_traceable && !cluster.coverage.has(Kind::Volume, &Scope::All)) {
                self.resume(Reaction::Detach(attachment.key()));
            }
        }
    }

    /// Lets every pod that has found no node try again, whenever room is made.
    pub fn resume_unschedulable(&mut self, cluster: &ClusterState) {
        let waiting = cluster.unscheduled_pods().filter(|pod| pod.is_unschedulable());
        self.awaiting_room.extend(waiting.map(|pod| Reaction::Schedule(pod.key())));
    }

    fn resume_workload<'a>(&mut self, view: &ClusterView<'a>, replicas: &WorkloadPods<'a>) {
        let knows_slices = view.cluster.knows(Kind::EndpointSlice, &replicas.object.namespace);
        for pod in &replicas.pods {
            self.resume_pod(view, pod);
            if pod.is_ready() && !knows_slices {
                self.publish(&pod.key());
            } else if matches!(replicas.readiness(pod), Readiness::NotInService(_)) {
                self.resume(Reaction::Publish(pod.key()));
            }
        }
        for pod in
            replicas.pods.iter().filter(|pod| pod.is_active() && !pod.is_ready() && !is_starting(view, pod))
        {
            let Some(owner) = &pod.meta.controller else { continue };
            let has_working_copy =
                replicas.pods.iter().any(|it| it.is_ready() && it.meta.is_controlled_by(&owner.uid));
            if !has_working_copy && !pod.is_unschedulable() {
                self.fail_new_pods_of(
                    &owner.uid,
                    "like the others of its revision, it would not become ready",
                );
            }
        }
        let Some(workload) = replicas.workload else { return };
        if !replicas.replica_sets.is_empty() {
            self.resume(Reaction::SyncDeployment(workload.key()));
        }
        let direct_owners =
            if replicas.replica_sets.is_empty() { &[workload][..] } else { &replicas.replica_sets[..] };
        for owner in direct_owners.iter().filter(|owner| owner.kind() != Kind::Deployment) {
            if let Some(failure) =
                owner.create_failure.as_ref().filter(|it| !is_modelled_refusal(view, owner, it))
            {
                self.refuse_new_pods_of(&owner.meta.uid, failure);
            }
            self.resume(Reaction::SyncOwner {
                namespace: owner.meta.namespace.clone(),
                owner: Arc::new(owner.as_owner()),
            });
        }
    }

    /// A budget may wait for the pods of a workload that has none on the nodes.
    fn resume_budget<'a>(&mut self, view: &ClusterView<'a>, budget: &'a Budget) {
        let counted = view.budget(budget);
        for pod in &counted.pods {
            self.resume_pod(view, pod);
        }
        if !budget.is_observed() || !budget.disrupted.is_empty() || *counted.status() != budget.stored {
            self.resume(Reaction::SyncBudget(budget.key()));
        }
    }

    fn resume_pod<'a>(&mut self, view: &ClusterView<'a>, pod: &'a Pod) {
        if pod.is_terminating() {
            if advice::stuck_terminating(view, pod).is_none() {
                self.resume(Reaction::Stop(pod.key()));
            }
        } else if pod.node.is_none() && pod.trouble.is_none() {
            self.resume(Reaction::Schedule(pod.key()));
        } else if pod.is_unschedulable() {
            self.awaiting_room.push(Reaction::Schedule(pod.key()));
        } else if is_starting(view, pod) {
            self.resume(Reaction::Start(pod.key()));
        } else if pod.is_withdrawn {
            self.await_status_tick(pod);
        }
    }

    fn resume(&mut self, reaction: Reaction) {
        self.add_reaction_after(REMAINDER.after(self.now), reaction);
    }
}

/// A running pod that is not ready may be starting or may have failed its probe, and its status does not say which.
/// It is given the benefit of the doubt only if one of its siblings is ready.
fn is_starting<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let is_young = START_PATIENCE.after(pod.meta.created) > view.now;
    if !is_young || !pod.is_active() || pod.is_ready() || pod.trouble.is_some() {
        return false;
    }
    pod.phase == Phase::Pending || view.workload_pods(pod).count(Pod::is_ready) > 0
}

/// A quota's refusal ends when room is freed. Any other is taken to last.
fn is_modelled_refusal(view: &ClusterView<'_>, owner: &Workload, failure: &str) -> bool {
    failure.contains("exceeded quota") && view.cluster.knows(Kind::Quota, &owner.meta.namespace)
}
