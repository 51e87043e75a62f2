//! NodeDrains. Other unavailable nodes hold one back, so each test has a control plane to itself.

use crate::support::*;

fn installed(size: usize, apps: &[App]) -> (Release, Scene) {
    let scene = alone();
    scene.add_pools(size, apps);
    (Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]), scene)
}

fn start(release: &Release) -> Replica {
    release.start(DECANT, &["--leader-elect=false"])
}

fn phases(drain: &Value) -> Vec<&str> {
    drain["status"]["nodes"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|node| node["phase"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn await_status(scene: &Scene, path: &str, part: &str) -> Value {
    wait_for(part, || Some(scene.client.get(path)).filter(|drain| drain["status"].to_string().contains(part)))
}

fn delete(scene: &Scene, path: &str) {
    scene.client.delete(path);
    wait_until("the NodeDrain to go", || scene.client.try_get(path).is_err());
}

#[test]
fn half_of_twenty_nodes_are_retired_across_a_restart_with_each_pod_moved_once() {
    let apps: Vec<_> = (0..5)
        .map(|number| App::deployment(&format!("app-{number}"), 4).min_available(4).with_service())
        .collect();
    let (release, scene) = installed(10, &apps);
    let (operator, observer, changes) =
        (start(&release), scene.observe(), scene.client.changes(NODE_DRAINS.to_owned()));
    let path = scene.add_node_drain("pool", json!({"nodeSelector": {"matchLabels": {"retiring": scene.name}}, "maxParallel": 3, "reason": "kernel"}));
    wait_until("a node to be drained", || phases(&scene.client.get(&path)).contains(&"Drained"));
    drop(operator);
    assert!(phases(&scene.client.get(&path)).contains(&"Queued"));
    scene.add_node_with("late", json!({"metadata": {"labels": {"retiring": scene.name}}}));
    let _operator = start(&release);
    succeed(scene.sandbox.kubectl().args([
        "wait",
        "--for=condition=Drained",
        "nodedrain/s-pool",
        "--timeout=100s",
    ]));

    for App { name, replicas, .. } in &apps {
        assert_eq!((observer.lowest_ready()[name], observer.created(name)), (*replicas, *replicas), "{name}");
    }
    let at_once =
        |(_, drain): (_, Value)| phases(&drain).iter().filter(|phase| **phase == "Draining").count();
    assert_eq!(changes.try_iter().map(at_once).max(), Some(3));
    let table = succeed(scene.sandbox.kubectl().args(["get", "nodedrains"]));
    ["10/10", "Drained", "kernel"].iter().for_each(|part| assert_mentions(&table, part));
    assert!(has_condition(
        &scene.await_condition(&scene.node_path("old-9"), "Drained"),
        "DrainInProgress",
        "False"
    ));
    assert!(!is_cordoned(&scene, "late"));

    delete(&scene, &path);
    let is_clean = |node: &Value| {
        !json!([node["spec"], node["status"], node["metadata"]["annotations"]])
            .to_string()
            .to_lowercase()
            .contains("decant")
    };
    wait_until("the nodes to be as they were", || {
        scene
            .client
            .list("/api/v1/nodes")
            .iter()
            .all(|node| is_clean(node) && node["spec"]["unschedulable"].is_null())
    });
}

#[test]
fn a_node_starts_only_when_nothing_holds_it_and_a_blocked_one_keeps_its_slot() {
    let (release, scene) = installed(2, &[]);
    let annotations = json!({"decant.dev/drain": "wait"});
    scene.deploy(&[web()
        .spec(json!({"template": {"metadata": {"annotations": annotations}}}))
        .pod(json!({"nodeSelector": {"retiring": scene.name}}))]);
    let pod = scene.pods().remove(0);
    let first = pod["spec"]["nodeName"].as_str().unwrap().strip_prefix("s-").unwrap();
    let second = if first == "old-0" { "old-1" } else { "old-0" };
    let _operator = start(&release);
    for (spec, complaint) in [
        (json!({"nodeSelector": {}}), "every node"),
        (json!({}), "either"),
        (json!({"nodeNames": ["a"], "settle": "soon"}), "settle"),
    ] {
        let drain = json!({"apiVersion": "decant.dev/v1alpha1", "kind": "NodeDrain", "metadata": {"name": "bad"}, "spec": spec});
        assert_mentions(scene.client.try_post(NODE_DRAINS, &drain).unwrap_err().message, complaint);
    }

    let window = |cron: &str| json!([{"cron": cron, "duration": "1m", "timeZone": "Europe/Berlin"}]);
    let names = [first, second].map(|node| scene.node_name(node));
    let path = scene.add_node_drain(
        "pool",
        json!({"nodeNames": names, "windows": window("nightly"), "readyTimeout": "2s"}),
    );
    let edit = |spec: Value| scene.client.patch(&path, &json!({"spec": spec}));
    await_status(&scene, &path, "is not a schedule");
    assert!(scene.client.get(&scene.node_path(first))["spec"]["taints"].is_null());
    edit(json!({"windows": window("0 0 29 2 *")}));
    await_status(&scene, &path, "OutsideWindow");
    edit(json!({"windows": window("* * * * *"), "suspend": true}));
    await_status(&scene, &path, "Suspended");
    scene.cordon("new-0", true);
    edit(json!({"suspend": false}));
    assert_eq!(phases(&await_status(&scene, &path, "NodesUnavailable")), ["Queued", "Queued"]);
    assert!(!is_cordoned(&scene, first));

    scene.cordon("new-0", false);
    wait_until("the node to be blocked", || phases(&scene.client.get(&path)) == ["Blocked", "Queued"]);
    finding(&scene.await_condition(&path, "Blocked")["status"]["nodes"][0], "pod-awaited", "blocking");
    scene.await_condition(&scene.node_path(first), "DrainInProgress");
    assert!(!is_cordoned(&scene, second) && !is_handed_over(&scene.pods()[0]));

    // Its replacement can only go to the other old node, and there is no room there yet.
    let room = |pods: &str| {
        scene.client.patch(
            &format!("{}/status", scene.node_path(second)),
            &json!({"status": {"allocatable": {"pods": pods}}}),
        )
    };
    room("0");
    edit(json!({"readyTimeout": "5m"}));
    scene.patch(&format!("pods/{}", name_of(&pod)), json!({"metadata": {"annotations": null}}));
    assert_eq!(await_status(&scene, &path, "no-room")["status"]["nodes"][0]["podsLeft"], 1);
    room("9");
    wait_until("the next node's turn", || phases(&scene.client.get(&path)) == ["Drained", "Draining"]);
}

#[test]
fn a_new_leader_that_has_not_seen_the_last_ones_taint_still_lifts_it() {
    let (release, scene) = installed(2, &[]);
    let first_leader = release.start(DECANT, &["--lease-duration=6s"]);
    first_leader.await_log("leading");
    let proxy = Proxy::start(&scene.sandbox);
    let standby = release.through(&proxy).start(DECANT, &["--lease-duration=6s"]);
    standby.await_ready();
    let stall = proxy.stall_watches_of("nodes");

    let taints = || scene.client.get(&scene.node_path("old-0"))["spec"]["taints"].take();
    let path =
        scene.add_node_drain("pool", json!({"nodeNames": [scene.node_name("old-0")], "suspend": true}));
    wait_until("the node to be queued", || !taints().is_null());
    drop(first_leader);
    let fresh_reads = [(); 2].map(|()| proxy.hold(Requests::get("nodes")));
    scene.client.delete(&path);
    let is_gone = || scene.client.try_get(&path).is_err_and(|refusal| refusal.code == 404);
    // It asks a second time only if the first answer has kept it from going on.
    for read in fresh_reads {
        wait_until("the standby to read the node afresh, or let go", || read.hits() > 0 || is_gone());
    }
    stall.release();

    wait_until("the NodeDrain to go", is_gone);
    assert_eq!(taints(), Value::Null);
}

#[test]
fn deleting_lifts_only_our_own_cordons_that_no_other_holds_and_an_uncordon_stops_the_roll() {
    let (release, scene) = installed(2, &[]);
    let _operator = start(&release);
    scene.cordon("old-1", true);
    let names = ["old-0", "old-1"].map(|node| scene.node_name(node));
    let [first, second] =
        ["first", "second"].map(|name| scene.add_node_drain(name, json!({"nodeNames": names})));
    [&first, &second].iter().for_each(|path| drop(scene.await_condition(path, "Drained")));
    delete(&scene, &first);
    assert!(is_cordoned(&scene, "old-0"));
    delete(&scene, &second);
    assert!(!is_cordoned(&scene, "old-0") && is_cordoned(&scene, "old-1"));

    let others =
        |are_cordoned| ["old-1", "new-0", "new-1"].iter().for_each(|node| scene.cordon(node, are_cordoned));
    others(true);
    scene.deploy(&[web()]);
    others(false);
    scene.behave("web", Start::Unready);
    let (before, path) = (scene.pods(), scene.add_node_drain("third", json!({"nodeNames": [names[0]]})));
    wait_until("the replacement", || scene.pods().len() == 2);
    scene.cordon("old-0", false);
    assert_eq!(phases(&scene.await_condition(&path, "Blocked")), ["Stopped"]);
    wait_until("the pod to be handed back", || {
        scene.pods().len() == 1 && scene.pods()[0]["metadata"]["annotations"].is_null()
    });
    assert_as_before(&scene, &before);
    assert!(!is_cordoned(&scene, "old-0"));

    scene.behave("web", Behaviour::default());
    scene.client.patch(&path, &json!({"spec": {"reason": "again"}}));
    scene.await_condition(&path, "Drained");
}
