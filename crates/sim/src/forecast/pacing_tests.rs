//! The order and the pace of a roll, as its forecast and its rehearsal show them.

use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_engine::lifecycle::Pacing;
use decant_engine::roll::RollOptions;
use decant_fixtures::*;
use decant_model::Name;
use decant_model::labels::Labels;
use decant_model::objects::{Node, Workload};
use decant_model::policy::Downtime;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_rules::finding::Code;
use decant_rules::view::ClusterView;

use super::{Drainer, Forecast, ForecastOptions, Phase, forecast};
use crate::rehearsal::rehearse;
use crate::verdict::Verdict;

fn roll(parallel: usize) -> RollOptions {
    let mut drain = DrainOptions { parallel, ..DrainOptions::default() };
    drain.policy.downtime = Downtime::Brief;
    RollOptions { selector: Some(String::new()), ..RollOptions::new(drain) }
}

fn names(cluster: &ClusterState) -> Vec<Name> {
    cluster.all::<Node>().map(|node| node.meta.name.clone()).collect()
}

fn play(cluster: &ClusterState, drainer: Drainer, roll: RollOptions) -> Forecast {
    let options = ForecastOptions { drainer, plays: Some(4), ..ForecastOptions::new(roll) };
    forecast(&ClusterView::new(cluster, NOW), &names(cluster), &options)
}

/// A single replica on each of these nodes, whose disk keeps it in that node's zone.
fn add_zonal_singles(cluster: &mut ClusterState, nodes: &[&str]) {
    for (number, node) in nodes.iter().enumerate() {
        cluster.stateful_set(&format!("db{number}"), &[node]);
        let zone = Labels::from_iter([("zone", &node[..1])]);
        cluster.edit_pod(&format!("db{number}-0"), |pod| Arc::make_mut(&mut pod.needs).node_selector = zone);
    }
}

/// How many nodes were down as each went down, that one included.
fn down_together(forecast: &Forecast) -> Vec<usize> {
    let phases = forecast.nodes.iter().flat_map(|node| &node.phases);
    let spans: Vec<_> = phases.filter(|it| it.phase == Phase::Out).map(|it| it.span).collect();
    let down_at = |time| spans.iter().filter(|span| (span.start..span.end).contains(&time)).count();
    spans.iter().map(|span| down_at(span.start + 100)).collect()
}

#[test]
fn a_budget_that_a_storage_operator_may_lift_refuses_no_roll_and_is_named() {
    let mut cluster = cluster(&["a", "b", "c"]);
    for node in ["a", "b", "c"] {
        let name = format!("manager-{node}");
        let owner = Workload {
            api_version: "longhorn.io/v1beta2".into(),
            replicas: None,
            ..workload("InstanceManager", &name, &name, 1)
        };
        cluster.put(ready_pod(&name, node, &owner));
        cluster.budget(&name, "min 1");
    }
    let mut options = roll(1);
    options.drain.policy.downtime = Downtime::Never;
    let rehearsal = rehearse(&ClusterView::new(&cluster, NOW), &names(&cluster), &options);
    assert_eq!(rehearsal.outages, [].into());
    assert_eq!(rehearsal.verdict, Verdict::Waiting, "{rehearsal:#?}");
    let budgets = rehearsal.findings.iter().filter(|it| it.code == Code::BudgetOperatorManaged);
    assert_eq!(budgets.filter(|it| it.message.contains("depends on")).count(), 3, "{rehearsal:#?}");
    for drainer in Drainer::ALL {
        assert_eq!(play(&cluster, drainer, options.clone()).verdict, Verdict::Waiting, "{drainer:?}");
    }
}

#[test]
fn two_nodes_that_are_each_others_only_room_go_one_after_the_other() {
    let mut cluster = cluster(&["a1", "a2", "b1", "b2"]);
    add_zonal_singles(&mut cluster, &["b1", "b2"]);
    let forecast = play(&cluster, Drainer::Decant, RollOptions { by: Some("zone".into()), ..roll(2) });
    assert_eq!((forecast.verdict, down_together(&forecast)), (Verdict::Ready, vec![1; 4]), "{forecast:#?}");
}

#[test]
fn as_few_single_replicas_go_down_twice_as_any_order_allows() {
    let mut cluster = cluster(&["a1", "a2", "b1", "b2", "c1", "c2"]);
    add_zonal_singles(&mut cluster, &["a1", "a1", "a1", "a2", "b1", "b1", "b1", "b2", "c1", "c2", "c2"]);
    let forecast = play(&cluster, Drainer::Decant, roll(1));
    // Those of each zone's first node have only the other to go to.
    assert_eq!(forecast.workloads.iter().filter(|it| it.fate.times_down > 1).count(), 3);
}

#[test]
fn auto_doubles_up_to_its_limit_and_a_soak_adds_to_each_round() {
    let nodes: Vec<String> = (10..25).map(|number| number.to_string()).collect();
    let cluster = cluster(&nodes.iter().map(String::as_str).collect::<Vec<_>>());
    let paced = |soak| {
        let pacing = Pacing { is_auto: true, ahead: None, soak: Period::seconds(soak) };
        play(&cluster, Drainer::Decant, RollOptions { pacing, ..roll(5) })
    };
    assert_eq!(down_together(&paced(0)), [1, 2, 2, 4, 4, 4, 4, 5, 5, 5, 5, 5, 3, 3, 3]);
    assert_eq!(paced(600).seconds - paced(0).seconds, 5 * 600);
}

#[test]
fn nodes_that_share_no_workload_go_together() {
    let mut cluster = cluster(&["a", "b", "c", "d", "e", "f", "g"]);
    cluster.deployment("one", &["b", "c"]);
    cluster.deployment("two", &["d", "e"]);
    let options = RollOptions { pacing: Pacing { ahead: Some(0), ..Pacing::default() }, ..roll(2) };
    let forecast =
        forecast(&ClusterView::new(&cluster, NOW), &names(&cluster)[..5], &ForecastOptions::new(options));
    let order: Vec<&str> = forecast.nodes.iter().map(|node| node.name.as_str()).collect();
    assert_eq!(order[..3], ["a", "b", "d"]);
}
