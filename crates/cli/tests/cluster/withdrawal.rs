//! A pod leaves its Services before it is evicted. What that does to requests is tested on real nodes.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

/// Long enough that a test can act during it, even if the kubelet's tick has not just passed.
const LONG: &str = "--withdraw 8s";

fn members() -> App {
    App::stateful_set("db", 2).max_unavailable(1).with_service()
}

#[track_caller]
fn await_withdrawn(scene: &Scene) -> Value {
    wait_for("a withdrawal", || scene.pods().into_iter().find(is_withdrawn))
}

fn ready_condition(pod: &Value) -> &Value {
    pod["status"]["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap()
}

/// For each pod that was evicted from node `a`, how long it had been withdrawn without a break.
fn withdrawn_for(scene: &Scene, changes: &Receiver<(Instant, Value)>) -> Vec<Option<Duration>> {
    let mut since = std::collections::HashMap::new();
    let mut evicted = std::collections::BTreeMap::new();
    for (time, pod) in changes.try_iter().filter(|(_, pod)| pod["spec"]["nodeName"] == scene.node_name("a")) {
        let uid = pod["metadata"]["uid"].to_string();
        if is_terminating(&pod) {
            evicted.entry(uid.clone()).or_insert(since.get(&uid).map(|since: &Instant| time - *since));
        } else if is_withdrawn(&pod) {
            since.entry(uid).or_insert(time);
        } else {
            since.remove(&uid);
        }
    }
    evicted.into_values().collect()
}

#[test]
fn every_method_withdraws_first_and_workloads_wait_side_by_side() {
    let surging = App::stateful_set("cache", 1).min_available(1).annotated(SURGE, "scale").with_service();
    let scene = on_a(&[web(), surging]);
    scene.cordon("a", true);
    scene.deploy(&[members()]);
    scene.cordon("a", false);
    scene.cordon("b", true);
    scene.client.delete(&scene.path("pods/db-0"));
    await_pod_on(&scene, "a", "db");
    scene.cordon("b", false);
    wait_until("the budget to count both", || scene.budget_status("db")["disruptionsAllowed"] == 1);
    let observer = scene.observe();
    let changes = scene.client.changes(scene.path("pods"));

    let ran = drain(&scene, "--withdraw 4s").exits(0);
    let waits = withdrawn_for(&scene, &changes);
    // The watch can be later for a withdrawal than for its eviction.
    assert!(waits.len() == 3 && waits.iter().all(|wait| *wait > Some(Duration::from_secs(3))), "{waits:?}");
    let types: Vec<_> = ran.events().iter().map(|event| event["type"].clone()).collect();
    let before_any_eviction = types.iter().take_while(|it| **it != "evicted");
    assert!(before_any_eviction.filter(|it| **it == "withdrawn").count() >= 3, "{types:?}");
    assert_eq!(["web", "cache", "db"].map(|app| observer.lowest_serving(app)), [1, 1, 1]);
}

#[test]
fn the_wait_starts_again_when_readiness_comes_back_and_ends_after_three_tries() {
    let scene = on_a(&[web()]);
    let running = start_drain(&scene, LONG);
    wait_until("the eviction", || {
        let Some(pod) = scene.pods_on("a").pop().filter(|pod| !is_terminating(pod)) else { return true };
        if is_withdrawn(&pod) {
            scene.set_ready(&pod, true);
        }
        false
    });
    let ran = running.finish().exits(0);
    assert_eq!(ran.subjects("withdrawn").len(), 3);
    assert_mentions(&ran.finding("not-withdrawn", "warning")["message"], "3 withdrawals");
}

#[test]
fn a_replacement_that_fails_gets_the_old_pod_back_though_the_budget_would_let_it_go() {
    let scene = on_a(&[web()]);
    scene.patch("poddisruptionbudgets/web", json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
    let before = scene.pods();
    await_age(&before[0], 2);
    // Only Decant can then give readiness back.
    scene.behave("web", Behaviour { restores_readiness: false, ..Behaviour::default() });
    let changes = scene.client.changes(scene.path("pods"));
    let running = start_drain(&scene, LONG);
    let replacement = await_pod_on(&scene, "b", "web");
    await_withdrawn(&scene);
    scene.set_ready(&replacement, false);
    running.await_output("\"rejoined\"");
    running.signal(Signal::INT);
    assert!(running.finish().subjects("evicted").is_empty());
    assert_as_before(&scene, &before);

    let mut versions: Vec<_> = changes.try_iter().map(|(_, pod)| pod).collect();
    versions.retain(|pod| name_of(pod) == name_of(&before[0]));
    let last_withdrawn = versions.iter().rposition(is_withdrawn).unwrap();
    let last_in_service = versions[..last_withdrawn].iter().rfind(|pod| is_ready(pod)).unwrap();
    assert_eq!(ready_condition(&versions[last_withdrawn + 1]), ready_condition(last_in_service));
}

#[test]
fn a_refused_eviction_is_asked_for_again_without_a_withdrawal() {
    let scene = on_a(&[web()]);
    let (_webhook, asked) = refusing_webhook(&scene, "not now");
    let running = start_drain(&scene, "");
    wait_until("three refusals", || asked.lock().unwrap().len() >= 3);
    assert!(is_ready(&scene.pods_on("a")[0]));
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    scene.client.delete(&format!("{webhooks}/{}", scene.name));

    let ran = running.finish().exits(0);
    let types: Vec<_> = ran.events().iter().map(|event| event["type"].clone()).collect();
    let mut after_rejoining = types.iter().skip_while(|it| **it != "rejoined").peekable();
    assert!(after_rejoining.peek().is_some() && after_rejoining.all(|it| *it != "withdrawn"), "{types:?}");
    assert_mentions(&ran.finding("not-withdrawn", "warning")["message"], "first eviction was refused");
}

#[test]
fn without_the_permission_it_warns_once_and_goes_on() {
    let scene = on_a(&[web(), App::deployment("api", 1).with_service()]);
    let user = format!("{}-drainer", scene.name);
    grant(&scene, &user, &["get", "list", "watch"], &["*"]);
    grant(&scene, &user, &["patch", "delete", "create"], &["nodes", "pods", "pods/eviction"]);
    let ran = drain(&scene, &format!("--as {user}")).exits(0);
    assert_eq!((ran.subjects("withdrawn").len(), ran.subjects("evicted").len()), (0, 2));
    assert_mentions(&ran.finding("not-withdrawn", "warning")["message"], "pods/status");
    assert_eq!(ran.events().pop().unwrap()["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn pods_that_it_cannot_help_are_left_in_their_services() {
    let served = |name| App::deployment(name, 1).with_service();
    let sleep = json!({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}});
    let scene = on_a(&[
        App::deployment("worker", 1),
        served("sleeper").container(sleep),
        served("unwilling").annotated("decant.dev/withdraw", "0s"),
        served("last").recreate(),
        served("local"),
        served("peers"),
        served("willing").annotated("decant.dev/withdraw", "soon"),
    ]);
    scene.patch("services/local", json!({"spec": {"internalTrafficPolicy": "Local"}}));
    scene.patch("services/peers", json!({"spec": {"publishNotReadyAddresses": true}}));

    let ran = drain(&scene, "").exits(0);
    assert!(ran.subjects("withdrawn").iter().all(|pod| pod.starts_with("willing-")));
    assert!(!ran.subjects("withdrawn").is_empty());
    assert_mentions(&ran.finding("bad-annotation", "warning")["message"], "is not a duration");
    let findings = ran.events().pop().unwrap()["findings"].take();
    let noted = findings.as_array().unwrap().iter().filter(|finding| finding["code"] == "no-prestop");
    let mut noted: Vec<_> = noted.map(|finding| finding["object"]["name"].as_str().unwrap()).collect();
    noted.sort();
    assert_eq!(noted, ["last", "local", "peers", "unwilling"]);
}

#[test]
fn the_flag_cannot_outlast_the_kubelets_tick() {
    let ran = run(&Scene::shared(), "drain @a --withdraw 9s").exits(2);
    assert_mentions(ran.stderr, "at most 8s");
}
