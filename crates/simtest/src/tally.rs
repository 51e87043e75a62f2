//! Counts what many rounds met with. A simulation that never reaches a state says nothing about it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use decant_engine::moves::{MoveMethod, MoveProgress, MoveState};
use decant_rules::finding::{Code, Severity};
use rayon::prelude::*;

use crate::faults::{Fault, Safeguard};
use crate::round::{self, Tracing};
use crate::scenario::Scenario;

/// The blockers that the scenarios are made to reach.
const BLOCKERS: [Code; 11] = [
    Code::BudgetExhausted,
    Code::BudgetUnreachable,
    Code::BudgetZero,
    Code::EvictionRefused,
    Code::ExtraPodLimit,
    Code::LastReadyPod,
    Code::NoSecondCopy,
    Code::PodEmptyDir,
    Code::PodHeld,
    Code::ReplacementNotReady,
    Code::RolloutInProgress,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occurrence {
    Method(MoveMethod),
    State(MoveState),
    Blocker(Code),
    Fault(Fault),
}

impl Occurrence {
    pub(crate) fn in_move(progress: &MoveProgress) -> impl Iterator<Item = Self> {
        let findings = progress.findings.iter().filter(|finding| finding.severity >= Severity::Waiting);
        let blockers = findings.map(|finding| Self::Blocker(finding.code));
        blockers.chain(progress.method.map(Self::Method)).chain([Self::State(progress.state)])
    }

    fn expected() -> impl Iterator<Item = Self> {
        let methods = [MoveMethod::Handover, MoveMethod::Scale, MoveMethod::Evict].map(Self::Method);
        let others = MoveState::ALL.map(Self::State).into_iter().chain(BLOCKERS.map(Self::Blocker));
        methods.into_iter().chain(others).chain(Fault::all().map(Self::Fault))
    }
}

pub struct Tally {
    rounds: usize,
    /// In how many rounds each occurred.
    counts: BTreeMap<Occurrence, usize>,
    /// The promises that were broken, by seed.
    pub broken: BTreeMap<u64, String>,
}

impl Tally {
    pub fn of_seeds(seeds: Range<u64>, without: Option<Safeguard>) -> Self {
        let play = |seed| {
            let report = round::play(Scenario::random(seed), without, Tracing::Off);
            (seed, BTreeSet::from_iter(report.occurrences), report.broken)
        };
        let rounds: Vec<_> = seeds.into_par_iter().map(play).collect();
        let counts = Occurrence::expected().map(|occurrence| (occurrence, 0)).collect();
        let mut tally = Self { rounds: rounds.len(), counts, broken: BTreeMap::new() };
        for (seed, occurrences, broken) in rounds {
            for occurrence in occurrences {
                *tally.counts.entry(occurrence).or_default() += 1;
            }
            tally.broken.extend(broken.map(|breach| (seed, breach)));
        }
        tally
    }

    pub fn has_passed(&self) -> bool {
        self.broken.is_empty() && self.counts.values().all(|count| *count > 0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (occurrence, count) in &self.counts {
            let name = match occurrence {
                Occurrence::Method(method) => format!("method   {method:?}"),
                Occurrence::State(state) => format!("state    {state:?}"),
                Occurrence::Blocker(code) => format!("blocker  {code}"),
                Occurrence::Fault(fault) => format!("fault    {fault:?}"),
            };
            writeln!(f, "{name:34}{count:6}{}", if *count == 0 { "  never occurred" } else { "" })?;
        }
        for (seed, breach) in &self.broken {
            writeln!(f, "--seed {seed}: {breach}")?;
        }
        write!(f, "{} rounds, {} with a broken promise", self.rounds, self.broken.len())
    }
}
