//! How often each thing occurred, so that agreement on nothing cannot pass.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use decant_engine::drain::Ended;
use decant_engine::moves::{MoveMethod, MoveState};

use super::draw::BLOCKERS;
use super::trial::Trial;

const RESULTS: &str = "drains by result";
const METHODS: &str = "pods by method";
const STATES: &str = "drains by move state";
const CODES: &str = "drains by blocker";

pub struct Tally(BTreeMap<&'static str, BTreeMap<String, usize>>);

impl Tally {
    pub fn of<'t>(trials: impl Iterator<Item = &'t Trial>) -> Self {
        let mut tally = Self(BTreeMap::new());
        tally.add(RESULTS, 0, [Ended::Done, Ended::Blocked]);
        tally.add(METHODS, 0, [MoveMethod::Handover, MoveMethod::Scale, MoveMethod::Evict]);
        // No container runs here, so hooks are left to the simulator and the real nodes.
        tally.add(STATES, 0, MoveState::ALL.into_iter().filter(|state| *state != MoveState::RunningHooks));
        tally.add(CODES, 0, BLOCKERS);
        for trial in trials {
            tally.add(RESULTS, 1, [trial.result]);
            tally.add(METHODS, 1, trial.moves.methods.values());
            tally.add(STATES, 1, &trial.moves.states);
            tally.add(CODES, 1, BTreeSet::from_iter(trial.blockers()));
        }
        tally
    }

    fn add(&mut self, heading: &'static str, times: usize, items: impl IntoIterator<Item: fmt::Debug>) {
        for item in items {
            *self.0.entry(heading).or_default().entry(format!("{item:?}")).or_default() += times;
        }
    }

    pub fn never_seen(&self) -> Vec<&String> {
        self.0.values().flatten().filter(|(_, times)| **times == 0).map(|(name, _)| name).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, counts) in &self.0 {
            let counts: Vec<_> = counts.iter().map(|(name, times)| format!("{name} {times}")).collect();
            writeln!(f, "{heading}: {}", counts.join(", "))?;
        }
        Ok(())
    }
}
