//! A workload that met its spread constraints meets them after a drain, on the real scheduler.

use itertools::Itertools;

use crate::support::*;

const ZONE: &str = "topology.kubernetes.io/zone";
/// Two nodes in each zone.
const NODES: [(&str, &str); 6] = [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y"), ("e", "z"), ("f", "z")];

fn add_nodes(scene: &Scene, nodes: &[(&str, &str)]) {
    for (node, zone) in nodes {
        scene.add_node_with(node, json!({"metadata": {"labels": {ZONE: zone}}}));
    }
}

fn spread_out(name: &str, is_hard: bool) -> App {
    let constraint = json!({
        "maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": name}},
        "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
    });
    App::deployment(name, 3).pod(json!({"topologySpreadConstraints": [constraint]}))
}

/// Half of them hard, and half soft.
fn apps(count: usize) -> Vec<App> {
    (0..count).map(|number| spread_out(&format!("app-{number}"), number % 2 == 0)).collect()
}

/// The zone of each of the app's pods, in order.
fn zones(scene: &Scene, app: &App) -> String {
    let zone_of = |pod: &Value| {
        NODES.iter().find(|(node, _)| pod["spec"]["nodeName"] == scene.node_name(node)).map(|(_, zone)| *zone)
    };
    scene.pods_of(&app.name).iter().filter(|pod| !is_terminating(pod)).filter_map(zone_of).sorted().collect()
}

fn all_zones(scene: &Scene, apps: &[App]) -> Vec<String> {
    apps.iter().map(|app| zones(scene, app)).collect()
}

/// Each app has a pod on `a`. The other node of that zone has a taint that the scheduler only prefers to avoid,
/// so that a handover goes elsewhere unless a constraint steers it.
fn about_to_lose_a_zone(scene: Scene, apps: &[App]) -> Scene {
    add_nodes(&scene, &[NODES[0], NODES[2], NODES[4]]);
    scene.deploy(apps);
    let taints = json!([{"key": "spare", "effect": "PreferNoSchedule"}]);
    scene.add_node_with("b", json!({"metadata": {"labels": {ZONE: "x"}}, "spec": {"taints": taints}}));
    scene
}

#[test]
fn twenty_four_deployments_keep_their_three_zones_and_every_ready_pod_through_a_roll() {
    let (scene, apps) = (Scene::shared(), apps(24));
    add_nodes(&scene, &NODES);
    scene.deploy(&apps);
    assert_eq!(all_zones(&scene, &apps), ["xyz"; 24]);
    let observer = scene.observe();

    let ran = run(&scene, "roll -l pool=@ --exec true --settle 100ms -o json").exits(0);
    assert_eq!(all_zones(&scene, &apps), ["xyz"; 24]);
    assert_eq!(observer.lowest_ready().into_values().collect_vec(), [3; 24]);
    assert!(!ran.summary().to_string().contains("spread-broken"));
}

#[test]
fn a_drain_restores_the_spread_with_one_more_move() {
    let apps = [spread_out("web", true)];
    let scene = about_to_lose_a_zone(Scene::shared(), &apps);
    let observer = scene.observe();
    default_drain(&scene, "").exits(0);
    assert_eq!(all_zones(&scene, &apps), ["xyz"]);
    assert_eq!((observer.created("web"), observer.lowest_ready()["web"]), (2, 3));
}

#[test]
fn the_operator_restores_the_spread_after_a_kubectl_drain() {
    let apps = [spread_out("web", true).max_unavailable(0)];
    let scene = about_to_lose_a_zone(alone(), &apps);
    label_namespace(&scene, ENABLED, Some("true"));
    let values = ["policy.settle=100ms", "policy.allowZeroBudgets=true"];
    let operator = Release::install(scene.sandbox.clone(), &values).start(DECANT, &["--leader-elect=false"]);
    operator.await_ready();
    let observer = scene.observe();

    kubectl_drain(&scene, &[]);
    wait_until("the spread to be back", || all_zones(&scene, &apps) == ["xyz"]);
    assert_eq!((observer.created("web"), observer.lowest_ready()["web"]), (2, 3));
}

#[test]
fn a_spread_that_has_no_room_is_named_and_rebalance_restores_it_later() {
    let (scene, apps) = (Scene::shared(), apps(2));
    add_nodes(&scene, &[NODES[0], NODES[2], NODES[4]]);
    scene.deploy(&apps);
    let observer = scene.observe();
    assert_mentions(run(&scene, "rebalance -n @").exits(0).stdout, "no spread was broken");

    let broken = default_drain(&scene, "").exits(0).finding("spread-broken", "warning");
    assert_mentions(&broken["remedy"], "decant rebalance");
    run(&scene, "rebalance -n @ --dry-run").exits(3);
    assert_mentions(run(&scene, "rebalance -n @").exits(3).stdout, "0 of 2 spreads restored");

    run(&scene, "uncordon @a").exits(0);
    let before = scene.pods();
    run(&scene, "rebalance -n @ --dry-run").exits(0);
    assert_as_before(&scene, &before);
    assert_mentions(run(&scene, "rebalance -n @ deploy/nobody").exits(1).stderr, "no Deployment");
    run(&scene, "rebalance -n @ deploy/app-0 --settle 100ms").exits(0);
    assert!(zones(&scene, &apps[0]) == "xyz" && zones(&scene, &apps[1]) != "xyz");
    run(&scene, "rebalance -n @ --settle 100ms").exits(0);
    assert_eq!(all_zones(&scene, &apps), ["xyz"; 2]);
    assert_eq!(observer.lowest_ready().into_values().collect_vec(), [3; 2]);
}

#[test]
fn rebalance_names_what_keeps_the_pods_and_stops_after_a_move_that_gains_nothing() {
    let scene = Scene::shared();
    add_nodes(&scene, &[NODES[0]]);
    let in_x = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["x"]}]});
    let preferred =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": in_x}]});
    let homesick = spread_out("homesick", false).pod(json!({"affinity": {"nodeAffinity": preferred}}));
    scene.deploy(&[homesick, with_empty_dirs(spread_out("cart", true), &[("data", "")])]);
    add_nodes(&scene, &[NODES[2], NODES[4]]);
    let observer = scene.observe();

    assert_mentions(run(&scene, "rebalance -n @ --dry-run").exits(3).stdout, "--delete-emptydir-data");
    assert_mentions(run(&scene, "rebalance -n @ --settle 100ms").exits(3).stdout, "pod-empty-dir");
    // The scheduler breaks a tie by chance, so the first move may gain something. Three were allowed.
    assert!(observer.created("homesick") < 3 && observer.created("cart") == 0);
}
