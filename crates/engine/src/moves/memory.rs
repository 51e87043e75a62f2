//! What one process remembers between passes.

use std::collections::{HashMap, HashSet};

use decant_model::Name;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};

use super::Batch;
use crate::action::{Action, ActionKind, Outcome, Write};

/// Something that has been so for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Clock {
    Waiting,
    Serving,
    NoRoom,
    Obstructed,
    Misplaced,
    GivingUp,
    Terminating,
}

#[derive(Debug, Default)]
pub struct Memory {
    /// Those asked about in the last pass, and in this one. A clock that a pass skips starts again.
    clocks: [HashMap<(Clock, Name), Timestamp>; 2],
    lanes: HashMap<Name, Lane>,
    refusals: HashMap<(Name, ActionKind), Refusal>,
    /// When a pod of a family or a budget last moved, by its UID.
    progress: HashMap<Name, Timestamp>,
    last_progress: Option<Timestamp>,
    pub(super) families: HashMap<Name, FamilyNotes>,
}

#[derive(Debug)]
struct Lane {
    extra_pods: i32,
    budgets: Vec<Name>,
}

#[derive(Debug, Default)]
pub(super) struct FamilyNotes {
    /// How many pods must serve again before our plain evictions count as made good.
    pub owed: i32,
    /// Why a handover failed. Its siblings would fail the same way.
    pub failure: Option<Finding>,
    /// The handovers that we saw in flight, by pod: the deadline, and what to report if it passes.
    pub watched: HashMap<Name, (Timestamp, Finding)>,
    /// For each node that we have taken a pod from, the pods that the family had at the time.
    pub departed: HashMap<Name, HashSet<Name>>,
    /// The pods that have appeared on those nodes since.
    pub returned: HashSet<Name>,
}

#[derive(Debug)]
pub(super) struct Refusal {
    pub outcome: Outcome,
    pub at: Timestamp,
    count: u32,
}

impl Refusal {
    pub fn retry_at(&self) -> Timestamp {
        let first = if self.outcome == Outcome::Stale { Period::millis(20) } else { Period::millis(500) };
        first.backed_off(self.count, Period::seconds(5)).after(self.at)
    }

    pub fn forgotten_at(&self) -> Timestamp {
        Period::seconds(60).after(self.at)
    }

    /// Enough tries to outlast an API server's restart.
    pub fn is_persistent(&self) -> bool {
        self.count >= 12
    }

    pub fn finding(&self, action: &Action) -> Option<Finding> {
        let (code, message) = match (&self.outcome, action.kind_of_action) {
            (Outcome::Failed(message), ActionKind::Evicted) => {
                (Code::EvictionRefused, format!("eviction refused: {message}"))
            }
            (Outcome::Failed(message), _) => {
                (Code::WriteFailed, format!("it could not be written: {message}"))
            }
            (Outcome::OverBudget, _) => (Code::BudgetExhausted, "its budget refused the eviction".to_owned()),
            _ if self.is_persistent() => {
                (Code::WriteFailed, "it changed each time before our write".to_owned())
            }
            _ => return None,
        };
        Some(Finding::new(
            code,
            Severity::Waiting,
            action.object.clone(),
            message,
            action.object.kubectl("describe"),
        ))
    }
}

impl Memory {
    /// Takes the answers to a batch, and frees its lane.
    pub fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        let budgets = self.lanes.remove(&batch.lane).map(|lane| lane.budgets).unwrap_or_default();
        for (action, outcome) in batch.actions.iter().zip(outcomes) {
            let key = (action.uid.clone(), action.kind_of_action);
            if *outcome == Outcome::Skipped {
                continue;
            }
            if *outcome != Outcome::Done {
                let count = self.refusals.get(&key).map_or(1, |earlier| earlier.count.saturating_add(1));
                self.refusals.insert(key, Refusal { outcome: outcome.clone(), at: now, count });
                continue;
            }
            self.refusals.remove(&key);
            if action.kind_of_action == ActionKind::Evicted {
                self.progress.extend(budgets.iter().chain([&batch.lane]).map(|uid| (uid.clone(), now)));
                self.last_progress = Some(now);
            }
        }
    }

    pub(super) fn send(&mut self, lane: Name, actions: Vec<Action>, budgets: &[Name]) -> Batch {
        let extra_pods = |action: &Action| match action.write {
            Write::Scale { from, to, .. } => to.saturating_sub(from).max(0),
            _ => (action.kind_of_action == ActionKind::HandedOver).into(),
        };
        let extra_pods = actions.iter().map(extra_pods).fold(0, i32::saturating_add);
        self.lanes.insert(lane.clone(), Lane { extra_pods, budgets: budgets.to_vec() });
        Batch { lane, actions }
    }

    /// Forgets all other families, so that a process that runs for ever does not grow.
    pub fn keep_only(&mut self, families: &HashSet<Name>) {
        self.families.retain(|id, _| families.contains(id));
        self.progress.retain(|id, _| families.contains(id));
    }

    /// Lets the workloads whose moves have failed be tried again.
    pub(crate) fn forget_failures(&mut self) {
        for notes in self.families.values_mut().filter(|notes| notes.failure.is_some()) {
            (notes.failure, notes.watched) = Default::default();
        }
    }

    pub fn is_busy(&self, lane: &Name) -> bool {
        self.lanes.contains_key(lane)
    }

    /// Whether every write has been answered.
    pub fn is_quiet(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Extra pods asked for by writes that the mirror may not show yet.
    pub(super) fn extra_pods_coming(&self) -> i32 {
        self.lanes.values().map(|lane| lane.extra_pods).sum()
    }

    pub(super) fn refusal(&self, action: &Action) -> Option<&Refusal> {
        self.refusals.get(&(action.uid.clone(), action.kind_of_action))
    }

    pub(super) fn has_failed(&self, uid: &Name, kind_of_action: ActionKind) -> bool {
        self.refusals
            .get(&(uid.clone(), kind_of_action))
            .is_some_and(|refusal| matches!(refusal.outcome, Outcome::Failed(_)))
    }

    pub(super) fn progress_of(&self, uid: &Name) -> Option<Timestamp> {
        self.progress.get(uid).copied()
    }

    pub(super) fn last_progress(&self) -> Option<Timestamp> {
        self.last_progress
    }

    /// When this began, if it has been asked in every pass since.
    pub(super) fn since(&mut self, clock: Clock, uid: &Name, now: Timestamp) -> Timestamp {
        let [last, current] = &mut self.clocks;
        let key = (clock, uid.clone());
        let started = last.get(&key).copied().unwrap_or(now);
        *current.entry(key).or_insert(started)
    }

    pub(super) fn end_pass(&mut self, now: Timestamp) {
        self.clocks = [std::mem::take(&mut self.clocks[1]), HashMap::new()];
        self.refusals.retain(|_, refusal| refusal.forgotten_at() > now);
    }
}
