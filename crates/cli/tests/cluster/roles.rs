//! Sets whose members are not alike, and sets that need a majority.

use std::time::Duration;

use decant_model::time::{Period, Timestamp};

use crate::roll_pool::*;
use crate::support::*;

fn set_role(scene: &Scene, pod: &str, role: &str) {
    scene.patch(&format!("pods/{pod}"), json!({"metadata": {"labels": {"role": role}}}));
}

fn add_service(scene: &Scene, name: &str, selector: Value) {
    let spec = json!({"selector": selector, "ports": [{"port": 80}]});
    scene.create("services", json!({"metadata": {"name": name}, "spec": spec}));
    let slices = scene.path(&format!("endpointslices?labelSelector=kubernetes.io/service-name%3D{name}"));
    wait_until("its endpoint", || scene.client.list(&slices).iter().any(|it| it["endpoints"][0].is_object()));
}

/// A member on each of three nodes.
fn three_members(app: App) -> Pool {
    let pool = Pool::new(&[]);
    pool.scene.deploy(&[app.apart_by(HOSTNAME)]);
    pool
}

/// Returns the name of the member on `a`, which is the primary.
fn add_primary(scene: &Scene) -> String {
    let primary = name_of(&scene.pods_on("a")[0]).to_owned();
    set_role(scene, &primary, "primary");
    add_service(scene, "primary", json!({"app": "db", "role": "primary"}));
    primary
}

#[test]
fn a_service_that_selects_only_the_primary_is_not_emptied_without_consent() {
    let Pool { scene, .. } = three_members(App::stateful_set("db", 3).max_unavailable(1));
    scene.add_node("d");
    let primary = add_primary(&scene);

    let refusal = default_drain(&scene, "").exits(3).finding("last-endpoint", "blocking");
    assert_mentions(&refusal["message"], &format!("pod {primary} is the only endpoint of service primary"));
    assert!(!is_cordoned(&scene, "a"));
    assert_mentions(run(&scene, "plan @a --downtime brief").exits(0).stdout, "last-endpoint");
    let summary = drain(&scene, "").exits(0).summary();
    assert_eq!(summary["outages"][0]["name"], "db");
}

#[test]
fn an_operator_that_switches_over_on_the_cordon_needs_no_consent_and_one_that_does_not_blocks() {
    let Pool { scene, .. } = three_members(App::stateful_set("db", 3).max_unavailable(1));
    scene.add_node("d");
    let primary = add_primary(&scene);
    let owner = scene.create("configmaps", json!({"metadata": {"name": "database"}}));
    scene.patch("statefulsets/db", json!({"metadata": {"ownerReferences": controlled_by(&owner)}}));
    let observer = scene.observe();

    run(&scene, "plan @a").exits(0);
    let blocked = default_drain(&scene, "--ready-timeout 2s").exits(3);
    assert_mentions(&blocked.finding("last-endpoint", "blocking")["message"], "has not switched over");

    let running = start_default_drain(&scene, "");
    running.await_output("has not switched over");
    set_role(&scene, name_of(&scene.pods_on("b")[0]), "primary");
    set_role(&scene, &primary, "replica");
    assert_eq!(running.finish().exits(0).subjects("evicted"), [primary]);
    assert_eq!(observer.lowest_serving("primary"), 1);
}

#[test]
fn three_members_on_three_nodes_with_a_service_each_roll_by_default_and_two_always_stay() {
    let pool = three_members(App::stateful_set("db", 3));
    for member in ["db-0", "db-1", "db-2"] {
        add_service(&pool.scene, member, json!({"statefulset.kubernetes.io/pod-name": member}));
    }
    let observer = pool.scene.observe();
    pool.roll("--parallel 3", &["--exec", NOTE]).finish().exits(0);
    assert_eq!(pool.turns().len(), 3);
    assert_eq!(observer.lowest_ready()["db"], 2);
}

#[test]
fn a_member_that_has_long_been_down_leaves_none_to_spare() {
    let Pool { scene, .. } = three_members(App::stateful_set("db", 3));
    scene.add_node("d");
    let condition =
        |name| json!({"type": name, "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let status = json!({"conditions": [condition("Ready"), condition("ContainersReady")]});
    scene.patch(&format!("pods/{}/status", name_of(&scene.pods_on("b")[0])), json!({"status": status}));
    let observer = scene.observe();
    let still_starting_until = Period::seconds(1).after(Timestamp::now());
    wait_until("the member to be too old to count as starting", || Timestamp::now() > still_starting_until);

    let refusal = default_drain(&scene, "--ready-timeout 1s").exits(3).finding("no-majority", "blocking");
    assert_mentions(&refusal["message"], "majority of 2");
    assert_eq!(observer.lowest_ready()["db"], 2);
}

#[test]
fn standbys_that_are_never_ready_move_and_the_active_member_is_asked_about() {
    let Pool { scene, .. } = Pool::new(&[]);
    scene.behave("vault", Start::Unready);
    scene.add(&App::stateful_set("vault", 3).apart_by(HOSTNAME).with_service());
    let members = NODES.map(|node| await_pod_on(&scene, node, "vault"));
    scene.add_node("d");
    scene.set_ready(&members[1], true);

    let ran = default_drain(&scene, "").exits(0);
    assert_eq!(ran.subjects("evicted"), [name_of(&members[0])]);
    assert_eq!(ran.summary()["outages"].as_array().map_or(0, Vec::len), 0);
    run(&scene, "drain @b -o json --ready-timeout 1s").exits(3).finding("last-ready-pod", "blocking");
    assert!(is_running(&scene, &members[1]));
}

#[test]
fn the_last_replica_behind_a_service_waits_for_its_moved_sibling_to_rejoin() {
    let scene = Scene::shared();
    scene.add_node("b");
    scene.deploy(&[App::stateful_set("db", 1)]);
    scene.cordon("b", true);
    scene.add_node("a");
    scene.patch("statefulsets/db", json!({"spec": {"replicas": 3}}));
    scene.await_ready("db", 3);
    scene.cordon("b", false);
    ["db-1", "db-2"].iter().for_each(|member| set_role(&scene, member, "replica"));
    add_service(&scene, "replicas", json!({"app": "db", "role": "replica"}));
    run(&scene, "plan @a").exits(0);
    let observer = scene.observe();

    let running = start_default_drain(&scene, "");
    running.await_output("only endpoint of service replicas");
    let moved = wait_for("the first to be back", || {
        scene.pods_on("b").into_iter().find(|pod| name_of(pod) != "db-0" && is_ready(pod))
    });
    set_role(&scene, name_of(&moved), "replica");
    running.finish().exits(0);
    assert_eq!(observer.lowest_serving("replicas"), 1);
}

#[test]
fn a_primary_that_is_demoted_under_its_budget_stays_until_another_is_promoted() {
    let Pool { scene, .. } = three_members(App::stateful_set("db", 3));
    scene.add_node("d");
    let primary = add_primary(&scene);
    let selector = json!({"matchLabels": {"app": "db", "role": "primary"}});
    scene.add_budget("primary", "", json!({"minAvailable": 1, "selector": selector}));
    wait_until("the budget to count it", || scene.budget_status("primary")["currentHealthy"] == 1);

    let running = start_default_drain(&scene, "");
    running.await_output("budget-");
    set_role(&scene, &primary, "replica");
    allow_time_for(Duration::from_secs(2), || scene.pods_on("a").is_empty());
    assert_eq!(uids(&scene.pods_on("a")).len(), 1);
    set_role(&scene, name_of(&scene.pods_on("b")[0]), "primary");
    running.finish().exits(0);
}
