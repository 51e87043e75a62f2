//! Pods whose replacements could not start, for reasons other than room.

use crate::support::*;

/// The plan and the drain both keep every pod, for the same reason. Returns the drain's finding.
#[track_caller]
fn assert_kept(scene: &Scene, flags: &str, code: &str, severity: &str) -> Value {
    let plan = report(scene, &format!("plan @a --downtime brief {flags}"), 3);
    assert_mentions(&plan["nodes"][0]["pods"], &format!("\"code\":\"{code}\""));
    let ran = drain(scene, &format!("--room-timeout 1s --ready-timeout 4s {flags}")).exits(3);
    assert_eq!(ran.subjects("evicted"), [""; 0]);
    ran.finding(code, severity)
}

fn with_deleted_claim() -> Scene {
    let scene = Scene::shared();
    let mut disk = network_disk();
    disk["persistentVolumeReclaimPolicy"] = "Delete".into();
    let app = with_claim(&scene, App::stateful_set("db", 1), "ReadWriteOnce", disk);
    let scene = on_a_in(scene, &[app]);
    scene.client.delete(&scene.path("persistentvolumeclaims/db"));
    scene
}

/// kubernetes/kubernetes#69980
#[test]
fn a_pod_whose_claim_is_terminating_stays_short_of_both_consents() {
    let scene = with_deleted_claim();
    for flags in ["", "--force", "--downtime any"] {
        assert_eq!(assert_kept(&scene, flags, "claim-terminating", "blocking")["object"]["name"], "db");
        assert!(!is_cordoned(&scene, "a"));
    }
    drain(&scene, "--force --downtime any").exits(0).finding("claim-terminating", "warning");
}

#[test]
fn retaining_the_volume_saves_the_data_and_leaves_only_the_outage_to_accept() {
    let scene = with_deleted_claim();
    paste(&scene, &assert_kept(&scene, "", "claim-terminating", "blocking"));
    assert_kept(&scene, "", "last-ready-pod", "blocking");
    drain(&scene, "--downtime any").exits(0);
    let volume = format!("/api/v1/persistentvolumes/{}-db", scene.name);
    wait_until("the volume to be released", || scene.client.get(&volume)["status"]["phase"] == "Released");
}

