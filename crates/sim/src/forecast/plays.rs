//! Several plays of one upgrade, which differ in what is left to chance, and what they show between them.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_model::state::Source;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, ranked};
use itertools::Itertools;
use rayon::prelude::*;

use super::history::History;
use super::options::ForecastOptions;
use super::play::{Play, play};
use super::record::Record;
use super::report::Fate;
use super::setting::Setting;

pub(super) struct Plays {
    /// With the scheduler's likeliest choices.
    first: Play,
    others: Vec<Play>,
}

/// A workload's worst play.
pub(super) struct Worst<'p> {
    pub history: &'p History,
    pub fate: Fate,
}

impl Plays {
    pub fn of(setting: &Setting<'_>, options: &ForecastOptions, count: usize) -> Self {
        let with_seed = |seed: usize| play(setting, options, seed as u64);
        let (first, others) =
            rayon::join(|| with_seed(0), || (1..count).into_par_iter().map(with_seed).collect());
        Self { first, others }
    }

    pub fn likeliest(&self) -> &Record {
        &self.first.record
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        std::iter::once(&self.first).chain(&self.others).map(|play| &play.record)
    }

    /// Those that are about no workload.
    pub fn findings(&self) -> Vec<Finding> {
        ranked(self.records().flat_map(|record| &record.findings).unique_by(|it| (it.code, &it.object)))
    }

    pub fn lacking(&self) -> impl Iterator<Item = &Source> {
        self.first.lacking.iter()
    }

    /// That of the play in the middle.
    pub fn seconds(&self) -> u64 {
        let all =
            self.records().map(|record| whole_seconds(record.started, record.ended)).sorted().collect_vec();
        all.get(all.len() / 2).copied().unwrap_or(0)
    }

    /// The nodes that the neediest play is short of.
    pub fn wanted_nodes(&self) -> BTreeMap<Name, usize> {
        let wanted = self.records().map(|record| &record.shortages.wanted);
        wanted.max_by_key(|nodes| nodes.values().sum::<usize>()).cloned().unwrap_or_default()
    }

    pub fn workloads(&self) -> impl Iterator<Item = Worst<'_>> {
        self.likeliest().workloads.iter().filter_map(|history| self.worst_of(&history.object))
    }

    fn worst_of(&self, workload: &ObjectRef) -> Option<Worst<'_>> {
        let all =
            self.records().filter_map(|record| Some((record, record.history_of(workload)?))).collect_vec();
        let gravity = |history: &History| {
            let is_short = history.findings.iter().any(|finding| finding.code == Code::NoRoom);
            (history.blocks(), history.goes_down(), is_short)
        };
        // The last of equals wins, and that is to be the likeliest.
        let (record, history) = all.iter().rev().max_by_key(|(_, history)| gravity(history))?;
        let fate = Fate {
            blocks: history.blocks(),
            times_down: history.outages.len(),
            down_seconds: round_up(history.downtime(record.ended)).max(history.goes_down().into()),
            stays_down: history.outages.last().is_some_and(|outage| outage.end.is_none()),
            cannot_tell: history.is_unprobed
                && history.lowest_ready == 1
                && history.ready_at_start == 1
                && history.moves > 0,
            depends_on_placement: !all.iter().map(|(_, it)| (it.blocks(), it.goes_down())).all_equal(),
        };
        Some(Worst { history, fate })
    }
}

pub(super) fn whole_seconds(start: Timestamp, end: Timestamp) -> u64 {
    round_up(Period::between(start, end))
}

pub(super) fn round_up(period: Period) -> u64 {
    period.0.as_secs().saturating_add((period.0.subsec_nanos() > 0).into())
}
