//! Two drains at once.

use decant_engine::drain::Ended;
use decant_model::policy::Downtime;
use decant_model::time::Period;
use decant_simtest::apps::{App, Shape};
use decant_simtest::faults::Safeguard;
use decant_simtest::scenario::{Incident, Scenario};

use crate::support::*;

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

#[test]
fn two_last_pods_do_not_both_count_on_one_free_place() {
    let lone = |name, node| App::new(name, Shape::StatefulSet, &[node]);
    let mut scenario = Scenario::calm(0, vec![lone("db", "a"), lone("cache", "c")]);
    // That leaves one place, on `b`.
    scenario.is_tight = true;
    scenario.script = vec![(0, Incident::Cordon("d")), drain(10, "a"), drain(10, "c")];
    scenario.watch_lag_millis = 500;

    assert_ends(&scenario, &[Ended::Done, Ended::Blocked]);
}
