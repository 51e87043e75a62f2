//! Folds a drain's many steps into a line for each workload.

use std::collections::{BTreeMap, HashMap, HashSet};

use decant_engine::action::{Action, ActionKind};
use decant_engine::moves::{MoveProgress, MoveState};
use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef, Pod};
use decant_model::state::ClusterState;
use decant_model::text::count;

#[derive(Default)]
pub(super) struct Digest {
    /// That of each pod that has been asked for. It is kept, since the pod has gone by the drain's end.
    workloads: HashMap<ObjectRef, ObjectRef>,
    untold: BTreeMap<ObjectRef, Tally>,
    /// By UID. The operator may evict one of these before we do.
    handed_over: HashMap<Name, ObjectRef>,
    /// The UIDs of the pods that have gone, whoever evicted them.
    evicted: HashSet<Name>,
}

#[derive(Default)]
struct Tally {
    evicted: usize,
    handed_over: usize,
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
            ActionKind::Evicted => self.note_eviction(&action.uid, &action.object),
            _ => {}
        }
    }

    pub fn note_evictions_by_others(&mut self, cluster: &ClusterState) {
        let has_gone = |(uid, pod): &(&Name, &ObjectRef)| {
            cluster
                .get::<Pod>(&pod.namespace, &pod.name)
                .is_none_or(|it| it.meta.uid != **uid || it.is_terminating())
        };
        let gone: Vec<_> =
            self.handed_over.iter().filter(has_gone).map(|(uid, pod)| (uid.clone(), pod.clone())).collect();
        for (uid, pod) in gone {
            self.note_eviction(&uid, &pod);
        }
    }

    fn note_eviction(&mut self, uid: &Name, pod: &ObjectRef) {
        let was_handed_over = self.handed_over.remove(uid).is_some();
        if self.evicted.insert(uid.clone()) {
            let tally = self.untold.entry(self.workload_of(pod).clone()).or_default();
            tally.evicted += 1;
            tally.handed_over += usize::from(was_handed_over);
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
        let evicted = format!("{} evicted", count(self.evicted, "pod"));
        match self.handed_over {
            0 => evicted,
            all if all >= self.evicted => format!("{evicted}, replaced first"),
            some => format!("{evicted}, {some} replaced first"),
        }
    }
}
