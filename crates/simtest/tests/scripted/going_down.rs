//! Each rule for going down, in a scenario that needs it: promise 11 holds with the rule, and breaks without it.

use decant_engine::drain::Ended;
use decant_model::policy::Downtime;
use decant_simtest::apps::{App, Shape};
use decant_simtest::faults::{Fault, Safeguard};
use decant_simtest::placement::Placement;
use decant_simtest::scenario::{Incident, NODES, Scenario};
use decant_simtest::upgrade::{Mishap, Runner, Upgrade};

use crate::support::*;

fn six_nodes(apps: Vec<App>) -> Scenario {
    let mut scenario = Scenario { nodes: &NODES, ..Scenario::calm(0, apps) };
    // So that a drain lasts long enough for something to happen during it.
    scenario.start_millis = 5_000..6_000;
    scenario
}

fn with_web_on(nodes: &[&'static str]) -> Scenario {
    six_nodes(vec![App::new("web", Shape::RollingDeployment, nodes)])
}

fn striking(mut scenario: Scenario, millis: u64, fault: Fault, node: &'static str) -> Scenario {
    scenario.script.push((millis, Incident::Strike(fault, node)));
    scenario
}

#[track_caller]
fn assert_kept(scenario: &Scenario) {
    for report in play(scenario, None) {
        assert_eq!(report.broken, None, "{}", report.trace.join("\n"));
    }
}

fn breaks_without(scenario: &Scenario, safeguard: Safeguard, breach: &str) -> bool {
    play(scenario, Some(safeguard)).filter_map(|report| report.broken).any(|it| it.contains(breach))
}

#[track_caller]
fn assert_needs(scenario: &Scenario, safeguard: Safeguard, breach: &str) {
    assert_kept(scenario);
    assert!(breaks_without(scenario, safeguard, breach), "{safeguard:?} is not needed in {scenario:?}");
}

#[test]
fn a_node_is_in_one_maintenance_at_a_time() {
    let roll = Upgrade { reboots: false, ..Upgrade::new(Runner::Roll, &["a"]) };
    let following = |second| with_web_on(&["c"]).with_upgrade(roll.clone()).with_upgrade_at(1_500, second);
    assert_ends(&following(Upgrade::new(Runner::NodeDrain, &["a"])), &[Ended::Done; 2]);
    for is_on_another_machine in [false, true] {
        let scenario = following(Upgrade { is_on_another_machine, ..roll.clone() });
        assert_needs(&scenario, Safeguard::Ours, "while a command was still running");
    }
}

#[test]
fn a_pod_that_lands_on_a_drained_node_is_moved_too() {
    for runner in RUNNERS {
        let landing_at = |millis| {
            let scenario = Scenario { watch_lag_millis: 500, ..with_web_on(&["c"]) };
            striking(scenario, millis, Fault::LatePod, "a").with_upgrade(Upgrade::new(runner, &["a"]))
        };
        let scenarios: Vec<Scenario> = (0..3_000).step_by(500).map(landing_at).collect();
        scenarios.iter().for_each(assert_kept);
        assert!(scenarios.iter().any(|scenario| breaks_without(scenario, Safeguard::Empty, "on it")));
    }
}

#[test]
fn a_member_that_tolerates_every_taint_is_placed_elsewhere_first() {
    for runner in RUNNERS {
        let mut scenario = six_nodes(vec![App::placed("db", Placement::ToleratesEveryTaint, &["a", "b"])]);
        scenario = scenario.with_upgrade(Upgrade::new(runner, &["a"]));
        assert_needs(&scenario, Safeguard::NoSuccessor, "could still land");
    }
}

#[test]
fn no_node_starts_while_half_of_the_cluster_is_not_ready() {
    for runner in RUNNERS {
        let scenario = Scenario { nodes: &NODES[..4], ..with_web_on(&["a"]) };
        let scenario = striking(striking(scenario, 0, Fault::NodeFailure, "c"), 0, Fault::NodeFailure, "d");
        let scenario = scenario.with_upgrade_at(100, Upgrade::new(runner, &["a", "b"]));
        assert_needs(&scenario, Safeguard::ClusterReady, "more than a third");
    }
}

#[test]
fn a_control_plane_node_is_held_while_a_peer_is_out() {
    let control_plane = || Scenario { control_plane: vec!["a", "e", "f"], ..with_web_on(&["a"]) };
    for runner in RUNNERS {
        let upgrade = |node| Upgrade { parallel: 3, ..Upgrade::new(runner, &[node]) };
        let fails_during_the_drain = striking(control_plane(), 2_000, Fault::NodeFailure, "f");
        let is_in_another_run = control_plane().with_upgrade_at(5_000, upgrade("f"));
        for scenario in [fails_during_the_drain, is_in_another_run] {
            assert_needs(&scenario.with_upgrade(upgrade("a")), Safeguard::ControlPlane, "without its peer");
        }
    }

    let failing = Upgrade { mishap: Some(("a", Mishap::CommandFails)), ..Upgrade::new(Runner::Roll, &["a"]) };
    let resumed = Upgrade { parallel: 3, ..Upgrade::new(Runner::Roll, &["a"]) };
    let is_dead_at_a_resume = striking(control_plane(), 29_000, Fault::NodeFailure, "f");
    let scenario = is_dead_at_a_resume.with_upgrade(failing).with_upgrade_at(30_000, resumed);
    assert_needs(&scenario, Safeguard::ControlPlane, "without its peer");
}

#[test]
fn nodes_that_share_a_workload_count_against_each_others_limits() {
    for runner in RUNNERS {
        let scenario = with_web_on(&["a", "c"])
            .with_upgrade(Upgrade::new(runner, &["a"]))
            .with_upgrade(Upgrade::new(Runner::Roll, &["c"]));
        assert_needs(&scenario, Safeguard::Limit, "with a limit of 1");
    }
}

#[test]
fn only_one_rack_is_down_at_a_time() {
    for runner in RUNNERS {
        let by_rack =
            |runner, node| Upgrade { parallel: 3, is_by_rack: true, ..Upgrade::new(runner, &[node]) };
        let scenario = with_web_on(&["a", "c"])
            .with_upgrade(by_rack(runner, "a"))
            .with_upgrade(by_rack(Runner::Roll, "c"));
        assert_needs(&scenario, Safeguard::Group, "of another rack");
    }
}

#[test]
fn three_runs_take_the_members_of_a_set_on_local_disks_one_at_a_time() {
    for runner in RUNNERS {
        let mut scenario = six_nodes(vec![App::placed("db", Placement::LocalDisks, &["a", "b", "c"])]);
        for node in ["a", "b", "c"] {
            scenario = scenario.with_upgrade(Upgrade { parallel: 3, ..Upgrade::new(runner, &[node]) });
        }
        assert_ends(&scenario, &[Ended::Done; 3]);
        assert_needs(&scenario, Safeguard::NoneParked, "has pods parked on");
    }
}

#[test]
fn the_last_pod_goes_down_with_its_node_only_with_consent() {
    for runner in RUNNERS {
        let mut scenario = six_nodes(vec![App::placed("db", Placement::Skipped, &["a"])]);
        scenario = scenario.with_upgrade(Upgrade::new(runner, &["a"]));
        scenario.options.policy.downtime = Downtime::Brief;
        assert_ends(&scenario, &[Ended::Done]);
        scenario.options.policy.downtime = Downtime::Never;
        assert_ends(&scenario, &[Ended::Blocked]);
        assert_needs(&scenario, Safeguard::NoOutage, "no consent");
    }
}

#[test]
fn the_room_of_a_replica_that_fits_only_two_nodes_is_kept() {
    for runner in RUNNERS {
        let mut scenario = six_nodes(vec![
            App::placed("db", Placement::InRack, &["a"]),
            App::new("web", Shape::RollingDeployment, &["b"]),
        ]);
        scenario.options.policy.downtime = Downtime::Brief;
        // The first node goes alone.
        let upgrade = Upgrade { parallel: 2, ..Upgrade::new(runner, &["c", "a", "b"]) };
        assert_ends(&scenario.clone().with_upgrade(upgrade), &[Ended::Done]);

        // One run's queue keeps the room by itself, so only the list stands between two runs.
        let of = |node| Upgrade { parallel: 2, ..Upgrade::new(runner, &[node]) };
        let two_runs = scenario.with_upgrade(of("a")).with_upgrade(of("b"));
        assert_needs(&two_runs, Safeguard::Room, "had the only room");
    }
}

#[test]
fn the_check_runs_between_the_drain_and_the_maintenance() {
    let upgrade = Upgrade { has_check: true, ..Upgrade::new(Runner::Roll, &["a", "b"]) };
    assert_needs(&with_web_on(&["a", "b"]).with_upgrade(upgrade), Safeguard::Check, "with no check");
}

#[test]
fn a_node_that_is_uncordoned_while_it_is_down_is_closed_again() {
    for runner in RUNNERS {
        let upgrade = Upgrade { reboots: false, ..Upgrade::new(runner, &["a"]) };
        let scenario = striking(with_web_on(&["c"]), 2_500, Fault::Uncordon, "a").with_upgrade(upgrade);
        assert_ends(&scenario, &[Ended::Done]);
        let reopened = ["a has its maintenance", "a uncordoned", "a cordoned", "a not Ready"];
        for report in play(&scenario, None) {
            assert!(report.node_trace.windows(4).any(|lines| lines == reopened), "{:?}", report.node_trace);
        }
    }
}
