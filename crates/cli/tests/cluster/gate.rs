//! The gate, called by the real API server over TLS.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::support::*;

pub fn install() -> Release {
    Release::install(
        Sandbox::start().unwrap(),
        &["controllers={gate}", "policy.settle=100ms", "policy.withdraw=100ms"],
    )
}

/// The registered gate is a standby's, so every handover here is started by another process.
static OPERATOR: Shared<(Release, Replica, Replica)> = Shared::new(|| {
    let (release, [listen, register]) = (install(), gate_flags());
    let leader = release.start(DECANT, &["--gate-addr=127.0.0.1:0", &register]);
    leader.await_log("leading");
    let standby = release.start(DECANT, &[&listen, &register]);
    Arc::new((release, leader, standby))
});

/// Returns once the API server asks the gate about this namespace, and the gate knows the apps.
pub fn gated(release: &Release, gate: &Replica, apps: &[App]) -> Scene {
    gated_in(Scene::numbered(release.sandbox.clone()), gate, apps)
}

pub fn gated_in(scene: Scene, gate: &Replica, apps: &[App]) -> Scene {
    label_namespace(&scene, ENABLED, Some("true"));
    let scene = on_a_in(scene, apps);
    gate.await_ready();
    let admitted = || gate.metric("decant_gate_answers_total{answer=\"admitted\"}");
    let before = admitted();
    wait_until("the gate to be asked", || evict(&scene, "nobody", true).is_err() && admitted() > before);
    scene
}

pub fn shared(apps: &[App]) -> Scene {
    gated(&OPERATOR.get().0, &OPERATOR.get().2, apps)
}

/// The gate moves one pod at a time for each user, and these tests share a gate.
pub fn evict_as_own_user(scene: &Scene, pod: &str) -> Result<Value, Refusal> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let client = scene.sandbox.client_as(&format!("{}-user", scene.name));
    client.try_post(&scene.path(&format!("pods/{pod}/eviction")), &eviction)
}

pub fn alone_with(flags: &[&str], apps: &[App]) -> (Replica, Scene) {
    let (release, [listen, register]) = (install(), gate_flags());
    let operator = release.start(DECANT, &[&[&*listen, &*register], flags].concat());
    let scene = gated(&release, &operator, apps);
    (operator, scene)
}

#[test]
fn kubectl_drain_loses_no_single_replica_and_its_dry_run_changes_nothing() {
    let scene = shared(&ten_single_replicas());
    let (before, observer) = (scene.pods(), scene.observe());
    kubectl_drain(&scene, &["--dry-run=server"]);
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(&before[0])}});
    scene.client.post(&scene.path(&format!("pods/{}/eviction?dryRun=All", name_of(&before[0]))), &eviction);
    assert_as_before(&scene, &before);

    // Room for three replacements at a time, so that kubectl asks again while the quota is full.
    scene.create("resourcequotas", json!({"metadata": {"name": "pods"}, "spec": {"hard": {"pods": 13}}}));
    wait_until("the quota to count", || scene.get("resourcequotas/pods")["status"]["used"]["pods"] == "10");
    scene.behave("", Start::ReadyAfter(std::time::Duration::from_secs(3)));
    kubectl_drain(&scene, &[]);
    assert_eq!(
        (scene.pods_on("a").len(), Vec::from_iter(observer.lowest_ready().into_values())),
        (0, vec![1; 10])
    );
    assert!(
        ten_single_replicas()
            .iter()
            .all(|app| observer.lowest_serving(&app.name) == 1 && observer.created(&app.name) == 1)
    );
}

#[test]
fn a_bare_eviction_is_held_until_the_replacement_serves_whether_or_not_it_is_retried() {
    let scene = shared(&[App::deployment("once", 1), App::deployment("retried", 1).with_service()]);
    scene.behave("retried", Start::Unready);
    let (pods, observer) = (scene.pods(), scene.observe());
    assert_eq!(evict_as_own_user(&scene, name_of(&pods[0])).unwrap_err().code, 429);
    let retry = || evict_as_own_user(&scene, name_of(&pods[1]));
    wait_until("the refusal to name the replacement", || {
        retry().unwrap_err().message.contains("is not ready yet")
    });
    let is_new = |pod: &Value| pod["status"]["phase"] == "Running" && name_of(pod) != name_of(&pods[1]);
    scene.set_ready(&wait_for("the replacement", || scene.pods_of("retried").into_iter().find(is_new)), true);
    wait_until("the eviction to pass", || retry().err().is_none_or(|refusal| refusal.code == 404));
    wait_until("both old pods to go", || {
        scene.pods().iter().all(|pod| !uids(&pods).contains(&&pod["metadata"]["uid"]))
    });
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [1, 1]);
}

