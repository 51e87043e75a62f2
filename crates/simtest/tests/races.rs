//! Races that once cost a workload its pods. Each is played under many seeds, which vary only its timing.

use decant_engine::drain::Ended;
use decant_model::policy::Downtime;
use decant_model::time::Period;
use decant_simtest::apps::{App, Shape};
use decant_simtest::faults::Safeguard;
use decant_simtest::round::{self, Report, Tracing};
use decant_simtest::scenario::{Incident, Scenario};

const SEEDS: u64 = 30;

fn play(scenario: &Scenario, without: Option<Safeguard>) -> impl Iterator<Item = Report> {
    (0..SEEDS).map(move |seed| round::play(Scenario { seed, ..scenario.clone() }, without, Tracing::On))
}

#[track_caller]
fn assert_ends(scenario: &Scenario, expected: &[Ended]) {
    for report in play(scenario, None) {
        let trace = report.trace.join("\n");
        assert_eq!(report.broken, None, "{trace}");
        assert_eq!(report.drains, expected, "{trace}");
    }
}

fn database(nodes: &[&'static str]) -> App {
    App::new("db", Shape::StatefulSet, nodes)
}

fn drain(at_millis: u64, node: &'static str) -> (u64, Incident) {
    (at_millis, Incident::Drain(vec![node]))
}

#[test]
fn two_drains_that_start_together_take_one_member_at_a_time() {
    let mut scenario = Scenario::calm(0, vec![database(&["a", "b"])]);
    scenario.options.policy.downtime = Downtime::Never;
    scenario.script = vec![drain(0, "a"), drain(0, "b")];

    assert_ends(&scenario, &[Ended::Done, Ended::Done]);
    assert!(play(&scenario, Some(Safeguard::Intent)).any(|report| report.broken.is_some()));
}

#[test]
fn a_second_drain_waits_for_the_first_ones_slow_member() {
    let mut scenario = Scenario::calm(0, vec![database(&["c", "d"])]);
    scenario.options.policy.ready_timeout = Period::seconds(600);
    scenario.start_millis = 135_000..135_001;
    scenario.script = vec![drain(0, "c"), drain(10_000, "d")];

    assert_ends(&scenario, &[Ended::Done, Ended::Done]);
}

#[test]
fn a_second_drain_stops_where_the_first_ones_replacement_crashes() {
    let app = App { is_broken: true, ..App::new("web", Shape::RecreateDeployment, &["b", "c", "d"]) };
    let mut scenario = Scenario::calm(0, vec![app]);
    scenario.script = vec![drain(0, "c"), drain(20_000, "d")];

    assert_ends(&scenario, &[Ended::Done, Ended::Blocked]);
}
