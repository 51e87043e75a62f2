//! What a plan, a drain and a NodeDrain say about workloads that are not back.

use crate::support::*;

/// Two members that keep apart, on the only two nodes.
fn with_nowhere_to_go(scene: Scene) -> Scene {
    scene.add_node("a");
    scene.add_node("b");
    scene.deploy(&[App::stateful_set("db", 2).apart_by(HOSTNAME)]);
    scene
}

fn line_starting<'t>(text: &'t str, start: &str) -> &'t str {
    text.lines().find(|line| line.starts_with(start)).unwrap_or_else(|| panic!("no {start:?} in {text}"))
}

#[test]
fn a_pending_member_is_named_by_the_plan_and_the_summary() {
    let scene = with_nowhere_to_go(Scene::shared());
    let plan = run(&scene, "plan @a").exits(0).stdout;
    assert_mentions(line_starting(&plan, "Ready:"), "with 1 pod with nowhere to go");

    let summary = drain(&scene, "").exits(0).summary();
    let mut not_back = summary["notBack"][0].clone();
    assert_mentions(&finding(&not_back, "no-room", "warning")["message"], "anti-affinity");
    not_back.as_object_mut().unwrap().remove("findings");
    assert_eq!(
        not_back,
        json!({"kind": "StatefulSet", "namespace": scene.name, "name": "db", "ready": 1, "wanted": 2})
    );
    let first_line = format!("Not back: statefulset {}/db (1 of 2 ready: no-room).", scene.name);
    assert!(summary["message"].as_str().unwrap().starts_with(&first_line), "{summary}");
}

#[test]
fn a_workload_that_is_still_starting_is_not_called_done() {
    let scene = on_a(&[App::stateful_set("db", 1)]);
    scene.behave("db", Start::Unready);
    assert_mentions(
        line_starting(&run(&scene, "plan @a --downtime brief").stdout, "Ready:"),
        "with 1 outage",
    );
    let text = run(&scene, "drain @a --downtime brief").exits(0).stdout;
    assert_mentions(line_starting(&text, "Not back yet:"), "db (0 of 1 ready: starting)");
}

#[test]
fn until_replaced_keeps_a_pod_that_cannot_come_back_even_if_it_is_not_the_last() {
    let scene = with_nowhere_to_go(Scene::shared());
    let before = scene.pods();
    report(&scene, "plan @a --until replaced", 3);
    drain(&scene, "--until replaced --downtime any --room-timeout 1s")
        .exits(3)
        .finding("not-replaceable", "blocking");
    assert_as_before(&scene, &before);
}

#[test]
fn until_replaced_waits_for_the_replacement_and_fails_if_it_never_gets_ready() {
    let scene = on_a(&[App::stateful_set("db", 1), App::stateful_set("queue", 1)]);
    scene.behave("", Start::Unready);
    let running = start_drain(&scene, "--until replaced --ready-timeout 6s");
    running.await_output("waiting for it to come back");
    scene.set_ready(&await_pod_on(&scene, "b", "db"), true);
    let ran = running.finish().exits(3);
    assert_eq!(ran.finding("timed-out", "blocking")["object"]["name"], "queue");
    assert_eq!(ran.summary()["notBack"].as_array().unwrap().len(), 1);
}

#[test]
fn a_timeout_names_the_pods_that_it_waited_for_and_its_remedy_keeps_the_flags() {
    let scene = on_a(&[web()]);
    let pod = scene.pods().remove(0);
    scene.behave("web", Start::Unready);
    let timed_out = drain(&scene, "--timeout 4s").exits(3).finding("timed-out", "blocking");
    assert_mentions(&timed_out["message"], name_of(&pod));
    assert_mentions(&timed_out["remedy"], "--withdraw 100ms --downtime brief --timeout 4s");
}

#[test]
fn a_node_drain_is_replaced_only_once_its_workloads_are_back_and_remembers_across_a_restart() {
    let scene = with_nowhere_to_go(alone());
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let operator = release.start(DECANT, &["--leader-elect=false"]);
    let path = scene.add_node_drain("pool", json!({"nodeNames": [scene.node_name("a")]}));
    scene.await_condition(&path, "Drained");
    let is_explained = |drain: &Value| {
        drain["status"]["conditions"].to_string().contains("s/db has 1 of 2 pods ready (no-room)")
    };
    let drained = wait_for("the reason", || Some(scene.client.get(&path)).filter(is_explained));
    assert!(has_condition(&drained, "Replaced", "False"));
    assert_eq!(drained["status"]["notBack"][0]["name"], "db");

    drop(operator);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    scene.client.patch(&path, &json!({"spec": {"reason": "edited"}}));
    let seen = wait_for("the edit to be seen", || {
        Some(scene.client.get(&path)).filter(|it| it["status"]["observedGeneration"] == 2)
    });
    assert!(has_condition(&seen, "Replaced", "False"));
    scene.add_node("c");
    assert_eq!(scene.await_condition(&path, "Replaced")["status"]["notBack"], Value::Null);
}

#[test]
fn a_drain_that_is_run_again_still_waits_for_what_the_first_run_moved() {
    let scene = on_a(&[App::stateful_set("db", 1)]);
    scene.behave("db", Start::Unready);
    for _ in 0..2 {
        let ran = drain(&scene, "--until replaced --ready-timeout 2s").exits(3);
        assert_mentions(ran.summary().to_string(), "0 of 1");
    }
    scene.set_ready(&await_pod_on(&scene, "b", "db"), true);
    drain(&scene, "--until replaced").exits(0);
}
