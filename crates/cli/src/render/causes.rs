//! Folds the findings of many workloads, so that a cause is told once.

use std::cmp::Reverse;

use decant_model::objects::ObjectRef;
use decant_rules::finding::Finding;
use itertools::Itertools;

use super::{finding, first_of};

const MOST_NAMED: usize = 3;

pub(super) struct Cause<'f> {
    /// That of the first workload, which stands for the others.
    pub finding: &'f Finding,
    /// Each with its own finding.
    sharers: Vec<(&'f Finding, &'f ObjectRef)>,
}

#[derive(Clone, Copy)]
pub(super) enum Folding {
    /// Nothing is lost: only findings with the same words and the same remedy are folded.
    Exact,
    /// Every blocker keeps its remedy, and of the others one is an example.
    Brief,
}

/// Takes each finding with its workload. Those of outages come first, and then the gravest.
pub(super) fn of<'f>(
    findings: impl IntoIterator<Item = (&'f Finding, &'f ObjectRef)>,
    folding: Folding,
) -> Vec<Cause<'f>> {
    let key = |finding: &'f Finding| {
        let (message, remedy) = match folding {
            Folding::Exact => (Some(&finding.message), Some(&finding.remedy)),
            Folding::Brief if finding.blocks() => (None, Some(&finding.remedy)),
            Folding::Brief if is_an_outage(finding) => (Some(&finding.message), None),
            Folding::Brief => (None, None),
        };
        (finding.code, finding.severity, message, remedy)
    };
    let all = findings.into_iter().collect_vec();
    let mut sharers =
        all.iter().map(|&(finding, workload)| (key(finding), (finding, workload))).into_group_map();
    let cause =
        |&(finding, _): &(&'f Finding, _)| Some(Cause { finding, sharers: sharers.remove(&key(finding))? });
    let mut causes = all.iter().filter_map(cause).collect_vec();
    causes.sort_by_key(|cause| Reverse((is_an_outage(cause.finding), cause.finding.severity)));
    causes
}

/// For a terminal, each after an empty line.
pub(super) fn text<'f>(
    findings: impl IntoIterator<Item = (&'f Finding, &'f ObjectRef)>,
    wide: bool,
) -> String {
    let (folding, most) = if wide { (Folding::Exact, usize::MAX) } else { (Folding::Brief, MOST_NAMED) };
    of(findings, folding)
        .iter()
        .map(|cause| format!("\n{}", finding(cause.finding, cause.affected(most))))
        .join("")
}

fn is_an_outage(finding: &Finding) -> bool {
    finding.code.is_an_outage() && !finding.blocks()
}

impl Cause<'_> {
    /// Names up to `most` workloads of each sort, unless the finding is about the only one.
    pub fn affected(&self, most: usize) -> Option<String> {
        let paths = |has_same_words: bool| {
            let sharers =
                self.sharers.iter().filter(|(it, _)| (it.message == self.finding.message) == has_same_words);
            sharers.map(|(_, workload)| workload.path()).unique().collect_vec()
        };
        let (same, similar) = (paths(true), paths(false));
        let mut parts = Vec::new();
        if same != [self.finding.object.path()] {
            parts.push(format!("affects {}", first_of(&same, most)));
        }
        if !similar.is_empty() {
            parts.push(format!("-o wide shows more like it, for {}", first_of(&similar, most)));
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}
