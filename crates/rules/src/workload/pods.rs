//! The pods that stand in for each other: those of one workload.

use std::cell::{OnceCell, RefCell};
use std::ptr;

use decant_model::marks::{Handover, RetryAfter};
use decant_model::objects::{Kind, ObjectRef, Owner, Pod, Service, Stored, Trouble, Workload, head_count};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use foldhash::HashMap;

use crate::workload::endpoints::Services;
use crate::workload::per_node;

pub struct WorkloadPods<'a> {
    /// The UID of the top owner, or of a pod that has none.
    pub id: Name,
    pub object: ObjectRef,
    /// The top owner, where it could be read.
    pub workload: Option<&'a Workload>,
    pub replica_sets: Vec<&'a Workload>,
    /// In any phase, handed-over ones included.
    pub pods: Vec<&'a Pod>,
    /// Whether its pods are replicas of a service. A Job's pods, a bare pod and a node's own agent are not.
    pub is_replicated: bool,
    cluster: &'a ClusterState,
    now: Timestamp,
    handovers: OnceCell<Vec<(&'a Pod, Handover)>>,
    services: RefCell<Services<'a>>,
    /// Of each of `pods`, by its address. A step counts the same pods many times.
    readiness: OnceCell<HashMap<*const Pod, Readiness<'a>>>,
}

/// How close a pod is to serving. Whatever counts on a pod to carry traffic asks this.
#[derive(Clone, Copy)]
pub enum Readiness<'a> {
    NotReady,
    WithinMinReadySeconds,
    /// Decant has taken it out of its Services, to evict it.
    Withdrawn,
    /// This Service selects it, and its EndpointSlices do not show it serving.
    NotInService(&'a Service),
    Serving,
}

/// How many of a workload's other pods must stay up for one to be evicted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quorum {
    Serving(i32),
    /// For a move that is being given up, and cannot wait for more.
    Ready(i32),
}

impl Quorum {
    /// For a pod that nothing counts on, or whose eviction will be refused.
    pub const NONE: Self = Self::Serving(0);
}

impl<'a> WorkloadPods<'a> {
    pub fn id_of<'p>(cluster: &'p ClusterState, pod: &'p Pod) -> &'p Name {
        cluster.top_owner(pod).map_or(&pod.meta.uid, |owner| &owner.uid)
    }

    /// The pod's top owner, or else the pod. It spares listing the siblings.
    pub fn object_of(cluster: &ClusterState, pod: &Pod) -> ObjectRef {
        cluster.top_owner(pod).map_or_else(|| pod.reference(), |owner| owner.reference(&pod.meta.namespace))
    }

    pub fn of(cluster: &'a ClusterState, pod: &'a Pod, now: Timestamp) -> Self {
        match cluster.top_owner(pod) {
            Some(owner) => Self::under(cluster, &pod.meta.namespace, owner, now),
            None => Self::unowned(cluster, pod.meta.uid.clone(), pod.reference(), vec![pod], now),
        }
    }

    pub fn under(cluster: &'a ClusterState, namespace: &Name, owner: &Owner, now: Timestamp) -> Self {
        let replica_sets = cluster.replica_sets_owned_by(namespace, &owner.uid);
        let mut pods = cluster.pods_owned_by(namespace, &owner.uid);
        for replica_set in &replica_sets {
            pods.extend(cluster.pods_owned_by(namespace, &replica_set.meta.uid));
        }
        let is_replicated = match (owner.workload_kind(), &pods[..]) {
            (Some(Kind::CustomOwner), [only]) => !per_node::is_a_nodes_agent(cluster, only),
            (kind, _) => kind.is_some(),
        };
        Self {
            workload: cluster.owner(namespace, owner),
            replica_sets,
            is_replicated,
            ..Self::unowned(cluster, owner.uid.clone(), owner.reference(namespace), pods, now)
        }
    }

    /// `None` for a workload that is gone, or is being deleted.
    pub fn named(cluster: &'a ClusterState, workload: &ObjectRef, now: Timestamp) -> Option<Self> {
        let owner = cluster.named(workload)?.as_workload().filter(|it| it.meta.deleted.is_none())?.as_owner();
        Some(Self::under(cluster, &workload.namespace, &owner, now))
    }