/// The descheduler counts only the evictions that succeed, so with a limit of one it asks for every candidate.
#[test]
fn a_caller_that_tries_its_next_pod_after_a_refusal_moves_only_one() {
    let scene = shared(&ten_single_replicas()[..8]);
    scene.behave("", Start::ReadyAfter(std::time::Duration::from_secs(2)));
    let before = scene.pods();
    for pod in &before {
        assert_eq!(evict_as_own_user(&scene, name_of(pod)).unwrap_err().code, 429);
    }
    wait_until("the first pod to go", || !uids(&scene.pods()).contains(&&before[0]["metadata"]["uid"]));
    let now = scene.pods();
    assert!(before[1..].iter().all(|pod| now.contains(pod)));
}

#[test]
fn it_gives_way_where_a_policy_forbids_the_handover() {
    let scene = shared(&[App::deployment("web", 1)]);
    crate::admission::forbid_handovers(&scene);
    kubectl_drain(&scene, &[]);
    assert_mentions(&await_event(&scene, "WriteRefused")["message"], crate::admission::OBJECTION);
}

#[test]
fn what_no_handover_can_help_passes_at_once() {
    let scene = shared(&[App::deployment("recreated", 1).recreate(), App::stateful_set("db", 1)]);
    scene.behave("unready", Start::Unready);
    scene.add(&App::deployment("unready", 1));
    wait_until("the unready pod", || scene.pods().len() == 3);
    scene.pods().iter().for_each(|pod| drop(evict(&scene, name_of(pod), false).unwrap()));
}

#[test]
fn a_caller_without_the_token_moves_nothing_and_bad_requests_are_refused() {
    let scene = shared(&[App::deployment("web", 1), App::deployment("witness", 1)]);
    let ((gate, path), before) = (scene.sandbox.gate(), scene.pods_of("web"));
    let review = eviction_review(&scene.name, name_of(&before[0]), false);
    let code = |path: &str, body: &Value| gate.try_post(path, body).unwrap_err().code;
    for guess in ["/", "/evictions/", &path[..path.len() - 1], &format!("{path}0")] {
        assert_eq!(code(guess, &review), 404);
    }
    for body in [json!("text"), json!({"request": {"uid": "1"}}), json!({"request": []})] {
        assert_eq!(code(&path, &body), 400);
    }
    // The answer can be lost to the reset of a connection that is still sending.
    assert!(
        [413, 0]
            .contains(&code(&path, &json!({"request": review["request"], "padding": "x".repeat(300_000)})))
    );

    let witness = scene.pods_of("witness").remove(0);
    assert_eq!(
        gate.post(&path, &eviction_review(&scene.name, name_of(&witness), false))["response"]["status"]["code"],
        429
    );
    wait_until("the witness to move", || {
        scene.pods_of("witness").iter().all(|pod| name_of(pod) != name_of(&witness))
    });
    assert_eq!(scene.pods_of("web"), before);
}

#[test]
fn no_connection_is_kept_that_could_outlast_a_replica() {
    let scene = shared(&[]);
    let (gate, path) = scene.sandbox.gate();
    let answer = gate.post_for_head(&path, &eviction_review(&scene.name, "nobody", false));
    assert_eq!(answer.status, 200);
    assert_eq!(answer.headers["connection"], "close");
}

