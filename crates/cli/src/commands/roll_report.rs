//! `decant roll --report`: times the roll, and sets it beside a forecast of the cluster as it was at the start.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io;

use anyhow::{Error, Result, anyhow};
use decant_engine::Output;
use decant_engine::action::ActionKind;
use decant_engine::drain::{Conclusion, DrainPhase, NodeState};
use decant_engine::roll::RollOptions;
use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{self, Code, Finding};
use decant_rules::remedy::Reader;
use decant_rules::view::ClusterView;
use decant_sim::forecast::{Forecast, ForecastOptions, forecast};
use itertools::Itertools;

use super::reports::Document;
use crate::args::{ReportFile, ReportFormat};
use crate::render;
use crate::render::roll_report::{self, Account, NodeReport, Outage, RollReport};

pub(super) struct Reporter {
    file: ReportFile,
    reader: Reader,
    start: ClusterState,
    started: Timestamp,
    evictions: usize,
    turns: HashMap<Name, Turn>,
}

/// In seconds from the start.
#[derive(Clone, Copy, Default)]
struct Turn {
    down: Option<u64>,
    back: Option<u64>,
    done: Option<u64>,
}

/// A file that cannot be written is better known of before the roll than after it.
pub(super) fn check(file: &ReportFile) -> Result<()> {
    let opened = OpenOptions::new().create(true).append(true).open(&file.path);
    opened.map(drop).map_err(|error| unwritable(file, &error))
}

fn unwritable(file: &ReportFile, error: &io::Error) -> Error {
    anyhow!("cannot write the report to {}: {error}", file.path.display())
}

impl Reporter {
    pub fn new(file: ReportFile, reader: Reader, start: ClusterState) -> Self {
        Self { file, reader, start, started: Timestamp::now(), evictions: 0, turns: HashMap::default() }
    }

    fn elapsed(&self) -> u64 {
        Period::between(self.started, Timestamp::now()).0.as_secs()
    }

    pub fn follow(&mut self, nodes: &[NodeState], output: &Output) {
        self.evictions += output.made.iter().filter(|action| action.kind == ActionKind::Evicted).count();
        let now = self.elapsed();
        for NodeState { name, phase } in nodes {
            let turn = self.turns.entry(name.clone()).or_default();
            match phase {
                DrainPhase::Acting | DrainPhase::Returning => _ = turn.down.get_or_insert(now),
                DrainPhase::Recovering => _ = turn.back.get_or_insert(now),
                DrainPhase::Rolled if turn.back.is_some() => _ = turn.done.get_or_insert(now),
                _ => {}
            }
        }
    }

    /// `to_come` holds the nodes that had yet to be rolled at the start.
    pub fn write(
        &self,
        to_come: &[Name],
        options: &RollOptions,
        nodes: &[NodeState],
        conclusion: &Conclusion,
    ) -> Result<()> {
        let happened = self.happened(conclusion);
        let down_times =
            self.turns.values().filter_map(|turn| turn.back?.checked_sub(turn.down?)).sorted().collect_vec();
        let node_seconds = down_times.get(down_times.len() / 2).copied().unwrap_or(0);
        let mut options = ForecastOptions::new(options.clone());
        options.times.node = Period::seconds(node_seconds);
        let forecast = forecast(&ClusterView::new(&self.start, self.started), to_come, &options);

        let node = |NodeState { name, phase }: &NodeState| {
            let turn = self.turns.get(name).copied().unwrap_or_default();
            let foreseen =
                forecast.nodes.iter().rfind(|node| node.name == *name).and_then(|node| node.phases.last());
            let forecast_done_at = foreseen.map(|phase| phase.span.end);
            NodeReport {
                name: name.clone(),
                phase: *phase,
                down_at: turn.down,
                done_at: turn.done,
                forecast_done_at,
            }
        };
        let mut findings = conclusion.findings.clone();
        finding::address(&mut findings, &self.reader, &self.start);
        let report = RollReport {
            result: conclusion.result,
            started: self.started,
            node_seconds,
            happened,
            forecast: foreseen(&forecast),
            nodes: nodes.iter().map(node).collect(),
            findings,
        };
        let text = match self.file.format {
            ReportFormat::Markdown => roll_report::markdown(&report),
            ReportFormat::Html => roll_report::html(&report),
            ReportFormat::Json => {
                let document =
                    Document { api_version: render::API_VERSION, kind: "RollReport", report: &report };
                serde_json::to_string_pretty(&document)? + "\n"
            }
        };
        fs::write(&self.file.path, text).map_err(|error| unwritable(&self.file, &error))
    }

    fn happened(&self, conclusion: &Conclusion) -> Account {
        let outages =
            conclusion.outages.iter().map(|it| (it.workload.clone(), it.seconds)).into_grouping_map().sum();
        Account {
            seconds: self.elapsed(),
            evictions: self.evictions,
            outages: outages
                .into_iter()
                .sorted()
                .map(|(workload, seconds)| Outage { workload, seconds })
                .collect(),
            broken_spreads: broken_spreads(&conclusion.findings),
        }
    }
}

fn foreseen(forecast: &Forecast) -> Account {
    let down = forecast.workloads.iter().filter(|it| it.fate.goes_down());
    Account {
        seconds: forecast.seconds,
        evictions: forecast.workloads.iter().map(|it| it.moves).sum(),
        outages: down
            .map(|it| Outage { workload: it.workload.clone(), seconds: it.fate.down_seconds })
            .collect(),
        broken_spreads: broken_spreads(forecast.workloads.iter().flat_map(|it| &it.findings)),
    }
}

fn broken_spreads<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> Vec<ObjectRef> {
    findings
        .into_iter()
        .filter(|it| it.code == Code::SpreadBroken)
        .map(|it| it.object.clone())
        .unique()
        .collect()
}
