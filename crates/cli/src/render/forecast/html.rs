//! A forecast as one page.

use decant_model::text::printable;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_sim::forecast::{Forecast, WorkloadForecast};
use maud::{Markup, html};

use super::timeline;
use super::words::{self, Toll, Tone};
use super::workloads::{Owner, by_owner, outcome_titles, outcomes};
use crate::render::causes::{self, Folding};
use crate::render::page::page;
use crate::render::{rough_time, word};

pub fn report(forecast: &Forecast, as_of: Timestamp) -> String {
    let body = html! {
        (header(forecast, as_of))
        (blockers(forecast))
        section { h2 { "Timeline" } (timeline::draw(forecast)) }
        (leaders_and_hooks(forecast))
        @for owner in by_owner(forecast) { (owner_section(forecast, &owner)) }
        @if !forecast.findings.is_empty() {
            section { h2 { "The cluster" } @for it in &forecast.findings { (finding(it, None)) } }
        }
        (assumptions(forecast))
    };
    page(&format!("Upgrade forecast: {}", words::headline(forecast).word), &body)
}

fn header(forecast: &Forecast, as_of: Timestamp) -> Markup {
    let headline = words::headline(forecast);
    let tone = match headline.tone {
        Tone::Good => "good",
        Tone::Caution => "caution",
        Tone::Bad => "bad",
    };
    html! {
        header {
            h1 { "Upgrade forecast" }
            p.quiet { (words::subject(forecast, as_of)) " " (words::movement(forecast)) }
            p.headline { strong class=(tone) { (headline.word) ":" } " " (printable(&headline.sentences)) }
            @if let Some(unchecked) = words::unchecked(forecast) { p.caution { (unchecked) } }
            @if !forecast.shortfall.is_empty() {
                p.callout { @for it in &forecast.shortfall { (printable(&words::nodes_to_add(it))) " " } }
            }
            @if !forecast.comparison.is_empty() { (comparison(forecast)) }
            @for note in words::notes(forecast) { p.quiet { (note) } }
            @if let Some(accepted) = words::accepted(forecast) { p.quiet { (accepted) } }
        }
    }
}

/// Each in one line. Its remedy is in its owner's section.
fn blockers(forecast: &Forecast) -> Markup {
    let of_workloads = forecast
        .workloads
        .iter()
        .filter_map(|it| Some((it.workload.path(), it.findings.iter().find(|finding| finding.blocks())?)));
    let of_cluster = forecast.findings.iter().filter(|it| it.blocks()).map(|it| (it.object.to_string(), it));
    let blockers: Vec<(String, &Finding)> = of_workloads.chain(of_cluster).collect();
    html! {
        @if !blockers.is_empty() || !forecast.without_consent.is_empty() {
            section {
                h2 { "Blockers" }
                ul.blockers {
                    @for (name, finding) in blockers {
                        li { b { (printable(&name)) } " " code { (finding.code) } " " (printable(&finding.message)) }
                    }
                    @for workload in &forecast.without_consent {
                        li { b { (printable(&workload.path())) } " must go down, and nobody has accepted that" }
                    }
                }
            }
        }
    }
}

fn leaders_and_hooks(forecast: &Forecast) -> Markup {
    let sentences = words::leaders_and_hooks(forecast);
    html! {
        @if !sentences.is_empty() {
            section { h2 { "Leaders and hooks" } ul { @for it in &sentences { li { (printable(it)) } } } }
        }
    }
}

fn comparison(forecast: &Forecast) -> Markup {
    html! {
        .drainers {
            @for it in &forecast.comparison {
                @let toll = Toll::under(it);
                .drainer.chosen[it.drainer == forecast.drainer] {
                    h3 { (it.drainer.name()) }
                    p { b.bad[toll.down > 0] { (toll.down) } " down" }
                    p { b.bad[toll.blocking > 0] { (toll.blocking) } " blocking" }
                    p { b { (rough_time(it.seconds)) } }
                }
            }
        }
    }
}

fn owner_section(forecast: &Forecast, owner: &Owner<'_>) -> Markup {
    html! {
        section {
            h2 { (printable(owner.name)) }
            table {
                thead { tr { th { "workload" } th { "ready" } th { "lowest" } @for title in outcome_titles(forecast) { th { (title) } } } }
                tbody { @for workload in &owner.workloads { (row(forecast, workload)) } }
            }
            @for cause in causes::of(owner.findings(), Folding::Exact) {
                (finding(cause.finding, cause.affected(usize::MAX)))
            }
        }
    }
}

/// Each cell carries its column's title, which a narrow screen shows in place of the header.
fn row(forecast: &Forecast, it: &WorkloadForecast) -> Markup {
    let outcomes = outcome_titles(forecast).into_iter().zip(outcomes(forecast, it));
    html! {
        tr {
            th scope="row" { (printable(&it.workload.path())) " " small { (printable(&it.workload.kind)) } }
            td data-title="ready" { (it.ready) }
            td data-title="lowest" { (it.lowest_ready) }
            @for (title, fate) in outcomes {
                td.bad[fate.is_troubled()] data-title=(title) { (words::fate(&fate)) }
            }
        }
    }
}

fn finding(finding: &Finding, affected: Option<String>) -> Markup {
    let (command, notes) = finding.remedy.parts();
    html! {
        article class=(word(finding.severity)) {
            h3 { (finding.severity) " " code { (finding.code) } " " small { (printable(&finding.object.to_string())) } }
            p { (printable(&finding.message)) }
            @if let Some(affected) = affected { p.quiet { (printable(&affected)) } }
            @if !command.is_empty() { pre { (command) } }
            @if !notes.is_empty() { p.quiet { (notes) } }
        }
    }
}

fn assumptions(forecast: &Forecast) -> Markup {
    html! {
        section {
            h2 { "Assumptions" }
            dl { @for it in &forecast.assumptions { dt { code { (it.flags) } } dd { (printable(&it.meaning)) } } }
        }
    }
}
