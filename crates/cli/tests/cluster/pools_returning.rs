//! NodeDrains whose nodes come back. Other unavailable nodes hold one back, so they have a control plane to themselves.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::support::*;

const NODES: [&str; 3] = ["a", "b", "c"];

/// The code block of the manual that contains these words.
fn from_the_manual(words: &str) -> &'static str {
    let blocks = include_str!("../../../../docs/reference/node-drains.md").split("```").skip(1).step_by(2);
    let block = blocks.into_iter().find(|block| block.contains(words)).unwrap();
    block.split_once('\n').unwrap().1
}

fn stages(drain: &Value) -> Vec<&str> {
    let nodes = drain["status"]["nodes"].as_array().into_iter().flatten();
    nodes.map(|node| node["maintenance"]["stage"].as_str().unwrap_or("Queued")).collect()
}

#[test]
fn the_manuals_recipe_rolls_a_pool_and_a_reboot_is_awaited_across_a_restart() {
    let scene = on_a_in(alone(), &[web()]);
    scene.add_node("c");
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let operator = release.start(DECANT, &["--leader-elect=false"]);
    let observer = scene.observe();
    follow_the_recipe(&scene);

    let names = NODES.map(|node| scene.node_name(node));
    let spec = json!({"nodeNames": names, "returnWhen": "Rebooted", "maxParallel": 2, "nodeTimeout": "2s"});
    let path = scene.add_node_drain("reboot", spec);
    scene.await_condition(&scene.node_path("a"), "Drained");
    let late = scene.await_condition(&path, "Blocked");
    finding(&late["status"]["nodes"][0], "node-not-back", "blocking");
    assert_eq!(stages(&late), ["AwaitingReturn", "Queued", "Queued"]);

    scene.report_node("a", false, "second");
    wait_until("the condition to go", || {
        !has_condition(&scene.client.get(&scene.node_path("a")), "Drained", "True")
    });
    drop(operator);
    scene.report_node("a", true, "second");
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    wait_until("the others' turn", || {
        stages(&scene.client.get(&path)) == ["Done", "AwaitingReturn", "AwaitingReturn"]
    });
    assert!(!is_cordoned(&scene, "a") && !has_condition(&scene.client.get(&path), "Replaced", "True"));
    scene.await_condition(&scene.node_path("b"), "Drained");
    scene.report_node("b", true, "second");
    // Whoever uncordons a node that is overdue has given it back.
    wait_until("the last node to be overdue", || {
        scene.client.get(&path)["status"]["nodes"][2].to_string().contains("node-not-back")
    });
    scene.cordon("c", false);
    let done = scene.await_condition(&path, "Replaced");
    assert!(has_condition(&done, "Progressing", "False") && has_condition(&done, "Blocked", "False"));
    assert!(!is_cordoned(&scene, "b"));
    assert_eq!(observer.lowest_ready()["web"], 1);
}

fn follow_the_recipe(scene: &Scene) {
    for (node, zone) in NODES.into_iter().zip(["west", "east", "east"]) {
        let labels = json!({"role": "worker", "topology.kubernetes.io/zone": zone});
        // It is left from earlier maintenance.
        let annotations = json!({"decant.dev/released": "true"});
        scene.client.patch(
            &scene.node_path(node),
            &json!({"metadata": {"labels": labels, "annotations": annotations}}),
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let turns = folder.path().join("turns");
    let manifest = from_the_manual("kind: NodeDrain");
    let recipe = from_the_manual("--for=condition=Drained");
    let script = format!(
        r#"set -eu
        maintain() {{ echo "$1 with $(kubectl get nodes | grep -c SchedulingDisabled) out" >>{turns:?}; }}
        echo '{manifest}' | kubectl apply -f -
        {recipe}"#
    );
    paste(scene, &json!({"remedy": script}));

    let turns = std::fs::read_to_string(turns).unwrap();
    assert_eq!(turns, "s-b with 1 out\ns-c with 1 out\ns-a with 1 out\n");
    for node in NODES.map(|node| scene.client.get(&scene.node_path(node))) {
        assert!(
            !json!([node["spec"], node["metadata"]["annotations"]]).to_string().contains("decant"),
            "{node}"
        );
    }
}

#[test]
fn a_node_is_in_one_maintenance_at_a_time_and_stays_closed_whoever_else_lets_go_of_it() {
    let scene = on_a_in(alone(), &[]);
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms"]);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    scene.deploy(&[App::stateful_set("db", 1).pod(json!({"nodeSelector": {HOSTNAME: "s-a"}}))]);
    scene.behave("db", Start::Unready);
    let spec = json!({"nodeNames": ["s-a"], "returnWhen": "Rebooted", "downtime": "brief"});
    let first = scene.add_node_drain("first", spec.clone());
    scene.await_condition(&scene.node_path("a"), "Drained");
    let second = scene.add_node_drain("second", spec);

    // One recovers the node, and the other has it queued. They must not take turns at writing to it.
    scene.report_node("a", true, "second");
    let member = await_pod_on(&scene, "a", "db");
    let version = || scene.client.get(&scene.node_path("a"))["metadata"]["resourceVersion"].to_string();
    let mut versions = BTreeSet::new();
    allow_time_for(Duration::from_secs(3), || versions.insert(version()) && versions.len() > 5);
    assert!(versions.len() <= 5, "{versions:?}");
    assert_eq!(stages(&scene.client.get(&second)), ["Queued"]);

    scene.set_ready(&member, true);
    scene.await_condition(&first, "Replaced");
    scene.await_condition(&scene.node_path("a"), "Drained");
    for drain in [first, second] {
        scene.client.delete(&drain);
    }
    wait_until("the NodeDrains to go", || scene.client.get(NODE_DRAINS)["items"] == json!([]));
    assert!(is_cordoned(&scene, "a"));
    assert_mentions(run(&scene, "status").stdout, "decant uncordon s-a");
    run(&scene, "uncordon @a").exits(0);

    // Nor does the end of a plain NodeDrain open a node on which a roll's command is at work.
    let holder = scene.add_node_drain("holder", json!({"nodeNames": ["s-b"]}));
    scene.await_condition(&holder, "Drained");
    let folder = tempfile::tempdir().unwrap();
    let mut roll = decant(&scene, "roll @b");
    roll.args(["--exec", crate::roll_pool::HANGS]).current_dir(folder.path());
    let running = Running::start(roll);
    running.await_output("--exec has started");
    scene.client.delete(&holder);
    wait_until("the NodeDrain to go", || scene.client.get(NODE_DRAINS)["items"] == json!([]));
    assert!(is_cordoned(&scene, "b"));
    std::fs::write(folder.path().join("go"), "").unwrap();
    running.finish().exits(0);
    assert!(!is_cordoned(&scene, "b"));
}
