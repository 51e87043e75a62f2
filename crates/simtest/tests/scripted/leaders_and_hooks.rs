//! A set with a leader, and hooks that succeed or go wrong.

use decant_engine::drain::Ended;
use decant_model::keys;
use decant_model::policy::Downtime;
use decant_simtest::apps::{App, Shape};
use decant_simtest::faults::Fault;
use decant_simtest::primary::Primary;
use decant_simtest::scenario::{Incident, NODES, Scenario};
use decant_simtest::upgrade::{Runner, Upgrade};

use crate::support::*;

const BOTH: &[&str] = &[keys::BEFORE_EVICTION, keys::HEALTH_CHECK];

/// Its leader is on the first of these nodes, and only its hook can move the role.
fn led_database(nodes: &[&'static str]) -> App {
    App { primary: Some(Primary::Stays), hooks: BOTH, has_service: true, ..database(nodes) }
}

fn without_consent(apps: Vec<App>) -> Scenario {
    let mut scenario = Scenario::calm(0, apps);
    scenario.options.policy.downtime = Downtime::Never;
    scenario
}

#[test]
fn a_roll_costs_one_election_wherever_the_members_are_and_at_any_pace() {
    for homes in [["a", "b", "c"], ["a", "a", "f"], ["c", "f", "a"]] {
        for parallel in [1, 2] {
            let upgrade = Upgrade { is_selected: true, parallel, ..Upgrade::new(Runner::Roll, &NODES) };
            let scenario = Scenario { nodes: &NODES, ..without_consent(vec![led_database(&homes)]) };
            for report in play(&scenario.with_upgrade(upgrade), None) {
                let trace = report.trace.join("\n");
                assert_eq!(
                    (&report.broken, maintained(&report).len(), report.elections),
                    (&None, 6, 1),
                    "{trace}"
                );
            }
        }
    }
}

#[test]
fn a_leader_stays_while_another_pod_blocks_its_node() {
    let stuck = App { is_broken: true, ..App::new("web", Shape::RollingDeployment, &["a"]) };
    let scenario = Scenario {
        script: vec![drain(0, "a")],
        ..without_consent(vec![led_database(&["a", "b", "c"]), stuck])
    };
    for report in play(&scenario, None) {
        assert_eq!((report.broken, report.drains, report.elections), (None, vec![Ended::Blocked], 0));
    }
}

#[test]
fn a_hook_that_goes_wrong_keeps_its_pod_and_says_so() {
    let web = App { hooks: BOTH, ..App::new("web", Shape::RollingDeployment, &["a", "b"]) };
    let member = App { hooks: &BOTH[..1], ..database(&["a", "b", "c"]) };
    for app in [web, member, led_database(&["a", "b", "c"])] {
        for fault in Fault::OF_HOOKS {
            let scenario = Scenario {
                hook_fault: Some(fault),
                script: vec![drain(0, "a")],
                ..without_consent(vec![app.clone()])
            };
            for report in play(&scenario, None).take(5) {
                let trace = report.trace.join("\n");
                assert_eq!(report.broken, None, "{trace}");
                assert!(trace.contains("drain-a#1 ends Blocked hook-failed\n"), "{trace}");
            }
        }
    }
}

#[test]
fn a_hook_that_a_kill_has_cut_off_is_run_again_by_the_next_drain() {
    for killed_at in (0..8_000).step_by(500) {
        let script = vec![drain(0, "a"), (killed_at + 1, Incident::Fault(Fault::Kill)), drain(10_000, "a")];
        let scenario = Scenario { script, ..without_consent(vec![led_database(&["a", "b", "c"])]) };
        for report in play(&scenario, None).take(3) {
            let trace = report.trace.join("\n");
            assert_eq!(
                (report.broken, report.drains.last(), report.elections),
                (None, Some(&Ended::Done), 1),
                "{trace}"
            );
        }
    }
}
