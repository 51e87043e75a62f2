//! A forecast for a terminal.

use decant_model::text::printable;
use decant_sim::forecast::{Forecast, WorkloadForecast};
use itertools::Itertools;

use super::words::{self, Tone};
use super::workloads::{findings_of, is_troubled, outcome_titles, outcomes};
use crate::render::{
    BAD, CAUTION, GOOD, causes, findings, paint, paragraph, pasteable, rough_time, table, unchecked,
};

pub fn report(forecast: &Forecast, wide: bool) -> String {
    let sections = [
        headline(forecast),
        comparison(forecast),
        workloads(forecast, wide),
        shortfall(forecast),
        causes(forecast, wide),
        words::leaders_and_hooks(forecast).iter().map(|sentence| paragraph("", sentence)).join(""),
        movement(forecast, wide),
        assumptions(forecast),
    ];
    let text = sections.iter().filter(|section| !section.is_empty()).join("\n");
    text + &unchecked(&forecast.unchecked)
}

fn headline(forecast: &Forecast) -> String {
    let headline = words::headline(forecast);
    let style = match headline.tone {
        Tone::Good => GOOD,
        Tone::Caution => CAUTION,
        Tone::Bad => BAD,
    };
    paragraph(&format!("{} ", paint(style, format!("{}:", headline.word))), &headline.sentences)
}

fn comparison(forecast: &Forecast) -> String {
    if forecast.comparison.is_empty() {
        return String::new();
    }
    table(&["DRAINER", "GO DOWN", "BLOCK", "TAKES"], words::comparison_rows(forecast), true)
}

fn workloads(forecast: &Forecast, wide: bool) -> String {
    let listed = forecast.workloads.iter().filter(|it| wide || is_troubled(forecast, it)).collect_vec();
    if listed.is_empty() {
        return String::new();
    }
    let has_owners = listed.iter().any(|it| it.owner != it.workload.namespace);
    let mut header = vec!["WORKLOAD".to_owned()];
    header.extend(has_owners.then(|| "OWNER".to_owned()));
    header.extend(["READY", "LOWEST"].map(str::to_owned));
    header.extend(outcome_titles(forecast).into_iter().map(str::to_uppercase));
    if wide {
        header.extend(["KIND", "EVICTIONS", "STARTS IN"].map(str::to_owned));
    }
    let row = |it: &WorkloadForecast| {
        let mut row = vec![it.workload.path()];
        row.extend(has_owners.then(|| it.owner.to_string()));
        row.extend([it.ready.to_string(), it.lowest_ready.to_string()]);
        row.extend(outcomes(forecast, it).iter().map(words::fate));
        if wide {
            row.extend([
                it.workload.kind.to_string(),
                it.moves.to_string(),
                rough_time(it.start_seconds).to_string(),
            ]);
        }
        row
    };
    let note = words::notes(forecast).into_iter().map(|note| paragraph("", note)).join("");
    table(&header.iter().map(String::as_str).collect_vec(), listed.into_iter().map(row), wide) + &note
}

fn shortfall(forecast: &Forecast) -> String {
    if forecast.shortfall.is_empty() {
        return String::new();
    }
    let nodes = forecast.shortfall.iter().map(words::nodes_to_add).join(" ");
    let advice = paragraph("", &format!("{nodes} To see the upgrade with them, add this to your command:"));
    advice + &pasteable(&printable(&words::flags_to_add(&forecast.shortfall)))
}

fn causes(forecast: &Forecast, wide: bool) -> String {
    let of_workloads = causes::text(findings_of(&forecast.workloads), wide);
    (of_workloads + &findings(&forecast.findings)).trim_start_matches('\n').to_owned()
}

fn movement(forecast: &Forecast, wide: bool) -> String {
    let hint = if wide || words::evictions(forecast) == 0 { "" } else { " -o wide shows each." };
    paragraph("", &(words::movement(forecast) + hint))
}

fn assumptions(forecast: &Forecast) -> String {
    let width = forecast.assumptions.iter().map(|it| it.flags.len()).max().unwrap_or(0);
    let lines =
        forecast.assumptions.iter().map(|it| paragraph(&format!("  {:width$}  ", it.flags), &it.meaning));
    format!("Assumed:\n{}", lines.format(""))
}