/// cockroachdb/cockroach-operator#470
#[test]
fn the_only_ready_member_stays_while_a_lower_one_is_broken() {
    let scene = Scene::shared();
    scene.add_node("b");
    scene.deploy(&[App::stateful_set("db", 1).spec(json!({"podManagementPolicy": "OrderedReady"}))]);
    scene.cordon("b", true);
    scene.add_node("a");
    scene.patch("statefulsets/db", json!({"spec": {"replicas": 2}}));
    scene.await_ready("db", 2);
    scene.cordon("b", false);
    scene.set_ready(&scene.get("pods/db-0"), false);
    let crash = json!({"name": "main", "image": "app:1", "imageID": "", "ready": false, "restartCount": 9,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    scene.patch("pods/db-0/status", json!({"status": {"containerStatuses": [crash]}}));

    let obstacle = assert_kept(&scene, "", "lower-member-down", "warning");
    assert_mentions(&obstacle["message"], "db-0 is failing (CrashLoopBackOff)");
}

fn add_webhook(scene: &Scene, client_config: Value) {
    let webhook = json!({
        "name": "policy.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 1,
        "clientConfig": client_config,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    scene.client.post(path, &json!({"metadata": {"name": scene.name}, "webhooks": [webhook]}));
    let pod = json!({"metadata": {"name": "probe"}, "spec": scene.pod_spec(json!({}))});
    wait_until("the webhook to be called", || {
        scene.client.try_post(&scene.path("pods?dryRun=All"), &pod).is_err()
    });
}

/// kyverno/kyverno#4686
#[test]
fn last_pods_stay_while_a_webhook_has_no_pods() {
    let scene = on_a(&[web(), App::stateful_set("db", 1)]);
    // Without a Service, the API server has no address to call.
    add_webhook(&scene, json!({"service": {"namespace": scene.name, "name": "policy"}}));
    let obstacle = assert_kept(&scene, "", "replacement-refused", "warning");
    assert_eq!(obstacle["object"]["kind"], "ValidatingWebhookConfiguration");
}

#[test]
fn a_webhook_that_a_handover_finds_down_keeps_the_other_last_pods_and_no_opt_out_is_advised() {
    let scene = on_a(&[web(), App::stateful_set("db", 1), App::deployment("cache", 1).recreate()]);
    // Its certificate is not given, so every call fails.
    let server = Server::tls(|_: &str, _: &[u8]| Vec::new());
    add_webhook(&scene, json!({"url": server.url}));
    let ran = drain(&scene, "--room-timeout 1s --ready-timeout 4s").exits(3);
    assert_eq!(ran.subjects("evicted"), [""; 0]);
    assert_mentions(&ran.finding("replacement-refused", "warning")["message"], "policy.example.com");
    assert!(!ran.stdout.contains("surge=none"), "{}", ran.stdout);
}

#[test]
fn a_last_pod_stays_if_pod_security_would_now_refuse_it() {
    let scene = on_a(&[App::stateful_set("db", 1).pod(json!({"hostPID": true}))]);
    label_namespace(&scene, "pod-security.kubernetes.io/enforce", Some("baseline"));
    assert_mentions(&assert_kept(&scene, "", "replacement-refused", "warning")["message"], "baseline");
}

#[test]
fn a_last_pod_stays_if_its_namespace_now_demands_other_resources() {
    let scene = on_a(&[with_cpus(App::stateful_set("db", 1), 2)]);
    scene.create(
        "resourcequotas",
        json!({"metadata": {"name": "memory"}, "spec": {"hard": {"limits.memory": "10Gi"}}}),
    );
    assert_mentions(
        &assert_kept(&scene, "", "replacement-refused", "warning")["message"],
        "specify limits.memory",
    );

    let limit = |cpus: u32| json!({"limits": [{"type": "Container", "max": {"cpu": cpus, "memory": "1Gi"}}]});
    scene.create("limitranges", json!({"metadata": {"name": "small"}, "spec": limit(1)}));
    assert_mentions(&assert_kept(&scene, "", "replacement-refused", "warning")["message"], "at most 1");

    // Its defaults satisfy the quota.
    scene.patch("limitranges/small", json!({"spec": limit(2)}));
    drain(&scene, "--until replaced").exits(0);
}

#[test]
fn a_pod_that_its_template_pins_is_kept_at_once_and_gets_no_handover() {
    let scene = Scene::shared();
    let pinned = App::deployment("web", 1).pod(json!({"nodeSelector": {HOSTNAME: scene.node_name("a")}}));
    let scene = on_a_in(scene, &[pinned]);
    let ran = drain(&scene, "").exits(3);
    ran.finding("pod-pinned", "warning");
    assert_eq!(ran.subjects("handed-over"), [""; 0]);
    assert_mentions(&ran.finding("last-ready-pod", "blocking")["remedy"], "--downtime=any");
    drain(&scene, "--downtime any").exits(0);
}

fn sharing_a_claim(app: App) -> Scene {
    let scene = Scene::shared();
    let app = with_claim(&scene, app, "ReadWriteOnce", network_disk());
    on_a_in(scene, &[app])
}

/// kubernetes/kubernetes#26567
#[test]
fn two_replicas_that_share_a_claim_both_go_without_waiting_for_each_other() {
    let scene = sharing_a_claim(App::deployment("web", 2));
    // As on a real node, where the volume is still attached to the old one.
    scene.behave("web", Start::Never);
    let ran = drain(&scene, "--ready-timeout 20s").exits(0);
    assert_eq!(ran.subjects("evicted").len(), 2);
    ran.finding("last-ready-pod", "warning");
}

#[test]
fn two_replicas_that_share_a_claim_both_stay_if_either_must() {
    let budgeted = sharing_a_claim(App::deployment("web", 2).max_unavailable(1));
    assert_mentions(
        &assert_kept(&budgeted, "", "move-together", "blocking")["message"],
        "cannot spare them all",
    );
    assert_kept(
        &sharing_a_claim(App::deployment("web", 2)),
        "--downtime never",
        "last-ready-pod",
        "blocking",
    );
}

#[test]
fn replicas_that_share_a_claim_need_one_node_with_room_for_all() {
    let scene = Scene::shared();
    scene.add_node("a");
    scene.deploy(&[with_claim(
        &scene,
        with_cpus(App::deployment("web", 2), 2),
        "ReadWriteOnce",
        network_disk(),
    )]);
    add_node_with_cpus(&scene, "b", 3);
    add_node_with_cpus(&scene, "c", 3);
    assert_kept(&scene, "", "no-room", "warning");
}

#[test]
fn a_last_pod_that_follows_another_waits_for_it_with_no_alarm() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": HOSTNAME});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let scene = on_a(&[
        App::stateful_set("app", 1).pod(json!({"affinity": affinity})),
        App::stateful_set("cache", 1),
    ]);
    let plan = report(&scene, "plan @a --downtime brief", 0).to_string();
    let told = drain(&scene, "--until replaced").exits(0).stdout;
    assert!(!plan.contains("downtime=any") && !told.contains("downtime=any"), "{plan}");
}

#[test]
fn replicas_that_require_each_others_company_move_together() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME});
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let scene = on_a(&[App::deployment("web", 2).pod(json!({"affinity": affinity}))]);
    assert_kept(&scene, "--downtime never", "last-ready-pod", "blocking");
    drain(&scene, "--until replaced").exits(0);
    assert_eq!(scene.pods_on("b").len(), 2);
}

