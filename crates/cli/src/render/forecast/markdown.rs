//! A forecast for a ticket.

use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_sim::forecast::{Forecast, WorkloadForecast};
use itertools::Itertools;

use super::words;
use super::workloads::{Owner, by_owner, outcome_titles, outcomes};
use crate::render::causes::{self, Folding};
use crate::render::markdown::{code, list, prose, table};

pub fn report(forecast: &Forecast, as_of: Timestamp) -> String {
    let headline = words::headline(forecast);
    let mut blocks = vec![
        "## Upgrade forecast".to_owned(),
        format!("**{}:** {}", headline.word, prose(&headline.sentences)),
        format!("{} {}", words::subject(forecast, as_of), words::movement(forecast)),
    ];
    blocks.extend(words::unchecked(forecast).map(|it| prose(&it)));
    blocks.extend(comparison(forecast));
    blocks.extend(words::notes(forecast).into_iter().map(prose));
    blocks.extend(words::accepted(forecast));
    if !forecast.shortfall.is_empty() {
        blocks.push("### Nodes to add".to_owned());
        blocks.push(list(forecast.shortfall.iter().map(|it| prose(&words::nodes_to_add(it)))));
    }
    let leaders_and_hooks = words::leaders_and_hooks(forecast);
    if !leaders_and_hooks.is_empty() {
        blocks.push("### Leaders and hooks".to_owned());
        blocks.push(list(leaders_and_hooks.iter().map(|it| prose(it))));
    }
    for owner in by_owner(forecast) {
        blocks.extend(section(forecast, &owner));
    }
    if !forecast.findings.is_empty() {
        blocks.push("### The cluster".to_owned());
        blocks.push(list(forecast.findings.iter().map(|it| finding(it, None))));
    }
    blocks.push("### Assumptions".to_owned());
    blocks.push(list(
        forecast.assumptions.iter().map(|it| format!("{}: {}", code(&it.flags), prose(&it.meaning))),
    ));
    blocks.join("\n\n") + "\n"
}

fn comparison(forecast: &Forecast) -> Option<String> {
    let rows = words::comparison_rows(forecast).into_iter();
    (!forecast.comparison.is_empty()).then(|| table(&["drainer", "go down", "block", "takes"], rows))
}

fn section(forecast: &Forecast, owner: &Owner<'_>) -> Vec<String> {
    let header = [vec!["workload", "kind", "ready", "lowest"], outcome_titles(forecast)].concat();
    let row = |it: &&WorkloadForecast| {
        let mut row = vec![code(&it.workload.path()), prose(&it.workload.kind)];
        row.extend([it.ready.to_string(), it.lowest_ready.to_string()]);
        row.extend(outcomes(forecast, it).iter().map(words::fate));
        row
    };
    let mut blocks =
        vec![format!("### {}", code(owner.name)), table(&header, owner.workloads.iter().map(row))];
    let causes = causes::of(owner.findings(), Folding::Exact);
    if !causes.is_empty() {
        blocks.push(list(causes.iter().map(|cause| finding(cause.finding, cause.affected(usize::MAX)))));
    }
    blocks
}

fn finding(finding: &Finding, affected: Option<String>) -> String {
    let object = code(&finding.object.to_string());
    let mut text =
        format!("**{} {}**, {object}: {}", finding.severity, finding.code, prose(&finding.message));
    if let Some(affected) = affected {
        text += &format!("\n  - {}", prose(&affected));
    }
    let (command, notes) = finding.remedy.parts();
    if !command.is_empty() || !notes.is_empty() {
        text += &format!(
            "\n  - {}",
            [code(&command), prose(&notes)].iter().filter(|it| !it.is_empty()).join("; ")
        );
    }
    text
}
