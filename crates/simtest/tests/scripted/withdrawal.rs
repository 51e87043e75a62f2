//! Traffic leaves first, whenever the kubelet's tick falls.

use decant_engine::drain::Ended;
use decant_model::time::Period;
use decant_simtest::apps::{App, Shape};
use decant_simtest::scenario::Scenario;

use crate::support::*;

fn draining_a(at_millis: u64) -> Scenario {
    let served =
        |name, shape, budget| App { has_service: true, budget, ..App::new(name, shape, &["a", "a", "b"]) };
    let apps = vec![
        served("web", Shape::RollingDeployment, Some("max 1")),
        served("api", Shape::ScalingDeployment, Some("min 3")),
        served("db", Shape::StatefulSet, Some("max 2")),
    ];
    Scenario { script: vec![drain(at_millis, "a")], ..Scenario::calm(0, apps) }
}

#[test]
fn every_method_outwaits_the_proxy_at_every_point_of_the_tick() {
    for at_millis in (0..10_000).step_by(2_500) {
        assert_ends(&draining_a(at_millis), &[Ended::Done]);
    }
}

#[test]
fn a_wait_that_is_shorter_than_the_proxys_lag_breaks_the_promise() {
    for wait in [Period::ZERO, Period::seconds(4)] {
        let mut scenario = draining_a(0);
        scenario.options.policy.withdraw = wait;
        for report in play(&scenario, None) {
            assert!(report.broken.is_some_and(|breach| breach.contains("still sent it traffic")), "{wait}");
        }
    }
}

#[test]
fn a_pod_that_is_withdrawn_is_not_put_back_by_a_siblings_move() {
    for report in play(&draining_a(0), None) {
        let trace = report.trace.join("\n");
        assert!(trace.contains("wrote Withdrawn") && !trace.contains("wrote Rejoined"), "{trace}");
    }
}
