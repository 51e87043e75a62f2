//! The workloads that a drain has moved, and what it knew would keep them from coming back.

use std::collections::{BTreeMap, BTreeSet};

use decant_model::Name;
use decant_model::objects::{Held, Key, ObjectRef, Pod, Stored};
use decant_model::state::ClusterState;
use decant_rules::finding::{Code, Finding};
use decant_rules::maintenance::held;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;

use crate::action::{Action, ActionKind};

/// The warnings that say why a replacement will not start.
const OBSTACLES: [Code; 5] = [
    Code::ClaimTerminating,
    Code::LowerMemberDown,
    Code::PodPinned,
    Code::ReplacementRefused,
    Code::VolumePinned,
];

pub(crate) struct MovedWorkloads {
    /// Those of which no pod has gone yet. Until one has, their troubles are not the drain's doing.
    unmoved: BTreeSet<ObjectRef>,
    /// The obstacles that were known when their pods were evicted.
    foreseen: BTreeMap<ObjectRef, Vec<Finding>>,
    /// The workload of each pod that is asked for and still runs, by the pod's key and UID.
    asked_for: BTreeMap<(Key, Name), ObjectRef>,
    /// Those that have been asked for or preempted since the last [`Self::take_news`].
    news: Vec<Held>,
}

impl MovedWorkloads {
    pub fn new(unmoved: &[Held]) -> Self {
        Self {
            unmoved: unmoved.iter().map(|held| held.workload.clone()).collect(),
            foreseen: BTreeMap::new(),
            asked_for: BTreeMap::new(),
            news: Vec::new(),
        }
    }

    pub fn note_request<'a>(&mut self, view: &ClusterView<'a>, pod: &'a Pod) {
        let id = (pod.key(), pod.meta.uid.clone());
        if !pod.is_active() || self.asked_for.contains_key(&id) {
            return;
        }
        // Until its owners and siblings have been read, the count would be too low.
        if let Some(found) = view.when_read(|| held::besides(view, [pod], &[])) {
            self.asked_for.insert(id, WorkloadPods::object_of(view.cluster, pod));
            self.news.extend(found);
        }
    }

    /// Notes what a write that is being made warns of.
    pub fn note_write(&mut self, view: &ClusterView<'_>, action: &Action) {
        for warning in action.warnings.iter().filter(|it| it.code == Code::Preemption) {
            if let Some(bystander) = WorkloadPods::named(view.cluster, &warning.object, view.now) {
                self.unmoved.remove(&bystander.object);
                self.news.push(Held {
                    wanted: bystander.strength(),
                    workload: bystander.object,
                    ..Held::default()
                });
            }
        }
        let workload = self.asked_for.get(&(action.key.clone(), action.uid.clone()));
        if let Some(workload) = workload.filter(|_| action.kind == ActionKind::Evicted) {
            let obstacles = action.warnings.iter().filter(|it| OBSTACLES.contains(&it.code));
            self.foreseen.insert(workload.clone(), obstacles.cloned().collect());
        }
    }

    pub fn observe(&mut self, cluster: &ClusterState) {
        for (_, workload) in self.asked_for.extract_if(.., |(key, uid), _| !is_running(cluster, key, uid)) {
            self.unmoved.remove(&workload);
        }
    }

    /// The workloads that the node's record must hold. It may hold them already.
    pub fn take_news(&mut self) -> Vec<Held> {
        std::mem::take(&mut self.news)
    }

    pub fn is_unmoved(&self, workload: &ObjectRef) -> bool {
        self.unmoved.contains(workload)
    }

    pub fn foreseen_for(&self, workload: &ObjectRef) -> &[Finding] {
        self.foreseen.get(workload).map_or(&[], Vec::as_slice)
    }
}

/// A pod can be gone before the view has shown it terminating.
pub(super) fn is_running(cluster: &ClusterState, key: &Key, uid: &Name) -> bool {
    let pod = cluster.object(key).and_then(Pod::within);
    pod.is_some_and(|pod| pod.meta.uid == *uid && !pod.is_terminating())
}
