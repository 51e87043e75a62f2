use decant_engine::drain::Ended;
use decant_simtest::apps::{App, Shape};
use decant_simtest::faults::Safeguard;
use decant_simtest::round::{self, Report, Tracing};
use decant_simtest::scenario::{Incident, Scenario};
use decant_simtest::upgrade::Runner;

const SEEDS: u64 = 30;

pub const RUNNERS: [Runner; 2] = [Runner::Roll, Runner::NodeDrain];

pub fn play(scenario: &Scenario, without: Option<Safeguard>) -> impl Iterator<Item = Report> {
    (0..SEEDS).map(move |seed| round::play(Scenario { seed, ..scenario.clone() }, without, Tracing::On))
}

#[track_caller]
pub fn assert_ends(scenario: &Scenario, expected: &[Ended]) {
    for report in play(scenario, None) {
        let trace = report.trace.join("\n");
        assert_eq!(report.broken, None, "{trace}");
        assert_eq!(report.drains, expected, "{trace}");
    }
}

pub fn database(nodes: &[&'static str]) -> App {
    App::new("db", Shape::StatefulSet, nodes)
}

pub fn drain(at_millis: u64, node: &'static str) -> (u64, Incident) {
    (at_millis, Incident::Drain(vec![node]))
}

/// The nodes whose maintenance has begun, in that order.
pub fn maintained(report: &Report) -> Vec<&str> {
    report.node_trace.iter().filter_map(|line| line.strip_suffix(" has its maintenance")).collect()
}
