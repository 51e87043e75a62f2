//! The nodes that a forecast asks for.

use decant_fixtures::*;
use decant_model::objects::{Phase, Pod, Trouble};
use decant_model::state::ClusterState;
use decant_rules::finding::Code;
use proptest::prelude::*;

use super::tests::{edit_pods, keep_in_zone, of_all_nodes, options, request, zoned_cluster};
use super::{Drainer, Forecast, Shortfall, Strategy};

#[test]
fn nodes_are_asked_for_in_the_zone_that_lacks_room() {
    let mut cluster = zoned_cluster(&["a1", "a2", "b1", "b2"]);
    cluster.deployment("big", &["a1", "a2"]);
    request(&mut cluster, "big", 3);
    keep_in_zone(&mut cluster, "big");
    for drainer in Drainer::ALL {
        let forecast = of_all_nodes(&cluster, &options(drainer));
        assert_eq!(
            forecast.shortfall,
            [Shortfall { zone: "a".into(), nodes: 1, like: "a1".into() }],
            "{drainer:?}"
        );
        assert!(lacks_room(&forecast));
    }
}

#[test]
fn pods_that_are_pending_already_take_their_share_of_the_new_nodes() {
    let mut cluster = cluster(&["a"]);
    cluster.deployment("web", &["a"]);
    cluster.deployment("batch", &["a"; 9]);
    request(&mut cluster, "web", 3);
    request(&mut cluster, "batch", 3);
    edit_pods(&mut cluster, "batch", |pod| {
        let trouble = Some(Box::new(Trouble::Unschedulable("no room".into())));
        *pod = Pod { node: None, phase: Phase::Pending, ready_since: None, trouble, ..pod.clone() };
    });
    assert_eq!(of_all_nodes(&cluster, &options(Drainer::Kubectl)).shortfall[0].nodes, 9 + 1);
}

fn lacks_room(forecast: &Forecast) -> bool {
    let mut findings = forecast.workloads.iter().flat_map(|it| &it.findings).chain(&forecast.findings);
    findings.any(|finding| finding.code == Code::NoRoom)
}

/// Apps are added until the nodes are nearly full.
fn crowded_cluster(random: &mut fastrand::Rng) -> ClusterState {
    let nodes = &["a1", "b1", "a2", "c1", "b2"][..random.usize(2..=5)];
    let mut cluster = zoned_cluster(nodes);
    let mut free = vec![4; nodes.len()];
    for number in 0..random.usize(2..10) {
        let (app, cpu) = (format!("app{number}"), random.i64(1..=3));
        let is_zonal = random.u8(..3) == 0;
        let first = random.usize(..nodes.len());
        let mut homes = Vec::new();
        for position in (first..nodes.len()).take(random.usize(1..=3)) {
            if free[position] >= cpu && (!is_zonal || nodes[position][..1] == nodes[first][..1]) {
                free[position] -= cpu;
                homes.push(nodes[position]);
            }
        }
        if random.bool() {
            cluster.deployment(&app, &homes)
        } else {
            cluster.stateful_set(&app, &homes)
        }
        request(&mut cluster, &app, cpu);
        if is_zonal {
            keep_in_zone(&mut cluster, &app);
        }
        if let Some(limit) = random.choice([None, Some("max 1"), Some("min 1")]).flatten() {
            cluster.budget(&app, limit);
        }
    }
    cluster
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, ..seeded() })]

    #[test]
    fn adding_the_nodes_asked_for_ends_the_lack_of_room(seed: u64) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let cluster = crowded_cluster(random);
        let mut options = options(random.choice(Drainer::ALL).unwrap());
        options.plays = Some(3);
        options.strategy = if random.u8(..4) == 0 { Strategy::Replace } else { Strategy::InPlace };
        options.roll.drain.parallel = random.usize(1..=2);

        let before = of_all_nodes(&cluster, &options);
        prop_assert_eq!(lacks_room(&before), !before.shortfall.is_empty(), "{:#?}", before);
        options.added = before.shortfall.iter().map(|it| (it.like.clone(), it.nodes)).collect();
        let after = of_all_nodes(&cluster, &options);
        prop_assert!(!lacks_room(&after) && after.shortfall.is_empty(), "{before:#?}\n{after:#?}");
    }
}
