//! The order of things: several nodes, critical pods, late arrivals.

use crate::support::*;

#[test]
fn a_pool_is_drained_in_turn_and_each_pod_moves_once() {
    let scene = Scene::shared();
    let old = ["old1", "old2", "old3", "old4"];
    old.iter()
        .for_each(|node| scene.add_node_with(node, json!({"metadata": {"labels": {"retire": scene.name}}})));
    let apps = [App::deployment("web", 4).max_unavailable(1), App::deployment("api", 3)];
    scene.deploy(&apps);
    scene.add_node("new");
    let observer = scene.observe();
    let ran = run(&scene, "drain -l retire=@ --parallel 2 --settle 100ms --withdraw 100ms -o json").exits(0);

    for App { name, replicas, .. } in &apps {
        assert_eq!((observer.lowest_ready()[name], observer.created(name)), (*replicas, *replicas));
    }
    let steps = ran
        .events()
        .into_iter()
        .map(|event| i32::from(event["type"] == "cordoned") - i32::from(event["type"] == "drained"));
    assert_eq!(
        steps.scan(0, |active, step| Some(*active + step).inspect(|now| *active = *now)).max(),
        Some(2)
    );
    assert!(!scene.client.get(&scene.node_path("old4"))["spec"]["taints"].to_string().contains("decant.dev"));
}

#[test]
fn an_interrupt_leaves_queued_nodes_as_they_were() {
    let scene = on_a(&[web()]);
    let theirs = json!([{"key": "theirs", "value": "1", "effect": "NoSchedule"}]);
    scene.add_node_with("next", json!({"spec": {"taints": theirs}}));
    let spec = || scene.client.get(&scene.node_path("next"))["spec"].take();
    let (running, _) = drain_midway(&scene, "@next");
    assert_mentions(spec(), "decant.dev/queued");
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);
    assert_eq!(spec(), json!({"taints": theirs}));
}

#[test]
fn system_critical_pods_go_last() {
    let critical = App::deployment("dns", 1).pod(json!({"priorityClassName": "system-cluster-critical"}));
    let scene = on_a(&[critical, App::deployment("web", 2)]);
    let events = drain(&scene, "").exits(0).events();
    let writes = events.iter().filter(|event| event["type"] == "handed-over" || event["type"] == "evicted");
    let apps: Vec<_> = writes.map(|event| &event["object"]["name"].as_str().unwrap()[..3]).collect();
    assert_eq!(apps, ["web", "web", "web", "web", "dns", "dns"]);
}

#[test]
fn pods_that_arrive_late_are_moved_or_refused_like_the_others() {
    let scene = on_a(&[web()]);
    let (running, replacement) = drain_midway(&scene, "--force");
    let elsewhere = Scene::shared();
    elsewhere.add_pod("late", json!({"nodeName": scene.node_name("a")}));
    scene.add_pod(
        "scratch",
        json!({"nodeName": scene.node_name("a"), "volumes": [{"name": "tmp", "emptyDir": {}}]}),
    );
    running.await_output("pod-empty-dir");
    scene.await_ready("scratch", 1);
    // A bare pod goes last if it is running by now, and at once if it is not.
    scene.set_ready(&replacement, true);
    running.finish().exits(3).finding("pod-empty-dir", "blocking");
    assert!(elsewhere.pods().is_empty());
    assert_eq!(scene.pods_on("a").len(), 1);
}

#[test]
fn restore_leaves_a_cordon_that_someone_else_has_set_again() {
    let scene = on_a(&[]);
    drain(&scene, "").exits(0);
    scene.cordon("a", false);
    scene.cordon("a", true);
    run(&scene, "restore @a").exits(0);
    assert!(is_cordoned(&scene, "a"));
}
