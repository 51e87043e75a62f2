//! The page's timeline: a lane for each workload that goes down, and one for each node.

use decant_model::text::printable;
use decant_model::time::Period;
use decant_sim::forecast::{Forecast, NodeForecast, Phase, Span};
use itertools::Itertools;
use maud::{Markup, html};

use crate::render::{rough_time, word};

/// More nodes than this are drawn thin, with their names only in tooltips.
const MOST_NAMED_LANES: usize = 40;
/// As many as a phone has room for.
const MOST_TICKS: u64 = 5;
const TICK_STEPS: [u64; 11] = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

/// The seconds that the timeline's width stands for.
#[derive(Clone, Copy)]
struct Scale(u64);

pub(super) fn draw(forecast: &Forecast) -> Markup {
    let troubled = forecast.workloads.iter().filter(|it| !it.outages.is_empty()).collect_vec();
    let phases = || forecast.nodes.iter().flat_map(|node| &node.phases);
    let spans = phases().map(|it| &it.span).chain(troubled.iter().flat_map(|it| &it.outages));
    let scale = Scale(spans.map(|span| span.end).max().unwrap_or(0).max(1));
    html! {
        ul.legend {
            @if !troubled.is_empty() { li { i.outage {} "no ready pod" } }
            @for phase in phases().map(|it| it.phase).sorted().dedup() {
                li { i class=(word(phase)) {} (meaning(phase)) }
            }
        }
        .timeline {
            .lane.axis { span {} .track { @for tick in scale.ticks() { b style=(scale.at(tick)) { (Period::seconds(tick)) } } } }
            .lanes {
                @for workload in &troubled {
                    @let bars = html! { @for outage in &workload.outages { (scale.bar("outage", "no ready pod", outage)) } };
                    (lane(&workload.workload.path(), &bars))
                }
            }
            .lanes.thin[forecast.nodes.len() > MOST_NAMED_LANES] {
                @for node in &forecast.nodes { (node_lane(node, scale)) }
            }
        }
    }
}

fn node_lane(node: &NodeForecast, scale: Scale) -> Markup {
    let bars =
        html! { @for it in &node.phases { (scale.bar(&word(it.phase), meaning(it.phase), &it.span)) } };
    // A domain is the same for all, and would crowd out the name. An address has none.
    let host = node.name.split_once('.').filter(|(host, _)| host.parse::<u8>().is_err());
    lane(host.map_or(&node.name, |(host, _)| host), &bars)
}

fn lane(name: &str, bars: &Markup) -> Markup {
    let name = printable(name);
    html! { .lane title=(name) { span { bdi { (name) } } .track { (bars) } } }
}

fn meaning(phase: Phase) -> &'static str {
    match phase {
        Phase::Provisioning => "new node joining",
        Phase::Ahead => "emptied ahead",
        Phase::Draining => "draining",
        Phase::Blocked => "blocked",
        Phase::Out => "node out",
        Phase::Recovering => "awaiting workloads",
    }
}

impl Scale {
    fn percent(self, seconds: u64) -> f64 {
        seconds as f64 * 100.0 / self.0 as f64
    }

    fn at(self, seconds: u64) -> String {
        format!("left:{:.2}%", self.percent(seconds))
    }

    fn bar(self, class: &str, meaning: &str, span: &Span) -> Markup {
        let length = span.end.saturating_sub(span.start);
        let style = format!("{};width:{:.2}%", self.at(span.start), self.percent(length));
        let title = format!("{meaning} for {}, from {}", rough_time(length), rough_time(span.start));
        html! { i class=(class) style=(style) title=(title) {} }
    }

    /// Round times, short of the right edge, where a label would not fit.
    fn ticks(self) -> impl Iterator<Item = u64> {
        let least = self.0.div_ceil(MOST_TICKS);
        let step = TICK_STEPS.into_iter().find(|step| *step >= least).unwrap_or(least.next_multiple_of(3600));
        (0..MOST_TICKS).map(move |number| number * step).filter(move |tick| self.percent(*tick) < 85.0)
    }
}
