//! Counts what many rounds met with. A simulation that never reaches a state says nothing about it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use rayon::prelude::*;

use crate::faults::Safeguard;
use crate::occurrence::Occurrence;
use crate::round::{self, Tracing};
use crate::scenario::Scenario;

pub struct Tally {
    rounds: usize,
    /// In how many rounds each occurred.
    counts: BTreeMap<Occurrence, usize>,
    /// The promises that were broken, by seed.
    pub broken: BTreeMap<u64, String>,
}

impl Tally {
    pub fn of_seeds(seeds: Range<u64>, draw: fn(u64) -> Scenario, without: Option<Safeguard>) -> Self {
        let play = |seed| {
            let report = round::play(draw(seed), without, Tracing::Off);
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

    pub fn has_met(&self, occurrence: Occurrence) -> bool {
        self.counts.get(&occurrence).is_some_and(|count| *count > 0)
    }

    pub fn has_passed(&self) -> bool {
        self.broken.is_empty() && self.counts.values().all(|count| *count > 0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (occurrence, count) in &self.counts {
            writeln!(f, "{occurrence:34}{count:6}{}", if *count == 0 { "  never occurred" } else { "" })?;
        }
        for (seed, breach) in &self.broken {
            writeln!(f, "--seed {seed}: {breach}")?;
        }
        write!(f, "{} rounds, {} with a broken promise", self.rounds, self.broken.len())
    }
}
