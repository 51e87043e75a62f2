//! A method that is refused or cannot work gives way to the next, and the drain says so.

use crate::admission::{self, OBJECTION, Update};
use crate::support::*;

fn with_handovers_forbidden(scene: Scene, apps: &[App]) -> Scene {
    let scene = on_a_in(scene, apps);
    admission::forbid_handovers(&scene);
    scene
}

#[test]
fn a_refused_handover_becomes_a_plain_eviction_and_a_surge_goes_ahead() {
    let apps = [App::deployment("api", 2).max_unavailable(1), web().annotated(SURGE, "scale")];
    let scene = with_handovers_forbidden(Scene::shared(), &apps);
    let plan = report(&scene, "drain @a --dry-run=server", 0);
    assert_eq!([&planned(&plan, "api")["action"], &planned(&plan, "web")["action"]], ["evict", "scale"]);
    assert!(!is_cordoned(&scene, "a"));

    let observer = scene.observe();
    let ran = drain(&scene, "").exits(0);
    assert_mentions(&ran.finding("write-failed", "warning")["message"], OBJECTION);
    assert_eq!(ran.subjects("refused").len(), 2);
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [1, 1]);
}

#[test]
fn the_plain_eviction_keeps_to_downtime_and_to_the_budget() {
    let scene = with_handovers_forbidden(Scene::shared(), &[App::deployment("api", 1), web()]);
    let ran = drain(&scene, "--downtime never").exits(3);
    assert_mentions(&ran.finding("last-ready-pod", "blocking")["remedy"], "--downtime=brief");
    assert_mentions(&ran.finding("write-failed", "blocking")["message"], OBJECTION);
    assert_eq!(ran.subjects("evicted"), [""; 0]);

    drain(&scene, "--downtime any").exits(3);
    assert_eq!(uids(&scene.pods_on("a")), uids(&scene.pods_of("web")));
}

#[test]
fn a_surge_whose_count_may_not_rise_is_undone_and_becomes_a_plain_eviction() {
    let scene = on_a(&[App::stateful_set("db", 2).annotated(SURGE, "scale")]);
    let update = Update {
        resource: "statefulsets/scale",
        is_allowed_if: "false".to_owned(),
        example: (
            format!("-n {} statefulset/db --subresource=scale", scene.name),
            json!({"spec": {"replicas": 3}}),
        ),
    };
    admission::object_to(&scene, update, "Deny");
    assert_eq!(planned(&report(&scene, "drain @a --dry-run=server", 0), "db")["action"], "evict");

    let observer = scene.observe();
    assert_mentions(&drain(&scene, "").exits(0).finding("write-failed", "warning")["message"], OBJECTION);
    await_unscaled(&scene, "statefulsets/db", 2);
    assert_eq!(observer.lowest_ready()["db"], 1);
}

#[test]
fn a_role_that_cannot_hand_over_still_drains_under_downtime_any() {
    let scene = on_a(&[App::deployment("web", 1)]);
    let user = scene.node_name("user");
    grant(&scene, &user, &["list", "watch", "get"], &["*"]);
    grant(&scene, &user, &["patch"], &["nodes"]);
    grant(&scene, &user, &["create"], &["pods/eviction"]);
    assert_mentions(drain(&scene, "--as @user").exits(1).stderr, "patch pods");
    drain(&scene, "--as @user --downtime any").exits(0);
}

#[test]
fn a_role_that_may_not_change_a_pods_owner_is_told_which_verb_it_lacks() {
    let scene = on_a(&[App::deployment("web", 1)]);
    let user = scene.node_name("user");
    grant(&scene, &user, &["list", "watch", "get"], &["*"]);
    grant(&scene, &user, &["patch"], &["nodes", "pods"]);
    grant(&scene, &user, &["create"], &["pods/eviction"]);
    let plan = report(&scene, "drain @a --as @user --downtime brief --dry-run=server", 0);
    assert_mentions(planned(&plan, "web"), "grant delete on pods");
    assert_mentions(drain(&scene, "--as @user --downtime never").exits(3).summary(), "grant delete on pods");
}

