//! What each node is doing, and when.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::time::Timestamp;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Its successor is being made.
    Provisioning,
    /// It is being emptied, or is empty, before it has a slot.
    Ahead,
    Draining,
    /// A drain, or a wait for workloads, that ended only because a person stepped in.
    Blocked,
    /// In its maintenance.
    Out,
    /// It is back, and the workloads that it held are waited for.
    Recovering,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub phase: Phase,
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(Default)]
pub(super) struct Timeline {
    /// In the order in which their turns began.
    pub turns: Vec<(Name, Vec<Stretch>)>,
    /// How often a node has entered a phase.
    pub changes: usize,
    /// Where in `turns` the nodes are whose turn has not ended.
    open: BTreeMap<Name, usize>,
}

impl Timeline {
    pub fn enter(&mut self, node: &Name, phase: Phase, now: Timestamp) {
        if !self.open.contains_key(node) {
            self.open.insert(node.clone(), self.turns.len());
            self.turns.push((node.clone(), Vec::new()));
        }
        let Some(stretches) = self.stretches_of(node) else { return };
        match stretches.last_mut() {
            Some(last) if last.phase == phase => return,
            Some(last) => last.end = now,
            None => {}
        }
        stretches.push(Stretch { phase, start: now, end: now });
        self.changes += 1;
    }

    /// The phase that the node is in has come to nothing.
    pub fn note_blocked(&mut self, node: &Name) {
        if let Some(last) = self.stretches_of(node).and_then(|stretches| stretches.last_mut()) {
            last.phase = Phase::Blocked;
        }
    }

    pub fn end_turns_except(&mut self, now: Timestamp, goes_on: impl Fn(&Name) -> bool) {
        for (_, index) in self.open.extract_if(.., |node, _| !goes_on(node)) {
            if let Some(last) = self.turns.get_mut(index).and_then(|(_, stretches)| stretches.last_mut()) {
                last.end = now;
            }
        }
    }

    pub fn open_turns(&self) -> impl Iterator<Item = &Name> {
        self.open.keys()
    }

    fn stretches_of(&mut self, node: &Name) -> Option<&mut Vec<Stretch>> {
        self.turns.get_mut(*self.open.get(node)?).map(|(_, stretches)| stretches)
    }
}
