//! The outages that nobody has accepted: a line for each workload, and once how to accept them.

use decant_model::text::{count, printable};
use decant_rules::finding::Finding;
use itertools::Itertools;

use super::remedy;

pub(super) fn is_about_an_outage(finding: &Finding) -> bool {
    finding.blocks() && finding.code.is_an_outage()
}

/// Each group after an empty line. The lines are not wrapped, so that a search for a workload finds all of its line.
pub(super) fn text<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> String {
    let refused =
        findings.into_iter().filter(|it| is_about_an_outage(it)).unique_by(|it| &it.object).collect_vec();
    let group = |first: &&Finding| {
        let sharing = refused.iter().filter(|it| it.remedy == first.remedy).collect_vec();
        let lines =
            sharing.iter().map(|it| format!("  {}\n", printable(&format!("{}: {}", it.object, it.message))));
        let lines = lines.collect::<String>();
        format!(
            "\n{} would go down, and nobody has accepted that:\n{lines}{}",
            count(sharing.len(), "workload"),
            remedy(first)
        )
    };
    refused.iter().unique_by(|it| &it.remedy).map(group).collect()
}