#[test]
fn it_fails_open_past_the_deadline_and_when_it_is_killed() {
    let (operator, scene) =
        alone_with(&["--ready-timeout=4s"], &[App::deployment("api", 1), App::deployment("web", 1)]);
    scene.behave("", Start::Unready);
    let pods = scene.pods();
    let changes = scene.client.changes(scene.path("pods"));
    assert_eq!(evict(&scene, name_of(&pods[0]), false).unwrap_err().code, 429);
    wait_until("the eviction to pass", || evict(&scene, name_of(&pods[0]), false).is_ok());
    let versions = changes.iter().map(|(_, pod)| pod).filter(|pod| name_of(pod) == name_of(&pods[0]));
    let mut states: Vec<_> =
        versions.take_while(|pod| !is_terminating(pod)).map(|pod| is_handed_over(&pod)).collect();
    states.dedup();
    assert_eq!(states, [false, true, false]);

    assert_eq!(evict(&scene, name_of(&pods[1]), false).unwrap_err().code, 429);
    drop(operator);
    kubectl_drain(&scene, &[]);
    assert!(scene.pods_on("a").is_empty());
}

#[test]
fn in_a_cluster_it_registers_its_service_and_an_upgrade_keeps_that() {
    let release = install();
    let (operator, client) = (release.start(DECANT, &["--gate-addr=127.0.0.1:0"]), &release.sandbox.client);
    let webhooks = wait_for("the gate to register", || {
        Some(client.get(GATE)["webhooks"].take()).filter(Value::is_array)
    });
    assert_eq!(
        (&webhooks[0]["clientConfig"]["service"]["name"], &webhooks[0]["failurePolicy"]),
        (&json!("decant-gate"), &json!("Ignore"))
    );
    drop(operator);
    let secret = || client.get("/api/v1/namespaces/decant/secrets/decant-gate")["data"].take();
    let before = secret();
    succeed(release.sandbox.helm().args([
        "upgrade",
        "decant",
        CHART,
        "-n",
        "decant",
        "--reuse-values",
        "--set",
        "extraArgs={--downtime=never}",
    ]));
    assert_eq!((client.get(GATE)["webhooks"].take(), secret()), (webhooks, before));
    assert!(release.operator_arguments().contains(&"--downtime=never".to_owned()));
}

#[test]
fn no_request_is_dropped_while_certificates_rotate() {
    let (_operator, scene) = alone_with(&["--gate-certificate-lifetime=18s"], &[App::deployment("web", 1)]);
    scene.behave("web", Start::Unready);
    let (pod, mut bundles) = (scene.pods().remove(0), BTreeSet::new());
    let bundle = || scene.client.get(GATE)["webhooks"][0]["clientConfig"]["caBundle"].to_string();
    // By the fourth bundle, the first certificate is no longer trusted. A dropped request would fail open, and evict the pod.
    wait_until("the first certificate to be retired", || {
        bundles.insert(bundle());
        (0..5).for_each(|_| assert_eq!(evict(&scene, name_of(&pod), false).unwrap_err().code, 429));
        bundles.len() > 3
    });
}

#[test]
fn an_eviction_is_held_until_the_pod_has_been_withdrawn() {
    let scene = shared(&[App::deployment("web", 1).with_service().annotated("decant.dev/withdraw", "2s")]);
    let pod = scene.pods().remove(0);
    let changes = scene.client.changes(scene.path("pods"));
    let mut was_held_while_withdrawn = false;
    wait_until("the pod to go", || match evict_as_own_user(&scene, name_of(&pod)) {
        Err(refusal) if refusal.code == 429 => {
            was_held_while_withdrawn |= scene.pods().iter().any(is_withdrawn);
            false
        }
        _ => true,
    });
    let versions = changes.iter().map(|(_, it)| it).filter(|it| name_of(it) == name_of(&pod));
    let last_running = versions.take_while(|it| !is_terminating(it)).last().unwrap();
    assert!(was_held_while_withdrawn && is_withdrawn(&last_running));
}

#[test]
fn a_spot_notice_ends_the_hold_in_time_for_the_grace_period() {
    // Of the notice's 120 s, that leaves the replacement about five.
    let scene = shared(&[App::deployment("web", 1).pod(json!({"terminationGracePeriodSeconds": 113}))]);
    let pod = scene.pods().remove(0);
    scene.behave("web", Start::Unready);
    let taint = json!({"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"});
    scene.client.patch(&scene.node_path("a"), &json!({"spec": {"taints": [taint]}}));
    assert_eq!(evict_as_own_user(&scene, name_of(&pod)).unwrap_err().code, 429);
    wait_until("the pod to go", || !is_running(&scene, &pod));
    await_event(&scene, "DeadlineOverride");
}
