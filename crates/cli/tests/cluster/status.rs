//! `decant status` looks at the whole cluster, so it has a control plane to itself.

use crate::support::*;

#[test]
fn it_follows_a_stuck_kubectl_a_killed_drain_a_failed_roll_and_a_node_drain() {
    let scene = on_a_in(alone(), &[web().pod(json!({"terminationGracePeriodSeconds": 3600}))]);
    assert_mentions(run(&scene, "status").exits(0).stdout, "Clear: no node is leaving");

    // kubectl hangs on the budget, and the remedy frees it.
    let kubectl = Running::start(real_kubectl(&scene, "drain @a"));
    kubectl.await_output("evicting pod");
    let stuck = report(&scene, "status", 3);
    let node = &stuck["nodes"][0];
    assert_eq!(
        [&node["name"], &node["drainer"], &node["marker"]],
        ["s-a", "kubectl", "node.kubernetes.io/unschedulable"]
    );
    assert!(node["since"].is_string());
    let budget = finding(node, "budget-unreachable", "blocking");
    assert_eq!(budget["object"]["name"], "web");
    let observer = scene.observe();
    paste(&scene, &budget);
    kubectl.finish().exits(0);
    assert_eq!(observer.lowest_ready()["web"], 1);
    assert_eq!(report(&scene, "status", 0)["nodes"][0]["podsLeft"], 0);
    scene.cordon("a", false);

    // A drain is killed as it is about to evict.
    let running = Running::start(decant(&scene, "drain @b --settle 0s --withdraw 8s -o wide"));
    running.await_output("withdrawn");
    drop(running);
    let moving = &report(&scene, "status", 0)["moves"][0];
    assert_eq!([&moving["node"], &moving["method"]], ["s-b", "handover"]);
    let expired = json!({"by": "killed", "since": time_now(), "expires": time_now()}).to_string();
    let path = format!("pods/{}", moving["pod"].as_str().unwrap());
    scene.patch(&path, json!({"metadata": {"annotations": {"decant.dev/evicting": expired}}}));
    let left = report(&scene, "status", 3);
    assert_eq!(left["moves"][0]["state"], "abandoned");
    scene.behave("web", Behaviour { stop: None, ..Behaviour::default() });
    paste(&scene, &finding(&left, "left-unfinished", "blocking"));
    assert_mentions(run(&scene, "status").exits(0).stdout, "its grace period lasts until");
    scene.client.delete(&scene.path(&format!("{path}?gracePeriodSeconds=0")));

    run(&scene, "roll @b --exec false").exits(3);
    let failed = report(&scene, "status", 3);
    assert_mentions(
        &finding(&failed, "left-unfinished", "blocking")["message"],
        "its roll failed at this node",
    );
    assert_mentions(&failed["nodes"], "decant roll (failed)");
    assert_eq!([&failed["down"][0]["name"], &failed["down"][0]["owner"]], ["s-b", "a decant roll"]);
    run(&scene, "restore --all").exits(0);
    paste(&scene, &report(&scene, "status", 3)["down"][0]);

    let release = Release::install(scene.sandbox.clone(), &[]);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    scene.deploy(&[App::stateful_set("db", 1)
        .min_available(1)
        .pod(json!({"nodeSelector": {HOSTNAME: "s-b"}}))]);
    let drain = scene
        .add_node_drain("pool", json!({"nodeNames": ["s-b"], "downtime": "brief", "reason": "new kernel"}));
    scene.await_condition(&drain, "Blocked");
    let text = run(&scene, "status -o wide").exits(3).stdout;
    for part in ["NodeDrain s-pool", "s-b is cordoned for: new kernel", "s/db", "NODEDRAIN"] {
        assert_mentions(&text, part);
    }
}

#[test]
fn an_outage_that_a_drain_must_have_had_consent_for_needs_no_person() {
    let scene = on_a(&[web(), App::stateful_set("db", 1).annotated("decant.dev/drain", "last")]);
    scene.behave("web", Behaviour { stop: None, ..Behaviour::default() });
    let running = start_drain(&scene, "");
    running.await_output("\"evicted\"");
    let nodes = serde_json::from_str::<Value>(&run(&scene, "status -o json").stdout).unwrap()["nodes"].take();
    let node = nodes.as_array().unwrap().iter().find(|it| it["name"] == scene.node_name("a")).unwrap();
    assert!(!node.to_string().contains("last-ready-pod"), "{node}");
}