#[test]
fn a_volume_with_only_a_zone_label_pins_its_pod() {
    let scene = Scene::shared();
    let zone = |name: &str| json!({"metadata": {"labels": {"topology.kubernetes.io/zone": name}}});
    scene.add_node_with("a", zone("east"));
    scene.deploy(&[with_claim(&scene, App::stateful_set("db", 1), "ReadWriteOnce", network_disk())]);
    scene.client.patch(&format!("/api/v1/persistentvolumes/{}-db", scene.name), &zone("east"));
    scene.add_node_with("b", zone("west"));

    let obstacle = assert_kept(&scene, "", "volume-pinned", "warning");
    assert_mentions(&obstacle["message"], "topology.kubernetes.io/zone");
    let refused = default_drain(&scene, "").exits(3);
    assert_mentions(&refused.finding("last-ready-pod", "blocking")["message"], "no end in sight");
    assert_eq!(refused.finding("volume-pinned", "warning"), obstacle);
}

/// argoproj/argo-rollouts#4973. The kind has a Rollout's shape, and no controller.
#[test]
fn an_aborted_or_degraded_rollout_is_not_scaled() {
    let scene = on_a_in(alone(), &[]);
    let rollouts = define_kind_in(&scene, ("argoproj.io", "v1alpha1"), "Rollout", true);
    let metadata = json!({"name": "web", "annotations": {SURGE: "scale"}});
    let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": metadata, "spec": {"replicas": 1}});
    let rollout = scene.client.post(&rollouts, &rollout);
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({}))});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    scene.cordon("b", true);
    scene.create(
        "replicasets",
        json!({"metadata": {"name": "web", "ownerReferences": controlled_by(&rollout)}, "spec": spec}),
    );
    scene.await_ready("web", 1);
    scene.cordon("b", false);

    let path = format!("{rollouts}/web");
    for status in [json!({"abort": true}), json!({"abort": null, "phase": "Degraded"})] {
        scene.client.patch(&path, &json!({"status": status}));
        assert_mentions(
            &assert_kept(&scene, "", "rollout-in-progress", "blocking")["message"],
            "bad version",
        );
        assert_eq!(scene.client.get(&path)["metadata"]["annotations"], json!({SURGE: "scale"}));
    }
}

#[test]
fn a_drain_that_could_not_put_an_hpas_minimum_back_does_not_start() {
    let scene = on_a(&[web().annotated(SURGE, "scale")]);
    add_hpa(&scene, "web", (1, 3));
    let user = format!("{}-user", scene.name);
    grant(&scene, &user, &["list", "watch", "patch", "create"], &["*"]);
    grant(&scene, &user, &["get"], &["deployments", "deployments/scale"]);
    assert_mentions(drain(&scene, &format!("--as {user}")).exits(1).stderr, "get horizontalpodautoscalers");
    assert!(!is_cordoned(&scene, "a"));
}

/// rancher/local-path-provisioner#533
#[test]
fn a_released_volume_of_a_lost_node_is_listed_until_its_remedy_is_pasted() {
    let scene = Scene::shared();
    with_claim(&scene, App::deployment("db", 0), "ReadWriteOnce", local_disk(&scene.node_name("lost")));
    let volume = format!("/api/v1/persistentvolumes/{}-db", scene.name);
    let await_phase = |phase| wait_until(phase, || scene.client.get(&volume)["status"]["phase"] == phase);
    await_phase("Bound");
    scene.client.delete(&scene.path("persistentvolumeclaims/db"));
    await_phase("Released");

    let item = report(&scene, "volumes -n @", 0)["items"][0].take();
    assert_eq!(item["node"], scene.node_name("lost"));
    paste(&scene, &finding(&item, "volume-left-behind", "info"));
    assert_eq!(report(&scene, "volumes -n @", 0)["items"], json!([]));
}
