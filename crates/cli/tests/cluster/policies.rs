//! MaintenancePolicies. The tests play the agent and the detector, and the simulator has the faults.

use std::sync::{Arc, Mutex};

use crate::support::*;

const QUICK: [&str; 3] = ["controllers={policies}", "policy.settle=100ms", "policy.withdraw=100ms"];

fn report_as_agent(scene: &Scene, node: &str, boot_id: &str, needs_reboot: bool) {
    let status = json!({"status": {"nodeInfo": {"bootID": boot_id}}});
    scene.client.patch(&format!("{}/status", scene.node_path(node)), &status);
    let status = if needs_reboot { "True" } else { "False" };
    let message = format!("as of boot ID {boot_id}");
    scene.set_condition(
        node,
        json!({"type": "RebootRequired", "status": status, "reason": "DecantAgent", "message": message}),
    );
}

fn await_order(scene: &Scene, node: &str) {
    let ordered = wait_for("the order", || {
        Some(scene.client.get(&scene.node_path(node)))
            .filter(|it| it["metadata"]["annotations"]["decant.dev/reboot"].is_string())
    });
    assert!(scene.pods_on(node).is_empty() && is_cordoned(scene, node));
    assert!(!has_condition(&ordered, "Drained", "True"));
}

fn follow_order(scene: &Scene, node: &str) {
    await_order(scene, node);
    report_as_agent(scene, node, "second", false);
}

fn await_status(scene: &Scene, policy: &str, words: &str) -> Value {
    wait_for(words, || {
        Some(scene.client.get(policy)["status"].take()).filter(|it| it.to_string().contains(words))
    })
}

fn is_tainted(scene: &Scene, node: &str) -> bool {
    scene.client.get(&scene.node_path(node))["spec"].to_string().contains("decant.dev/unhealthy")
}

#[test]
fn nodes_are_rebooted_as_they_come_due_and_one_that_lacks_consent_is_passed_over() {
    let scene = on_a_in(alone(), &[web()]);
    scene.add_node("c");
    let on_c = json!({"nodeSelector": {HOSTNAME: scene.node_name("c")}});
    scene.deploy(&[App::stateful_set("single", 1).pod(on_c)]);

    let messages = Arc::new(Mutex::new(Vec::new()));
    let received = Arc::clone(&messages);
    let receiver = Server::plain(move |_, body| {
        received.lock().unwrap().push(serde_json::from_slice::<Value>(body).unwrap());
        Vec::new()
    });
    let url_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&url_file, format!("{}/hook\n", receiver.url)).unwrap();
    let release = Release::install(scene.sandbox.clone(), &QUICK);
    let _operator = release.start(DECANT, &[&format!("--notify-url-file={}", url_file.path().display())]);
    let observer = scene.observe();

    let windows = json!([{"cron": "0 0 29 2 *", "duration": "1s"}]);
    let spec = json!({"when": [{"condition": "RebootRequired"}], "action": "Reboot", "windows": windows});
    let policy = scene.add_policy("reboots", spec);
    for (node, needs_reboot) in [("a", true), ("b", false), ("c", true)] {
        report_as_agent(&scene, node, "first", needs_reboot);
    }
    let status = await_status(&scene, &policy, "PassedOver");
    assert_mentions(&status, "kubectl patch maintenancepolicy/reboots");
    let table = succeed(scene.sandbox.kubectl().args(["get", "mp"]));
    for text in [table, run(&scene, "status -o wide").exits(0).stdout] {
        let row = text.lines().find(|line| line.starts_with("reboots")).unwrap();
        for cell in [" 2 ", &scene.node_name("a"), "OutsideWindow", "the next window opens at"] {
            assert_mentions(row, cell);
        }
    }
    scene.client.patch(&policy, &json!({"spec": {"maxAffected": 1}}));
    assert_mentions(
        &run(&scene, "forecast --policy reboots").exits(1).stderr,
        "it would start no node: 2 of 3",
    );
    scene.client.patch(&policy, &json!({"spec": {"maxAffected": null}}));
    let forecast = report(&scene, "forecast --policy reboots --plays 1", 3).to_string();
    assert!(forecast.contains("single") && forecast.contains(&scene.node_name("a")), "{forecast}");
    assert!(scene.client.list(NODE_DRAINS).is_empty());

    scene.client.patch(&policy, &json!({"spec": {"windows": null}}));
    wait_until("the first node's turn", || is_cordoned(&scene, "a"));
    report_as_agent(&scene, "b", "first", true);
    follow_order(&scene, "a");
    follow_order(&scene, "b");
    wait_until("only the last to be due", || {
        scene.client.get(&policy)["status"]["due"] == 1 && scene.client.list(NODE_DRAINS).is_empty()
    });
    assert_eq!((observer.lowest_ready()["web"], observer.lowest_ready()["single"]), (1, 1));

    scene.client.patch(&policy, &json!({"spec": {"downtime": "brief"}}));
    follow_order(&scene, "c");
    await_status(&scene, &policy, "no node is due");
    let about = |node: &str| -> Vec<Value> {
        let all = messages.lock().unwrap();
        let own = all
            .iter()
            .filter(|it| it["text"].as_str().unwrap().contains(&format!("node {}", scene.node_name(node))));
        own.map(|it| it["reason"].clone()).collect()
    };
    wait_until("the last message", || about("c").len() == 4);
    assert_eq!(about("a"), ["NodeDraining", "NodeDrained", "NodeReturned"]);
    assert_eq!(about("c")[0], "NodePassedOver");
}