    fn unowned(
        cluster: &'a ClusterState,
        id: Name,
        object: ObjectRef,
        pods: Vec<&'a Pod>,
        now: Timestamp,
    ) -> Self {
        let services = RefCell::new(Services::new(cluster, pods.len()));
        Self {
            id,
            object,
            workload: None,
            replica_sets: Vec::new(),
            pods,
            is_replicated: false,
            cluster,
            now,
            handovers: OnceCell::new(),
            services,
            readiness: OnceCell::new(),
        }
    }

    pub fn deployment(&self) -> Option<&'a Workload> {
        self.workload.filter(|workload| workload.kind() == Kind::Deployment)
    }

    pub fn desired(&self) -> Option<i32> {
        self.workload?.replicas
    }

    pub fn count(&self, test: impl Fn(&'a Pod) -> bool) -> i32 {
        head_count(self.pods.iter().copied().filter(|pod| test(pod)))
    }

    pub fn active(&self) -> i32 {
        self.count(Pod::is_active)
    }

    pub fn available(&self) -> i32 {
        self.count(|pod| self.is_available(pod))
    }

    /// How many pods are ready, not counting extra ones. It is back once it has as many again.
    pub fn strength(&self) -> i32 {
        self.count(Pod::is_ready).min(self.desired().unwrap_or(i32::MAX))
    }

    /// Pods that the controller has yet to create.
    pub fn missing(&self) -> i32 {
        self.desired().map_or(0, |desired| desired.saturating_sub(self.active()).max(0))
    }

    /// Why the controller cannot create them.
    pub fn create_failure(&self) -> Option<&'a Name> {
        self.replica_sets.iter().copied().chain(self.workload).find_map(|owner| owner.create_failure.as_ref())
    }

    /// Whether a ReplicaSet has more pods than it wants, and is about to remove one.
    pub fn has_surplus(&self) -> bool {
        self.replica_sets.iter().any(|set| head_count(self.pods_of(set)) > set.desired())
    }

    /// When the pod has been, or will have been, ready for `minReadySeconds`.
    pub fn available_at(&self, pod: &Pod) -> Option<Timestamp> {
        pod.available_at(self.workload.map_or(Period::ZERO, |workload| workload.min_ready))
    }

    /// Available, as the workload's own controller means it.
    pub fn is_available(&self, pod: &Pod) -> bool {
        self.available_at(pod).is_some_and(|time| time <= self.now)
    }

    /// A pod outlasts its node by about a minute, and reads as ready meanwhile if it last did.
    pub fn is_on_deleted_node(&self, pod: &Pod) -> bool {
        pod.node.is_some()
            && self.cluster.node_of(pod).is_none()
            && self.cluster.coverage.has(Kind::Node, &Scope::All)
    }

    pub fn readiness(&self, pod: &Pod) -> Readiness<'a> {
        let of_all = || self.pods.iter().map(|&own| (ptr::from_ref(own), self.find_readiness(own))).collect();
        let known = self.readiness.get_or_init(of_all).get(&ptr::from_ref(pod));
        known.copied().unwrap_or_else(|| self.find_readiness(pod))
    }

    fn find_readiness(&self, pod: &Pod) -> Readiness<'a> {
        if !pod.is_ready() || self.is_on_deleted_node(pod) {
            return Readiness::NotReady;
        }
        if pod.is_withdrawn {
            return Readiness::Withdrawn;
        }
        if !self.is_available(pod) {
            return Readiness::WithinMinReadySeconds;
        }
        self.services.borrow_mut().awaiting(pod).map_or(Readiness::Serving, Readiness::NotInService)
    }

    pub fn serves(&self, pod: &Pod) -> bool {
        matches!(self.readiness(pod), Readiness::Serving)
    }

    /// Whether it serves, or would if its eviction were called off. Withdrawal takes a pod that carries an intent
    /// out of its Services, and the kubelet may put it back. Neither must change what is decided about it.
    pub fn serves_until_evicted(&self, pod: &Pod) -> bool {
        let is_leaving = || pod.meta.annotations.has(keys::EVICTING) && !self.is_on_deleted_node(pod);
        self.serves(pod) || (is_leaving() && self.is_available(pod))
    }

    /// What a pod is doing, to follow its name in a sentence.
    pub fn describe(&self, pod: &Pod) -> String {
        match self.readiness(pod) {
            Readiness::NotReady if self.is_on_deleted_node(pod) => {
                "is on a node that has been deleted".to_owned()
            }
            Readiness::NotReady => not_ready_reason(pod),
            Readiness::WithinMinReadySeconds => "is within minReadySeconds".to_owned(),
            Readiness::Withdrawn => "is withdrawn from its Services".to_owned(),
            Readiness::NotInService(service) => {
                format!("does not serve in service {} yet", service.meta.name)
            }
            Readiness::Serving => "serves".to_owned(),
        }
    }

    /// The active pods that this ReplicaSet counts as its own.
    pub fn pods_of(&self, replica_set: &Workload) -> impl Iterator<Item = &'a Pod> {
        self.pods
            .iter()
            .copied()
            .filter(|pod| pod.is_active() && pod.meta.is_controlled_by(&replica_set.meta.uid))
    }

    /// How many of the ReplicaSets' own pods pass the test, leaving out those about to be scaled away.
    pub fn count_in_replica_sets(&self, test: impl Fn(&'a Pod) -> bool) -> i32 {
        let kept = |set: &&Workload| head_count(self.pods_of(set).filter(|pod| test(pod))).min(set.desired());
        self.replica_sets.iter().map(kept).fold(0, i32::saturating_add)
    }

    /// How many pods pass the test, leaving out those that their controller is about to scale away.
    pub fn count_lasting(&self, test: impl Fn(&'a Pod) -> bool) -> i32 {
        let is_direct = |pod: &Pod| pod.meta.is_controlled_by(&self.id);
        let direct = self.count(|pod| is_direct(pod) && !self.is_surplus_member(pod) && test(pod));
        let kept = match self.workload {
            Some(workload) if workload.kind() == Kind::ReplicaSet => direct.min(workload.desired()),
            _ => direct,
        };
        kept.saturating_add(self.count_in_replica_sets(test))
    }

    fn is_surplus_member(&self, pod: &Pod) -> bool {
        let set = self.workload.filter(|workload| workload.kind() == Kind::StatefulSet);
        set.is_some_and(|set| {
            set.position_of(&pod.meta.name).is_some_and(|position| position >= set.desired())
        })
    }

    /// Whether enough pods would still be up if these were gone.
    pub fn keeps(&self, quorum: Quorum, is_gone: impl Fn(&Pod) -> bool) -> bool {
        match quorum {
            Quorum::Serving(least) => self.count_lasting(|pod| !is_gone(pod) && self.serves(pod)) >= least,
            Quorum::Ready(least) => {
                let is_up = |pod: &Pod| pod.has_ready_condition() && !self.is_on_deleted_node(pod);
                self.count_lasting(|pod| !is_gone(pod) && is_up(pod)) >= least
            }
        }
    }

    /// The active pods that are out of their ReplicaSet's hands, oldest move first.
    pub fn handovers(&self) -> &[(&'a Pod, Handover)] {
        self.handovers.get_or_init(|| {
            let pods = self.pods.iter().copied().filter(|pod| pod.is_active() && pod.is_handed_over());
            let mut handovers: Vec<_> = pods.filter_map(|pod| Some((pod, Handover::on(pod)?))).collect();
            handovers.sort_by_key(|(pod, mark)| (mark.started, &pod.meta.name));
            handovers
        })
    }

    /// Whether the pod was created since one of the handovers began.
    pub fn is_replacement(&self, pod: &Pod) -> bool {
        self.handovers().iter().any(|(_, mark)| !mark.preexisting.include(pod))
    }

    /// When a move that failed in someone else's drain may be tried again, if that is still to come.
    pub fn retry_at(&self) -> Option<Timestamp> {
        let times = self.pods.iter().filter_map(|pod| RetryAfter::on(&pod.meta)).map(|retry| retry.time);
        times.max().filter(|time| *time > self.now)
    }
}

/// What a pod that is not ready is doing, to follow its name in a sentence.
pub fn not_ready_reason(pod: &Pod) -> String {
    match pod.trouble.as_deref() {
        Some(Trouble::Unschedulable(message)) => format!("cannot be scheduled ({message})"),
        Some(Trouble::Failing(reason)) => format!("is failing ({reason})"),
        None if pod.node.is_none() => "is not scheduled yet".to_owned(),
        None => "is not ready yet".to_owned(),
    }
}
