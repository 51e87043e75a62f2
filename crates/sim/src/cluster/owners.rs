//! The controllers that own pods directly.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use decant_model::objects::{Job, Key, Kind, Owner, Phase, Pod, PodFailure, Stored, Workload, head_count};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};

use super::reaction::Reaction;
use super::store::SimCluster;

const NOTHING_TO_COPY: &str = "it has no pod for the simulation to copy";

/// What the StatefulSet controller needs to know of a pod.
struct Member {
    key: Key,
    available_at: Option<Timestamp>,
}

impl SimCluster {
    pub(super) fn sync_owner(&mut self, namespace: &Name, owner: &Arc<Owner>) {
        let workload = self.state.owner(namespace, owner).cloned();
        let knows_pods = self.state.knows(Kind::Pod, namespace);
        let result = match &workload {
            Some(workload) if workload.meta.deleted.is_some() => Ok(()),
            Some(set) if knows_pods && set.kind() == Kind::StatefulSet => self.sync_stateful_set(set, owner),
            Some(workload) if knows_pods && workload.replicas.is_some() => {
                self.sync_replicas(workload, owner)
            }
            _ => self.fill_vacancies(owner),
        };
        if result.is_err() {
            self.awaiting_room
                .push(Reaction::SyncOwner { namespace: namespace.clone(), owner: Arc::clone(owner) });
        }
        if let Some(workload) = workload {
            self.put(Workload { observed: true, create_failure: result.err().map(Name::from), ..workload });
        }
    }

    /// An owner that has no count to go by, such as a Job, is taken to replace each pod that it loses.
    fn fill_vacancies(&mut self, owner: &Arc<Owner>) -> Result<(), String> {
        let vacancies: Vec<Pod> = self.creations.vacancies(owner).cloned().collect();
        for vacancy in &vacancies {
            self.create_pod(owner, vacancy, None)?;
            if let Some(job) = self.state.job_of(vacancy).filter(|job| job.on_eviction != PodFailure::Ignored)
            {
                self.put(Job { failed: job.failed.saturating_add(1), ..job.clone() });
            }
        }
        Ok(())
    }

    /// A ReplicaSet, or anything else with interchangeable pods.
    fn sync_replicas(&mut self, workload: &Workload, owner: &Arc<Owner>) -> Result<(), String> {
        let mut pods = self.state.pods_owned_by(&workload.meta.namespace, &workload.meta.uid);
        pods.retain(|pod| pod.is_active());
        let active = head_count(pods.iter().copied());
        let surplus = usize::try_from(active.saturating_sub(workload.desired())).unwrap_or(0);
        if surplus > 0 {
            pods.sort_by_key(|pod| worth(pod));
            let has_twins = pods.iter().any(|pod| pod.represents.is_some());
            let sheds_ready_pods = pods.iter().take(surplus).any(|pod| pod.has_ready_condition());
            if let Some(folding) = self.state.folding.as_ref().filter(|_| has_twins && sheds_ready_pods) {
                // The pod that it would shed may be a hidden one. This run is thrown away.
                folding.spoil();
                return Ok(());
            }
            let victims: Vec<Key> = pods.into_iter().take(surplus).map(Stored::key).collect();
            victims.iter().for_each(|victim| self.delete_pod(victim));
        }
        for _ in active..workload.desired() {
            let original = self.pod_to_copy(workload, owner).ok_or(NOTHING_TO_COPY)?;
            self.create_pod(owner, &original, None)?;
        }
        Ok(())
    }

    fn sync_stateful_set(&mut self, set: &Workload, owner: &Arc<Owner>) -> Result<(), String> {
        let pods = self.state.pods_owned_by(&set.meta.namespace, &set.meta.uid);
        let member = |pod: &Pod| Member { key: pod.key(), available_at: pod.available_at(set.min_ready) };
        let members: BTreeMap<i32, Member> = pods
            .into_iter()
            .filter_map(|pod| Some((set.position_of(&pod.meta.name)?, member(pod))))
            .collect();
        for position in 0..set.desired() {
            let available_at = match members.get(&position) {
                Some(member) => member.available_at,
                None => self.create_member(set, owner, position).map(|()| None)?,
            };
            if set.is_ordered && available_at.is_none_or(|time| time > self.now) {
                if let Some(time) = available_at {
                    let namespace = set.meta.namespace.clone();
                    self.add_reaction_after(
                        time,
                        Reaction::SyncOwner { namespace, owner: Arc::clone(owner) },
                    );
                }
                return Ok(());
            }
        }
        let condemned = members.range(set.desired()..).rev();
        for (_, member) in condemned.take(if set.is_ordered { 1 } else { usize::MAX }) {
            self.delete_pod(&member.key);
        }
        Ok(())
    }

    /// A member comes back with the claims that it had. A new one's claims are still to be made.
    fn create_member(&mut self, set: &Workload, owner: &Arc<Owner>, position: i32) -> Result<(), String> {
        let name = Name::from(format!("{}-{}", set.meta.name, set.first_ordinal.saturating_add(position)));
        let predecessor = self.creations.vacancies(owner).find(|vacancy| vacancy.meta.name == name).cloned();
        let newcomer = || Some(Pod { claims: Box::default(), ..self.sibling_to_copy(set)? });
        match predecessor.or_else(newcomer) {
            Some(original) => self.create_pod(owner, &original, Some(name)),
            None => Err(NOTHING_TO_COPY.to_owned()),
        }
    }

    fn pod_to_copy(&self, workload: &Workload, owner: &Owner) -> Option<Pod> {
        self.creations.vacancies(owner).next().cloned().or_else(|| self.sibling_to_copy(workload))
    }

    /// One of its own pods or, for a new revision that has none, one of another revision's.
    fn sibling_to_copy(&self, workload: &Workload) -> Option<Pod> {
        let namespace = &workload.meta.namespace;
        let above = workload.meta.controller.iter();
        let revisions = above.flat_map(|above| self.state.replica_sets_owned_by(namespace, &above.uid));
        std::iter::once(workload).chain(revisions).find_map(|owner| {
            let running = self.state.pods_owned_by(namespace, &owner.meta.uid).first().copied().cloned();
            running.or_else(|| self.creations.vacancies(&owner.as_owner()).next().cloned())
        })
    }
}

/// A ReplicaSet sheds its least valuable pods first. The real one also prefers a node that has several of them.
fn worth(pod: &Pod) -> impl Ord + use<> {
    let cost = pod.meta.annotations.get(keys::DELETION_COST).and_then(|cost| cost.parse::<i32>().ok());
    let is_running = pod.phase == Phase::Running;
    (
        pod.node.is_some(),
        is_running,
        pod.has_ready_condition(),
        cost.unwrap_or(0),
        Reverse(pod.ready_since),
        Reverse(pod.meta.created),
    )
}
