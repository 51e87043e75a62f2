//! The pods that stand in for each other: those of one workload.

use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef, Owner, Pod, Stored, Trouble, Workload};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};

#[derive(Default)]
pub struct WorkloadPods<'a> {
    /// The UID of the top owner, or of a pod that has none.
    pub id: Name,
    pub object: ObjectRef,
    /// The top owner, where it could be read.
    pub workload: Option<&'a Workload>,
    pub replica_sets: Vec<&'a Workload>,
    /// In any phase, handed-over ones included.
    pub pods: Vec<&'a Pod>,
    /// Whether its pods are replicas of a service. A Job's pods and a bare pod are not.
    pub is_replicated: bool,
    pub active: i32,
    pub ready: i32,
    pub available: i32,
    /// A ReplicaSet has more pods than it wants, and is about to remove one.
    pub has_surplus: bool,
}

impl<'a> WorkloadPods<'a> {
    pub fn id_of<'p>(cluster: &'p ClusterState, pod: &'p Pod) -> &'p Name {
        cluster.top_owner(pod).map_or(&pod.meta.uid, |owner| &owner.uid)
    }

    pub fn of(cluster: &'a ClusterState, pod: &'a Pod, now: Timestamp) -> Self {
        let namespace = &pod.meta.namespace;
        match cluster.top_owner(pod) {
            Some(owner) => Self::under(cluster, namespace, owner, now),
            None => {
                Self { id: pod.meta.uid.clone(), object: pod.reference(), pods: vec![pod], ..Self::default() }
            }
        }
    }

    pub fn under(cluster: &'a ClusterState, namespace: &Name, owner: &Owner, now: Timestamp) -> Self {
        let (id, workload) = (owner.uid.clone(), cluster.owner(namespace, owner));
        let replica_sets = cluster.replica_sets_owned_by(namespace, &id);
        let mut pods = cluster.pods_owned_by(namespace, &id);
        let mut has_surplus = false;
        for replica_set in &replica_sets {
            let own = cluster.pods_owned_by(namespace, &replica_set.meta.uid);
            has_surplus |= tally(own.iter().filter(|pod| pod.is_active())) > replica_set.desired();
            pods.extend(own);
        }
        let min_ready = workload.map_or(Period::ZERO, |workload| workload.min_ready);
        Self {
            object: owner.reference(namespace),
            is_replicated: owner.workload_kind().is_some(),
            active: tally(pods.iter().filter(|pod| pod.is_active())),
            ready: tally(pods.iter().filter(|pod| pod.is_ready())),
            available: tally(
                pods.iter().filter(|pod| pod.available_at(min_ready).is_some_and(|at| at <= now)),
            ),
            id,
            workload,
            replica_sets,
            pods,
            has_surplus,
        }
    }

    pub fn deployment(&self) -> Option<&'a Workload> {
        self.workload.filter(|workload| workload.kind() == Kind::Deployment)
    }

    pub fn desired(&self) -> Option<i32> {
        self.workload?.replicas
    }

    pub fn min_ready(&self) -> Period {
        self.workload.map_or(Period::ZERO, |workload| workload.min_ready)
    }

    pub fn is_available(&self, pod: &Pod, now: Timestamp) -> bool {
        pod.available_at(self.min_ready()).is_some_and(|at| at <= now)
    }

    /// The active pods that this ReplicaSet counts as its own.
    pub fn own_pods(&self, replica_set: &Workload) -> impl Iterator<Item = &'a Pod> {
        let owned =
            |pod: &&Pod| pod.meta.controller.as_ref().is_some_and(|it| it.uid == replica_set.meta.uid);
        self.pods.iter().copied().filter(move |pod| owned(pod) && pod.is_active())
    }

    /// How many of the ReplicaSets' own pods pass the test, leaving out those about to be scaled away.
    pub fn count_own(&self, test: impl Fn(&'a Pod) -> bool) -> i32 {
        let kept = |set: &&Workload| tally(self.own_pods(set).filter(|pod| test(pod))).min(set.desired());
        self.replica_sets.iter().map(kept).fold(0, i32::saturating_add)
    }

    /// Pods that the controller has yet to create.
    pub fn missing(&self) -> i32 {
        self.desired().map_or(0, |desired| desired.saturating_sub(self.active).max(0))
    }

    /// Why the controller cannot create them.
    pub fn create_failure(&self) -> Option<&'a Name> {
        self.replica_sets.iter().copied().chain(self.workload).find_map(|it| it.create_failure.as_ref())
    }
}

/// What a pod that is not ready is doing, to follow its name in a sentence.
pub fn not_ready_reason(pod: &Pod) -> String {
    match &pod.trouble {
        Some(Trouble::Unschedulable(message)) => format!("cannot be scheduled ({message})"),
        Some(Trouble::Failing(reason)) => format!("is failing ({reason})"),
        None if pod.node.is_none() => "is not scheduled yet".to_owned(),
        None => "is not ready yet".to_owned(),
    }
}
