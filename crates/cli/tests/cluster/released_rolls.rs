//! Work that a released build left in the middle of a node's maintenance, which every later one must take up.
//!
//! The files hold what that build wrote as it rolled three nodes: `a` is done, `b` is down with a pod of `db`
//! parked on it, and `c` is queued. Never regenerate them.

use crate::released::{create_whole, fixture, fixture_path, patch_as_decant};
use crate::support::*;

const NODES: [&str; 3] = ["a", "b", "c"];

/// The stored marks name the scene `s`, so it has a control plane to itself.
fn left_as(file: &str) -> Scene {
    let scene = on_a_in(alone(), &[web()]);
    scene.add_node("c");
    let stored = fixture(file);
    for node in NODES {
        let stored = &stored[scene.node_name(node)];
        let path = scene.node_path(node);
        let patch = json!({"metadata": {"annotations": stored["annotations"]}, "spec": stored["spec"]});
        patch_as_decant(&scene, &path, patch);
        let mut conditions = stored["conditions"].as_array().unwrap().clone();
        conditions.push(json!({"type": "Ready", "status": "True"}));
        let status = json!({"conditions": conditions, "nodeInfo": {"bootID": "first"}});
        patch_as_decant(&scene, &format!("{path}/status"), json!({"status": status}));
    }
    scene.add(&App::stateful_set("db", 1).pod(json!({"nodeSelector": {HOSTNAME: scene.node_name("b")}})));
    scene
}

/// Runs the stored roll again, reboots the nodes that are expected to have their turn, and checks that no other has.
#[track_caller]
fn resume(scene: &Scene, expected: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("maintain"), r#"echo "$DECANT_NODE" >>turns"#).unwrap();
    let mut roll = decant(scene, "roll -l pool=@ --reboot --settle 100ms --withdraw 100ms");
    roll.args(["--exec", "sh maintain"]).current_dir(folder.path());
    let running = Running::start(roll);
    let turns = || std::fs::read_to_string(folder.path().join("turns")).unwrap_or_default();
    for node in expected {
        wait_until("the next turn", || turns().contains(&scene.node_name(node)));
        scene.report_node(node, true, "third");
    }
    running.finish().exits(0);

    let expected: Vec<String> = expected.iter().map(|node| scene.node_name(node)).collect();
    assert_eq!(turns().lines().collect::<Vec<_>>(), expected);
    assert_all_is_back(scene);
}

#[track_caller]
fn assert_all_is_back(scene: &Scene) {
    assert!(scene.pods_of("db").iter().all(is_ready));
    wait_until("the marks to go", || {
        let nodes = NODES.map(|node| scene.client.get(&scene.node_path(node)));
        let marks =
            json!(nodes.map(|node| json!([node["spec"], node["metadata"]["annotations"]]))).to_string();
        !marks.contains("decant") && !marks.contains("unschedulable")
    });
}

#[test]
fn a_killed_roll_goes_on_past_the_node_that_has_rebooted() {
    let scene = left_as("nodes-roll-killed.json");
    scene.report_node("b", true, "second");
    resume(&scene, &["c"]);
}

#[test]
fn a_failed_roll_runs_its_command_again_whatever_the_boot_id_says() {
    let scene = left_as("nodes-roll-failed.json");
    scene.report_node("b", true, "second");
    resume(&scene, &["b", "c"]);
}

#[test]
fn a_node_drain_goes_on_from_the_middle_of_a_maintenance() {
    let scene = left_as("nodes-in-maintenance.json");
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let path = create_whole(&scene, NODE_DRAINS, &fixture("node-drain-in-maintenance.json"));
    let _operator = release.start(DECANT, &["--leader-elect=false"]);

    for node in ["b", "c"] {
        scene.await_condition(&scene.node_path(node), "Drained");
        assert_eq!(NODES.into_iter().filter(|node| is_cordoned(&scene, node)).collect::<Vec<_>>(), [node]);
        scene.report_node(node, true, "second");
    }
    scene.await_condition(&path, "Replaced");
    assert_all_is_back(&scene);
}

#[test]
fn restore_clears_the_intent_of_a_process_that_is_gone() {
    let scene = on_a(&[web()]);
    let before = scene.pods();
    let mut intent: Value = serde_json::from_str(fixture("intent.json").as_str().unwrap()).unwrap();
    intent["expires"] = time_now().into();
    let patch = json!({"metadata": {"annotations": {"decant.dev/evicting": intent.to_string()}}});
    patch_as_decant(&scene, &scene.path(&format!("pods/{}", name_of(&before[0]))), patch);

    run(&scene, "restore @a").exits(0);

    assert_as_before(&scene, &before);
}

#[test]
fn a_snapshot_still_shows_how_far_its_roll_had_got() {
    let mut status = std::process::Command::new(DECANT);
    status.args(["status", "-o", "json", "-f"]).arg(fixture_path("snapshot-in-mid-roll.json"));
    let status: Value = serde_json::from_str(&Running::start(status).finish().stdout).unwrap();
    assert_eq!(status["roll"], json!({"rolled": 1, "nodes": 3}));
    let node = &status["nodes"][0];
    assert_eq!([&node["name"], &node["drainer"], &node["reason"]], ["s-b", "decant roll (acting)", "kernel"]);
}
