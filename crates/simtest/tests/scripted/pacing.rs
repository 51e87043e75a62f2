//! Which node has its turn when: looking ahead, `auto`, and passing the nodes that are blocked or waiting.

use decant_engine::drain::Ended;
use decant_model::time::Period;
use decant_simtest::apps::{App, Shape};
use decant_simtest::jobs::Batch;
use decant_simtest::round::{self, Report, Tracing};
use decant_simtest::scenario::{Incident, NODES, Scenario};
use decant_simtest::upgrade::{Mishap, Runner, Upgrade};
use rayon::prelude::*;

use crate::support::*;

fn on_six_nodes(apps: Vec<App>) -> Scenario {
    Scenario { nodes: &NODES, ..Scenario::calm(0, apps) }
}

fn web() -> App {
    App { has_service: true, ..App::new("web", Shape::RollingDeployment, &["a", "b", "c"]) }
}

fn frozen(nodes: &[&'static str]) -> App {
    App { budget: Some("max 0"), ..App::new("frozen", Shape::StatefulSet, nodes) }
}

#[track_caller]
fn assert_in_order(report: &Report, steps: &[&str]) {
    let mut trace = report.node_trace.iter();
    let is_in_order = steps.iter().all(|step| trace.any(|line| line == step));
    assert!(is_in_order && report.broken.is_none(), "{steps:?} in\n{}", report.trace.join("\n"));
}

#[test]
fn the_next_node_is_emptied_while_the_last_is_down_unless_ahead_is_zero() {
    for runner in RUNNERS {
        let upgrade = Upgrade::new(runner, &NODES);
        for report in play(&on_six_nodes(vec![web()]).with_upgrade(upgrade.clone()), None) {
            assert_in_order(
                &report,
                &["a declared down", "b cordoned", "a uncordoned", "b has its maintenance"],
            );
        }
        let in_turn = on_six_nodes(vec![web()]).with_upgrade(Upgrade { ahead: Some(0), ..upgrade });
        play(&in_turn, None).for_each(|report| assert_in_order(&report, &["a uncordoned", "b cordoned"]));
    }
}

#[test]
fn a_node_that_was_emptied_ahead_is_given_back_when_the_roll_stops() {
    let upgrade = Upgrade { mishap: Some(("a", Mishap::CommandFails)), ..Upgrade::new(Runner::Roll, &NODES) };
    for report in play(&on_six_nodes(vec![web()]).with_upgrade(upgrade), None) {
        assert_in_order(&report, &["a declared down", "b cordoned", "b uncordoned"]);
        assert_eq!((maintained(&report), &report.drains[..]), (vec!["a"], &[Ended::Blocked][..]));
    }
}

#[test]
fn a_blocked_node_is_passed_and_tried_again_at_the_end() {
    let upgrade = Upgrade { ahead: Some(0), ..Upgrade::new(Runner::Roll, &NODES[..4]) };
    for report in play(&on_six_nodes(vec![frozen(&["b"])]).with_upgrade(upgrade), None) {
        assert_in_order(
            &report,
            &["b cordoned", "b uncordoned", "d has its maintenance", "b cordoned", "b uncordoned"],
        );
        assert_eq!((maintained(&report), &report.drains[..]), (vec!["a", "c", "d"], &[Ended::Blocked][..]));
    }
}

#[test]
fn three_blocked_nodes_in_a_row_stop_a_roll_and_so_does_one_of_the_control_plane() {
    let upgrade = Upgrade::new(Runner::Roll, &NODES);
    let in_a_row = on_six_nodes(vec![frozen(&["b", "c", "d"])]).with_upgrade(upgrade.clone());
    play(&in_a_row, None).for_each(|report| assert_eq!(maintained(&report), ["a"]));
    let control_plane = Scenario { control_plane: vec!["a"], ..on_six_nodes(vec![frozen(&["a"])]) };
    play(&control_plane.with_upgrade(upgrade), None)
        .for_each(|report| assert!(maintained(&report).is_empty()));
}

#[test]
fn a_node_that_waits_for_a_job_stays_cordoned_and_takes_no_slot() {
    for runner in RUNNERS {
        let mut scenario = on_six_nodes(vec![web()]);
        scenario.job = Some(Batch { nodes: vec!["a"], backoff_limit: 0 });
        scenario.options.wait_timeout = Some(Period::seconds(600));
        scenario.script.push((400_000, Incident::JobFinishes));
        let upgrade = Upgrade { parallel: 2, ..Upgrade::new(runner, &NODES[..4]) };
        for report in play(&scenario.with_upgrade(upgrade), None) {
            assert_eq!(maintained(&report).last(), Some(&"a"), "{}", report.trace.join("\n"));
            assert_eq!(report.node_trace.iter().filter(|line| *line == "a cordoned").count(), 1);
            assert_eq!((report.broken, &report.drains[..]), (None, &[Ended::Done][..]));
        }
    }
}

#[test]
fn wherever_one_node_at_a_time_finishes_every_other_pace_does() {
    let finished = (0..150).into_par_iter().filter(|&seed| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut scenario = Scenario { nodes: &NODES, ..Scenario::random_cluster(seed, rng) };
        scenario.is_tight |= seed % 3 == 0;
        scenario.apps.push(App::randomly_placed("set", &NODES, rng));
        let play = |upgrade| round::play(scenario.clone().with_upgrade(upgrade), None, Tracing::On);
        let plain = Upgrade::new(Runner::Roll, &NODES);
        // Where room is short, one play may finish by the scheduler's luck alone.
        let in_turn = scenario.clone().with_upgrade(Upgrade { ahead: Some(0), ..plain.clone() });
        let plays = if scenario.is_tight { 12 } else { 1 };
        let is_finished =
            crate::support::play(&in_turn, None).take(plays).all(|it| it.drains == [Ended::Done]);
        let paces = [plain.clone(), Upgrade { parallel: 3, ..plain.clone() }, plain.auto()];
        for upgrade in paces.into_iter().filter(|_| is_finished) {
            let report = play(upgrade);
            let trace = report.trace.join("\n");
            assert_eq!((report.broken, &report.drains[..]), (None, &[Ended::Done][..]), "{trace}");
        }
        is_finished
    });
    assert!(finished.count() > 30);
}
