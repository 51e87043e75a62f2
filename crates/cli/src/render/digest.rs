//! Folds a drain's many steps into a line for each workload.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use decant_engine::action::{Action, ActionKind};
use decant_engine::batch::Batch;
use decant_engine::moves::{MoveProgress, MoveState};
use decant_model::objects::{Kind, ObjectRef, Pod};
use decant_model::state::ClusterState;
use decant_model::text::{count, join};
use decant_model::{Name, keys};

#[derive(Default)]
pub(super) struct Digest {
    /// That of each pod that has been asked for. It is kept, since the pod has gone by the drain's end.
    workloads: HashMap<ObjectRef, ObjectRef>,
    untold: BTreeMap<ObjectRef, Tally>,
    /// By UID. The operator may evict one of these before we do.
    handed_over: HashMap<Name, ObjectRef>,
    /// The UIDs of those that some Decant process has been about to evict.
    declared: HashSet<Name>,
    /// The UIDs of the pods that Decant has evicted.
    evicted: HashSet<Name>,
    /// Our last eviction of each pod, by UID. The watch can show a pod gone before the answer comes.
    sent: HashMap<Name, Arc<Action>>,
}

#[derive(Default)]
struct Tally {
    evicted: usize,
    replaced_first: usize,
    is_an_outage: bool,
    finished: usize,
    taken_by_others: usize,
}

impl Digest {
    pub fn note_moves(&mut self, moves: &[MoveProgress]) {
        for progress in moves {
            if !self.workloads.contains_key(&progress.object) {
                self.workloads.insert(progress.object.clone(), progress.workload.clone());
            }
        }
    }

    /// The object itself, unless it is a pod of some workload.
    pub fn workload_of<'o>(&'o self, object: &'o ObjectRef) -> &'o ObjectRef {
        self.workloads.get(object).unwrap_or(object)
    }

    pub fn note_action(&mut self, action: &Action) {
        match action.kind {
            ActionKind::HandedOver => _ = self.handed_over.insert(action.uid.clone(), action.object.clone()),
            ActionKind::HandedBack => _ = self.handed_over.remove(&action.uid),
            ActionKind::Evicted => self.note_eviction(&action.uid, &action.object, Some(action)),
            _ => {}
        }
    }

    pub fn note_writes(&mut self, batches: &[Batch]) {
        let evictions =
            batches.iter().flat_map(|batch| &batch.actions).filter(|it| it.kind == ActionKind::Evicted);
        self.sent.extend(evictions.map(|action| (action.uid.clone(), action.clone())));
    }

    pub fn note_evictions_by_others(&mut self, cluster: &ClusterState) {
        for (uid, pod) in self.handed_over.clone() {
            let now = cluster.get::<Pod>(&pod.namespace, &pod.name).filter(|it| it.meta.uid == uid);
            if now.is_some_and(|it| it.meta.annotations.has(keys::EVICTING)) {
                self.declared.insert(uid.clone());
            }
            if now.is_some_and(|it| !it.is_terminating()) {
                continue;
            }
            let sent = self.sent.remove(&uid);
            if sent.is_some() || self.declared.remove(&uid) {
                self.note_eviction(&uid, &pod, sent.as_deref());
            } else {
                self.handed_over.remove(&uid);
                self.untold.entry(self.workload_of(&pod).clone()).or_default().taken_by_others += 1;
            }
        }
    }

    /// Without an action of ours, another Decant process has evicted a pod that we had handed over.
    fn note_eviction(&mut self, uid: &Name, pod: &ObjectRef, action: Option<&Action>) {
        self.handed_over.remove(uid);
        if action.is_some_and(|it| it.has_finished) {
            self.untold.entry(self.workload_of(pod).clone()).or_default().finished += 1;
        } else if self.evicted.insert(uid.clone()) {
            let tally = self.untold.entry(self.workload_of(pod).clone()).or_default();
            tally.evicted += 1;
            tally.replaced_first += usize::from(action.is_none_or(|it| it.is_replaced_first));
            tally.is_an_outage |= action.is_some_and(|it| it.outage.is_some());
        }
    }

    pub fn evictions(&self) -> usize {
        self.evicted.len()
    }

    /// A line for each workload that has had pods evicted, and has no more to come among these moves.
    pub fn take_finished(&mut self, moves: &[MoveProgress]) -> Vec<(ObjectRef, String)> {
        let is_to_come =
            |it: &MoveProgress| it.object.kind == Kind::Pod.name() && it.state != MoveState::Terminating;
        let is_moving =
            |workload: &ObjectRef| moves.iter().any(|it| it.workload == *workload && is_to_come(it));
        let finished = self.untold.extract_if(.., |workload, _| !is_moving(workload));
        finished.map(|(workload, tally)| (workload, tally.line())).collect()
    }
}

/// Whether the workload's line stands for it.
pub(super) fn is_routine(kind: ActionKind) -> bool {
    use ActionKind::{Evicted, HandedOver, Marked, Queued, Unmarked, Withdrawn};
    matches!(kind, Evicted | HandedOver | Marked | Queued | Unmarked | Withdrawn)
}

impl Tally {
    fn line(&self) -> String {
        let parts = [
            (self.evicted, self.evictions()),
            (self.finished, format!("{} removed", count(self.finished, "finished pod"))),
            (self.taken_by_others, format!("{} taken by something else", count(self.taken_by_others, "pod"))),
        ];
        join(parts.iter().filter(|(pods, _)| *pods > 0).map(|(_, words)| words), "; ")
    }

    fn evictions(&self) -> String {
        let evicted = format!("{} evicted", count(self.evicted, "pod"));
        match self.replaced_first {
            _ if self.is_an_outage => format!("{evicted}, and it is down until a replacement serves"),
            0 => evicted,
            all if all >= self.evicted => format!("{evicted}, replaced first"),
            some => format!("{evicted}, {some} replaced first"),
        }
    }
}
