//! Baselines, and what holds each node.

use std::collections::BTreeSet;

use decant_model::text::{count, join, printable};
use decant_rules::finding::baseline::{self, Baseline, Difference};
use decant_rules::remedy::Reader;
use decant_rules::room::demand::{IdleNode, IdleReport};

use super::{CAUTION, paint, paragraph, some_of, table, unchecked, word};

pub fn baseline(baseline: &Baseline, wide: bool) -> String {
    let row = |it: &baseline::Entry| {
        let hash = it.spec_hash.chars().take(if wide { usize::MAX } else { 12 }).collect();
        vec![it.kind.to_string(), it.namespace.to_string(), it.name.to_string(), hash]
    };
    let headline =
        format!("{}, recorded at {}.", count(baseline.workloads.len(), "add-on"), baseline.measured_at);
    match baseline.workloads.is_empty() {
        true => paragraph("", &headline),
        false => {
            paragraph("", &headline)
                + "\n"
                + &table(
                    &["KIND", "NAMESPACE", "NAME", "SPEC HASH"],
                    baseline.workloads.iter().map(row),
                    wide,
                )
        }
    }
}

pub fn diff(differences: &[Difference], unread: &BTreeSet<String>, wide: bool) -> String {
    let row = |it: &Difference| vec![word(it.change), it.workload.to_string()];
    let text = match differences {
        [] => "Nothing differs from the baseline.\n".to_owned(),
        all => table(&["CHANGE", "WORKLOAD"], all.iter().map(row), wide),
    };
    text + &unchecked(unread)
}

pub fn nodes(report: &IdleReport, wide: bool, reader: &Reader) -> String {
    let idle = format!(
        "{} of {} idle.",
        report.nodes.iter().filter(|node| node.idle).count(),
        count(report.nodes.len(), "node")
    );
    let mut text = if !report.doubts.is_empty() {
        paragraph(
            &format!("{} ", paint(CAUTION, "Unknown:")),
            &format!("no node counts as idle, since {}.", join(&report.doubts, "; ")),
        )
    } else if report.demand {
        paragraph("", &format!("{idle} These workloads need nodes: {}.", some_of(&report.demanded_by, wide)))
    } else {
        paragraph("", &format!("{idle} No workload needs a node, so the cluster could go to zero nodes."))
    };
    if !report.baseline && report.doubts.is_empty() {
        let record = printable(&reader.decant("baseline record"));
        text += &format!("There is no baseline, so every workload counts.\n`{record}` notes the add-ons.\n");
    }
    let row = |node: &IdleNode| {
        let state = if node.idle {
            "idle"
        } else if report.doubts.is_empty() {
            "busy"
        } else {
            "unknown"
        };
        vec![
            node.name.to_string(),
            format!("{state}{}", if node.cordoned { ", cordoned" } else { "" }),
            some_of(&node.held_by, wide),
        ]
    };
    text + "\n" + &table(&["NODE", "STATE", "HELD BY"], report.nodes.iter().map(row), wide)
}
