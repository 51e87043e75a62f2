//! One roll or NodeDrain at a time: as it should go, killed, and on machines that fail.

use decant_engine::drain::Ended;
use decant_simtest::apps::{App, Shape};
use decant_simtest::placement::Placement;
use decant_simtest::round::{self, Report, Tracing};
use decant_simtest::scenario::{NODES, Scenario};
use decant_simtest::upgrade::{Mishap, Runner, Upgrade};
use itertools::Itertools;
use rayon::prelude::*;

use crate::support::*;

fn shop(seed: u64) -> Scenario {
    let web = App { has_service: true, ..App::new("web", Shape::RollingDeployment, &["a"]) };
    Scenario::calm(seed, vec![web, App { budget: Some("max 1"), ..database(&["b", "c"]) }])
}

fn every_node(runner: Runner) -> Upgrade {
    Upgrade { parallel: 2, ..Upgrade::new(runner, &NODES[..4]) }
}

#[test]
fn an_upgrade_that_is_killed_at_any_step_is_finished_by_the_next_run() {
    let cases = [
        (0, Runner::Roll, true),
        (1, Runner::Roll, true),
        (2, Runner::Roll, false),
        (3, Runner::NodeDrain, true),
        (4, Runner::NodeDrain, false),
        (5, Runner::Policy, true),
    ];
    for (seed, runner, reboots) in cases {
        let whole = Upgrade { reboots, has_check: runner == Runner::Roll, ..every_node(runner) };
        let steps = round::play(shop(seed).with_upgrade(whole.clone()), None, Tracing::Off).steps;
        assert!(steps > 50, "{steps}");
        (1..=steps).into_par_iter().for_each(|step| {
            let killed = Upgrade { killed_after: Some(step), ..whole.clone() };
            let report = round::play(shop(seed).with_upgrade(killed), None, Tracing::On);
            let trace = report.trace.join("\n");
            assert!(trace.contains("is killed"), "{trace}");
            assert_eq!((report.broken, &report.drains[..]), (None, &[Ended::Done][..]), "{trace}");
        });
    }
}

#[test]
fn a_first_node_that_fails_is_the_only_one_to_have_its_turn() {
    for (runner, mishap) in RUNNERS.into_iter().cartesian_product([Mishap::CommandFails, Mishap::StaysDown]) {
        let upgrade = Upgrade { mishap: Some(("a", mishap)), ..every_node(runner) };
        for report in play(&shop(0).with_upgrade(upgrade), None) {
            let trace = report.trace.join("\n");
            assert_eq!(maintained(&report), ["a"], "{trace}");
            assert_eq!((report.broken, &report.drains[..]), (None, &[Ended::Blocked][..]), "{trace}");
        }
    }
}

#[test]
fn a_roll_that_is_run_again_loses_no_further_pod_of_a_workload_whose_new_pods_crash() {
    let app = App { is_broken: true, ..App::new("web", Shape::RecreateDeployment, &["a", "a", "a"]) };
    let upgrade = Upgrade::new(Runner::Roll, &["a"]);
    let scenario =
        Scenario::calm(0, vec![app]).with_upgrade(upgrade.clone()).with_upgrade_at(90_000, upgrade);
    assert_ends(&scenario, &[Ended::Blocked, Ended::Blocked]);
}

#[test]
fn three_members_that_keep_apart_roll_on_three_nodes() {
    for (runner, parallel) in RUNNERS.into_iter().cartesian_product([1, 3]) {
        let members = App { budget: Some("max 1"), ..App::placed("db", Placement::Apart, &NODES[..3]) };
        let scenario = Scenario { nodes: &NODES[..3], ..Scenario::calm(0, vec![members]) };
        let upgrade = Upgrade { parallel, ..Upgrade::new(runner, scenario.nodes) };
        assert_ends(&scenario.with_upgrade(upgrade), &[Ended::Done]);
    }
}

#[test]
fn a_single_control_plane_node_rolls_and_goes_before_workers_whose_names_sort_first() {
    for runner in RUNNERS {
        let scenario = Scenario { control_plane: vec!["d"], ..shop(0) }.with_upgrade(every_node(runner));
        assert_ends(&scenario, &[Ended::Done]);
        assert!(play(&scenario, None).all(|report| maintained(&report)[0] == "d"));
    }
}

#[test]
fn a_roll_and_a_node_drain_leave_the_same_trace_on_the_nodes() {
    (0..200).into_par_iter().for_each(|seed| {
        let scenario = Scenario::random_cluster(seed, &mut fastrand::Rng::with_seed(seed));
        let play = |runner, ahead| {
            let upgrade = Upgrade { ahead, ..Upgrade::new(runner, scenario.nodes) };
            let report = round::play(scenario.clone().with_upgrade(upgrade), None, Tracing::Off);
            assert_eq!(report.broken, None, "seed {seed}");
            report
        };
        let [roll, node_drain] = RUNNERS.map(|runner| play(runner, Some(0)));
        if roll.drains != [Ended::Done] {
            // The one difference: a roll gives a blocked node back, and a NodeDrain goes on trying.
            return assert!(roll.node_trace.starts_with(&node_drain.node_trace), "seed {seed}");
        }
        assert_eq!(roll.node_trace, node_drain.node_trace, "seed {seed}");

        // A node that is emptied ahead goes on beside the one that is down, so their steps mix by chance.
        let [roll, node_drain] = RUNNERS.map(|runner| play(runner, None));
        assert_eq!(maintained(&roll), maintained(&node_drain), "seed {seed}");
        let by_node = |report: &Report| {
            report
                .node_trace
                .iter()
                .cloned()
                .into_group_map_by(|line| line.split(' ').next().map(str::to_owned))
        };
        assert_eq!(by_node(&roll), by_node(&node_drain), "seed {seed}");
    });
}
