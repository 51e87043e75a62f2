//! Folds a drain's many steps into a line for each workload.

use std::collections::{BTreeMap, HashMap};

use decant_engine::action::{Action, ActionKind};
use decant_engine::moves::{MoveProgress, MoveState};
use decant_model::objects::{Kind, ObjectRef};
use decant_model::text::count;

#[derive(Default)]
pub(super) struct Digest {
    /// That of each pod that has been asked for. It is kept, since the pod has gone by the drain's end.
    workloads: HashMap<ObjectRef, ObjectRef>,
    untold: BTreeMap<ObjectRef, Tally>,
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

    /// Returns whether it is a routine step, which needs no line of its own.
    pub fn absorb(&mut self, action: &Action) -> bool {
        let workload = self.workload_of(&action.object).clone();
        let tally = self.untold.entry(workload).or_default();
        match action.kind {
            ActionKind::Evicted => tally.evicted += 1,
            ActionKind::HandedOver => tally.handed_over += 1,
            ActionKind::HandedBack => tally.handed_over = tally.handed_over.saturating_sub(1),
            _ => {}
        }
        use ActionKind::{Evicted, HandedOver, Marked, Queued, Unmarked, Withdrawn};
        matches!(action.kind, Evicted | HandedOver | Marked | Queued | Unmarked | Withdrawn)
    }

    /// A line for each workload that has had pods evicted, and has no more to come among these moves.
    pub fn take_finished(&mut self, moves: &[MoveProgress]) -> Vec<(ObjectRef, String)> {
        let is_to_come =
            |it: &MoveProgress| it.object.kind == Kind::Pod.name() && it.state != MoveState::Terminating;
        let is_moving =
            |workload: &ObjectRef| moves.iter().any(|it| it.workload == *workload && is_to_come(it));
        let finished = self.untold.extract_if(.., |workload, _| !is_moving(workload));
        finished
            .filter(|(_, tally)| tally.evicted > 0)
            .map(|(workload, tally)| (workload, tally.line()))
            .collect()
    }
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
