//! What a roll did, beside what a forecast says of it, for a ticket and for a browser.

use std::collections::BTreeSet;

use decant_engine::drain::{DrainPhase, Ended};
use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_model::text::printable;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::finding::Finding;
use maud::html;
use serde::Serialize;

use super::markdown::{prose, table};
use super::page::page;
use super::word;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollReport {
    pub result: Ended,
    pub started: Timestamp,
    /// How long the forecast takes each node to be down, which is the median of this roll's.
    pub node_seconds: u64,
    pub happened: Account,
    pub forecast: Account,
    pub nodes: Vec<NodeReport>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub seconds: u64,
    pub evictions: usize,
    pub outages: Vec<Outage>,
    pub broken_spreads: Vec<ObjectRef>,
}

#[derive(Serialize)]
pub struct Outage {
    #[serde(flatten)]
    pub workload: ObjectRef,
    pub seconds: u64,
}

/// Its times are in seconds from the roll's start.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: Name,
    pub phase: DrainPhase,
    pub down_at: Option<u64>,
    pub done_at: Option<u64>,
    pub forecast_done_at: Option<u64>,
}

struct Section {
    title: &'static str,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

fn time(seconds: Option<u64>) -> String {
    seconds.map_or_else(|| "-".to_owned(), |seconds| Period::seconds(seconds).to_string())
}

fn introduction(report: &RollReport) -> String {
    format!(
        "The roll began at {}, and its result is {}. The forecast is of the cluster as it was then, with each node down for {}.",
        to_the_second(report.started),
        word(report.result),
        Period::seconds(report.node_seconds),
    )
}

/// Those that have something to say.
fn sections(report: &RollReport) -> Vec<Section> {
    let accounts = [&report.happened, &report.forecast];
    let compared =
        |name: String, cell: &dyn Fn(&Account) -> String| [vec![name], accounts.map(cell).to_vec()].concat();
    let summary = vec![
        compared("time".to_owned(), &|it| time(Some(it.seconds))),
        compared("evictions".to_owned(), &|it| it.evictions.to_string()),
        compared("workloads that went down".to_owned(), &|it| it.outages.len().to_string()),
        compared("spreads left broken".to_owned(), &|it| it.broken_spreads.len().to_string()),
    ];
    let down: BTreeSet<&ObjectRef> =
        accounts.iter().flat_map(|it| &it.outages).map(|it| &it.workload).collect();
    let outage = |workload: &ObjectRef| {
        compared(workload.to_string(), &|it| {
            time(it.outages.iter().find(|it| it.workload == *workload).map(|it| it.seconds))
        })
    };
    let broken: BTreeSet<&ObjectRef> = accounts.iter().flat_map(|it| &it.broken_spreads).collect();
    let spread = |workload: &ObjectRef| {
        compared(workload.to_string(), &|it| {
            if it.broken_spreads.contains(workload) { "broken" } else { "kept" }.to_owned()
        })
    };
    let node = |it: &NodeReport| {
        vec![
            it.name.to_string(),
            word(it.phase),
            time(it.down_at),
            time(it.done_at),
            time(it.forecast_done_at),
        ]
    };
    let finding = |it: &Finding| {
        vec![it.object.to_string(), format!("{} {}", it.severity, it.code), it.message.clone()]
    };

    let section = |title, header, rows| Section { title, header, rows };
    let all = [
        section("Summary", &["measure", "happened", "forecast"][..], summary),
        section("Outages", &["workload", "happened", "forecast"], down.into_iter().map(outage).collect()),
        section("Spread", &["workload", "happened", "forecast"], broken.into_iter().map(spread).collect()),
        section(
            "Nodes",
            &["node", "result", "went down after", "done after", "forecast"],
            report.nodes.iter().map(node).collect(),
        ),
        section("Findings", &["object", "finding", "message"], report.findings.iter().map(finding).collect()),
    ];
    all.into_iter().filter(|section| !section.rows.is_empty()).collect()
}

pub fn markdown(report: &RollReport) -> String {
    let mut blocks = vec!["## Roll report".to_owned(), introduction(report)];
    for Section { title, header, rows } in sections(report) {
        let escaped = |row: Vec<String>| row.iter().map(|cell| prose(cell)).collect();
        blocks.extend([format!("### {title}"), table(header, rows.into_iter().map(escaped))]);
    }
    blocks.join("\n\n") + "\n"
}

pub fn html(report: &RollReport) -> String {
    let body = html! {
        header { h1 { "Roll report" } p.quiet { (introduction(report)) } }
        @for Section { title, header, rows } in sections(report) {
            section {
                h2 { (title) }
                table {
                    thead { tr { @for title in header { th { (title) } } } }
                    tbody {
                        @for row in rows {
                            tr { @for (title, cell) in header.iter().zip(row) { td data-title=(title) { (printable(&cell)) } } }
                        }
                    }
                }
            }
        }
    };
    page("Roll report", &body)
}