#[test]
fn a_bad_node_is_drained_until_it_clears_and_a_faulty_detector_drains_none() {
    let scene = on_a_in(alone(), &[web()]);
    scene.add_node("c");
    // It takes each connection, and never answers.
    let receiver = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&url_file, format!("http://{}/sesame", receiver.local_addr().unwrap())).unwrap();
    let release = Release::install(scene.sandbox.clone(), &QUICK);
    let operator = release.start(DECANT, &[&format!("--notify-url-file={}", url_file.path().display())]);
    let observer = scene.observe();
    let detect =
        |node, status| scene.set_condition(node, json!({"type": "KernelDeadlock", "status": status}));

    detect("a", "True");
    detect("b", "True");
    let policy =
        scene.add_policy("bad", json!({"when": [{"condition": "KernelDeadlock"}], "action": "Drain"}));
    let stopped = scene.await_condition(&policy, "Blocked");
    assert_mentions(&stopped["status"]["heldBy"], "2 of 3 nodes match, and spec.maxAffected allows 1");
    run(&scene, "status").exits(3);
    wait_until("the taints", || is_tainted(&scene, "a") && is_tainted(&scene, "b"));
    assert!(scene.client.list(NODE_DRAINS).is_empty());

    scene.client.patch(&policy, &json!({"spec": {"maxAffected": 2}}));
    wait_until("both to be drained", || scene.client.get(&policy)["status"]["due"] == 0);
    assert_eq!((observer.created("web"), scene.pods_on("c").len()), (1, 1));

    for _ in 0..3 {
        wait_until("the drain", || {
            has_condition(&scene.client.get(&scene.node_path("a")), "Drained", "True")
        });
        detect("a", "False");
        wait_until("its return", || {
            !is_cordoned(&scene, "a") && !is_tainted(&scene, "a") && scene.client.list(NODE_DRAINS).len() == 1
        });
        // A drain is known by the second in which it began.
        let returned = time_now();
        wait_until("the next second", || time_now() > returned);
        detect("a", "True");
    }
    await_status(&scene, &policy, "drained 3 times within a day");
    assert!(!is_cordoned(&scene, "a") && is_cordoned(&scene, "b"));

    scene.client.delete(&policy);
    wait_until("the last node's return", || !is_cordoned(&scene, "b") && !is_tainted(&scene, "b"));
    assert_eq!(observer.lowest_ready()["web"], 1);
    drop(receiver);
    operator.await_log("cannot send a notification");
    assert!(!json!(operator.log()).to_string().contains("sesame"));
}

#[test]
fn a_node_that_does_not_reboot_is_passed_over_once_it_is_uncordoned() {
    let scene = on_a_in(alone(), &[web()]);
    let release = Release::install(scene.sandbox.clone(), &QUICK);
    let _operator = release.start(DECANT, &[]);
    let spec = json!({"when": [{"condition": "RebootRequired"}], "action": "Reboot", "nodeTimeout": "3s"});
    let policy = scene.add_policy("reboots", spec);
    await_status(&scene, &policy, "nothing reports RebootRequired");

    report_as_agent(&scene, "a", "first", true);
    await_order(&scene, "a");
    let taken = json!({
        "type": "RebootRequired", "status": "True", "reason": "DecantAgentRebooting", "message": "as of boot ID first",
    });
    scene.set_condition("a", taken);
    scene.await_condition(&policy, "Blocked");
    scene.client.patch(&scene.node_path("a"), &json!({"spec": {"unschedulable": false}}));
    wait_until("the end of its NodeDrain", || scene.client.list(NODE_DRAINS).is_empty());
    let status = await_status(&scene, &policy, "it is tried again at");
    assert_mentions(&status, "it did not reboot, and someone uncordoned it");
    assert!(!is_cordoned(&scene, "a"));

    report_as_agent(&scene, "b", "first", true);
    await_order(&scene, "b");
    scene.client.delete(&format!("{NODE_DRAINS}/policy-reboot-reboots"));
    await_status(&scene, &policy, "its NodeDrain was deleted while it was down");
}

#[test]
fn a_node_stays_drained_while_any_policy_finds_it_bad_or_cannot_tell() {
    let scene = on_a_in(alone(), &[web()]);
    let release = Release::install(scene.sandbox.clone(), &QUICK);
    let _operator = release.start(DECANT, &[]);
    let detect = |name, status| scene.set_condition("a", json!({"type": name, "status": status}));
    let [first, second] = ["Hung", "Hot"].map(|name| {
        detect(name, "True");
        let spec = json!({"when": [{"condition": name}], "action": "Drain"});
        let policy = scene.add_policy(&name.to_lowercase(), spec);
        await_status(&scene, &policy, "it keeps 1 node drained");
        policy
    });
    let node_drain = || scene.client.list(NODE_DRAINS)[0]["metadata"]["uid"].clone();
    let original = node_drain();

    detect("Hung", "False");
    await_status(&scene, &first, "it is in NodeDrain");
    detect("Hung", "Unknown");
    detect("Hot", "False");
    await_status(&scene, &second, "no node is due");
    assert!(is_cordoned(&scene, "a") && node_drain() == original);

    detect("Hung", "False");
    wait_until("its return", || !is_cordoned(&scene, "a"));
}