#[test]
fn new_pods_that_never_get_ready_stop_a_drain_only_short_of_downtime_any() {
    let scene = on_a(&[App::deployment("web", 2), App::stateful_set("db", 3)]);
    scene.behave("", Start::Crashes);
    let stopped = drain(&scene, "--ready-timeout 3s").exits(3).summary();
    for blocker in stopped["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == "blocking") {
        assert_mentions(&blocker["remedy"], "--downtime=any");
    }
    drain(&scene, "--ready-timeout 3s --downtime any").exits(0);
    assert!(scene.pods_on("a").is_empty());
}

#[test]
fn a_template_that_pod_security_refuses_is_not_waited_for_under_downtime_any() {
    let privileged = |app: App| app.pod(json!({"hostPID": true}));
    let scene = on_a(&[privileged(App::deployment("web", 2)), privileged(App::stateful_set("db", 2))]);
    label_namespace(&scene, "pod-security.kubernetes.io/enforce", Some("baseline"));
    // The test would end long before the default --ready-timeout.
    drain(&scene, "--downtime any").exits(0).finding("replacement-refused", "warning");
}

#[test]
fn a_template_that_names_the_node_is_not_chased_under_downtime_any() {
    let scene = on_a(&[]);
    scene.deploy(&[App::deployment("web", 1).pod(json!({"nodeName": scene.node_name("a")}))]);
    let observer = scene.observe();
    drain(&scene, "--downtime any").exits(0);
    // One for the handover and, unless the ReplicaSet keeps that one, another for the eviction.
    assert!(observer.created("web") <= 2);
}

#[test]
fn a_cordon_whose_mark_is_refused_is_made_without_it() {
    let scene = on_a(&[web()]);
    let update = Update {
        resource: "nodes",
        is_allowed_if:
            "!has(object.metadata.annotations) || !('decant.dev/cordoned' in object.metadata.annotations)"
                .to_owned(),
        example: (
            format!("node/{}", scene.node_name("a")),
            json!({"metadata": {"annotations": {"decant.dev/cordoned": "x"}}}),
        ),
    };
    admission::object_to(&scene, update, "Deny");
    report(&scene, "drain @a --dry-run=server", 0);
    assert_mentions(&drain(&scene, "").exits(0).finding("write-failed", "warning")["remedy"], "uncordon");
}

#[test]
fn a_refused_cordon_ends_the_drain_with_the_policys_words() {
    let scene = on_a(&[web()]);
    admission::object_to(&scene, admission::cordons(&scene), "Deny");
    let before = scene.pods();
    let plan = report(&scene, "drain @a --dry-run=server", 3);
    finding(&plan["nodes"][0], "write-failed", "blocking");
    assert!(!plan.to_string().contains("timed-out"));
    let ran = drain(&scene, "--timeout 20s").exits(3);
    assert_mentions(&ran.finding("write-failed", "blocking")["message"], OBJECTION);
    assert!(!ran.stdout.contains("timed-out"));
    assert_mentions(run(&scene, "cordon @a").exits(1).stderr, OBJECTION);
    assert_as_before(&scene, &before);
}

#[test]
fn the_operator_shows_a_refusal_and_goes_on_once_it_is_lifted() {
    let scene = with_handovers_forbidden(alone(), &[web()]);
    label_namespace(&scene, ENABLED, Some("true"));
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let operator = release.start(DECANT, &["--leader-elect=false"]);
    scene.cordon("a", true);

    let scaler = scene.await_condition(&scene.path("evictionautoscalers/web"), "Blocked");
    assert_mentions(&scaler["status"]["conditions"], OBJECTION);
    let event = await_event(&scene, "WriteRefused");
    assert_eq!([&event["type"], &event["involvedObject"]["name"]], ["Warning", "web"]);
    assert!(operator.metric("decant_writes_total{result=\"refused\"}") >= 1.0);
    assert_eq!(operator.metric("decant_blocked_pods"), 1.0);

    let drain = scene.add_node_drain("pool", json!({"nodeNames": [scene.node_name("a")]}));
    assert_mentions(&scene.await_condition(&drain, "Blocked")["status"]["conditions"], OBJECTION);
    scene.client.delete(&drain);
    admission::allow_handovers(&scene);
    wait_until("the pod to move", || scene.pods_on("a").is_empty());
}
