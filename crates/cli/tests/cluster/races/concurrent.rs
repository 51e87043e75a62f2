//! Two drains at once. An operator acts on the whole cluster, so each test with one has its own control plane.

use std::collections::BTreeSet;
use std::time::Duration;

use super::helpers::{SLOW_START, start_drain_through, surging_db};
use crate::support::*;

const NODES: [&str; 2] = ["old-0", "old-1"];

/// Two members with no budget, one on each of [`NODES`], and two empty nodes.
fn deploy_a_member_on_each_node(scene: &Scene) {
    scene.add_pools(2, &[App::stateful_set("db", 2).apart_by(HOSTNAME)]);
    scene.behave("db", SLOW_START);
}

fn start_operator(scene: &Scene, proxy: &Proxy, values: &[&str]) -> Replica {
    let release = Release::install(scene.sandbox.clone(), values).through(proxy);
    let operator = release.start(DECANT, &["--leader-elect=false"]);
    operator.await_ready();
    operator
}

/// Returns its path. `maxParallel` counts the other drain's node too, so at 1 the drains would not overlap.
fn add_node_drain(scene: &Scene, node: &str) -> String {
    let spec = json!({
        "nodeNames": [scene.node_name(node)],
        "maxParallel": 2,
        "downtime": "never",
        "settle": "100ms",
    });
    scene.add_node_drain(node, spec)
}

/// Keeps one drain's write from the cluster until the other drain has had its chance to send one too.
/// A drain that rightly waits its turn sends none, so that chance is limited.
fn release_once_both_could_write(scene: &Scene, writes: Hold) {
    wait_until("both drains to start", || NODES.iter().all(|node| is_cordoned(scene, node)));
    wait_until("the first write", || writes.hits() >= 1);
    allow_time_for(Duration::from_secs(3), || writes.hits() >= 2);
    writes.release();
}

#[track_caller]
fn assert_moved_one_at_a_time(scene: &Scene, observer: &Observer) {
    assert_eq!(observer.lowest_ready()["db"], 1, "both members were down at once");
    scene.await_ready("db", 2);
    assert_eq!(observer.created("db"), 2);
}

#[test]
fn two_commands_take_one_member_at_a_time() {
    let scene = Scene::shared();
    deploy_a_member_on_each_node(&scene);
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let evictions = proxy.hold(Requests::post("/eviction"));

    let drains = NODES.map(|node| start_drain_through(&proxy, &scene, node, "--downtime never"));
    release_once_both_could_write(&scene, evictions);
    for drain in drains {
        drain.finish().exits(0);
    }

    assert_moved_one_at_a_time(&scene, &observer);
}

#[test]
fn two_node_drains_take_one_member_at_a_time() {
    let scene = alone();
    deploy_a_member_on_each_node(&scene);
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let _operator = start_operator(&scene, &proxy, &[]);
    let evictions = proxy.hold(Requests::post("/eviction"));

    let node_drains = NODES.map(|node| add_node_drain(&scene, node));
    release_once_both_could_write(&scene, evictions);
    for path in node_drains {
        scene.await_condition(&path, "Drained");
    }

    assert_moved_one_at_a_time(&scene, &observer);
}

#[test]
fn a_command_and_a_node_drain_take_one_member_at_a_time() {
    let scene = alone();
    deploy_a_member_on_each_node(&scene);
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let _operator = start_operator(&scene, &proxy, &[]);
    let evictions = proxy.hold(Requests::post("/eviction"));

    let command = start_drain_through(&proxy, &scene, NODES[0], "--downtime never");
    let node_drain = add_node_drain(&scene, NODES[1]);
    release_once_both_could_write(&scene, evictions);
    command.finish().exits(0);
    scene.await_condition(&node_drain, "Drained");

    assert_moved_one_at_a_time(&scene, &observer);
}

#[test]
fn max_extra_pods_holds_across_node_drains() {
    // Two workloads, so that nothing but the limit keeps their handovers apart.
    let scene = alone();
    scene.add_node(NODES[0]);
    scene.deploy(&[App::deployment("web", 1)]);
    scene.cordon(NODES[0], true);
    scene.add_node(NODES[1]);
    scene.deploy(&[App::deployment("api", 1)]);
    scene.cordon(NODES[0], false);
    scene.add_node("new");
    scene.behave("", SLOW_START);
    let before = scene.pods();
    let changes = scene.client.changes(scene.path("pods"));
    let proxy = Proxy::start(&scene.sandbox);
    let _operator = start_operator(&scene, &proxy, &["policy.maxExtraPods=1"]);
    let handovers = proxy.hold(Requests::patch("/pods/*"));

    let node_drains = NODES.map(|node| add_node_drain(&scene, node));
    release_once_both_could_write(&scene, handovers);
    for path in node_drains {
        scene.await_condition(&path, "Drained");
    }

    let changes = changes.try_iter().map(|(_, pod)| pod);
    assert_eq!(most_pods_at_once(before.into_iter().chain(changes)), 3);
}

/// Replays the states that pods went through. A terminating pod no longer counts.
fn most_pods_at_once(history: impl Iterator<Item = Value>) -> usize {
    let mut running = BTreeSet::new();
    let mut most = 0;
    for pod in history {
        let name = name_of(&pod).to_owned();
        if is_terminating(&pod) {
            running.remove(&name);
        } else {
            running.insert(name);
        }
        most = most.max(running.len());
    }
    most
}

/// The operator leaves a StatefulSet's eviction to whoever cordoned the node, which is now this drain.
#[test]
fn a_drain_takes_over_the_operators_surge() {
    let scene = on_a_in(alone(), &[surging_db()]);
    label_namespace(&scene, ENABLED, Some("true"));
    let observer = scene.observe();
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    scene.cordon("a", true);
    scene.await_ready("db", 2);

    drain(&scene, "--timeout 20s").exits(0);

    assert!(scene.pods_on("a").is_empty());
    await_unscaled(&scene, "statefulsets/db", 1);
    assert_eq!(observer.lowest_ready()["db"], 1);
}
