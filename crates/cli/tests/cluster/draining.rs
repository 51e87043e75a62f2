//! Plain drains of one node. Each case names the report of another tool that it comes from.

use crate::support::*;

/// kubernetes/kubernetes#66811
#[test]
fn a_single_replica_under_min_available_1_drains() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let ran = run(&scene, "drain node/@a --ignore-daemonsets").exits(0);
    assert_eq!((observer.lowest_ready()["web"], observer.created("web")), (1, 1));
    assert_mentions(&ran.stdout, "1 pod evicted, 1 handed over.");
    assert!(!ran.stdout.contains('\u{1b}') && ran.stderr.is_empty());
}

/// kubernetes-sigs/karpenter#1599
#[test]
fn a_service_without_a_budget_always_has_an_endpoint() {
    let scene = on_a(&[App::deployment("one", 1).with_service(), App::deployment("two", 2).with_service()]);
    let observer = scene.observe();
    drain(&scene, "").exits(0);
    assert_eq!((observer.lowest_serving("one"), observer.lowest_serving("two")), (1, 2));
}

/// kubereboot/kured#1169
#[test]
fn a_new_pod_with_the_old_name_is_left_alone() {
    let scene = on_a(&[App::stateful_set("db", 1).min_available(1)]);
    let observer = scene.observe();
    let running = start_drain(&scene, "");
    running.await_output("no-second-copy");
    scene.client.delete(&scene.path("pods/db-0"));
    scene.client.delete(&scene.path("poddisruptionbudgets/db"));
    assert!(running.finish().exits(0).subjects("evicted").len() <= 1);
    await_pod_on(&scene, "b", "db");
    assert_eq!(observer.created("db"), 1);
}

/// kubernetes-sigs/cluster-api#1870
#[test]
fn pods_of_an_unreachable_node_are_waited_for_but_never_forced() {
    let scene = on_a(&[App::deployment("web", 1)]);
    scene.behave("web", Behaviour { stop: None, ..Behaviour::default() });
    scene.set_ready(&scene.pods()[0], false);
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    scene.client.patch(&format!("{}/status", scene.node_path("a")), &status);
    let ran = drain(&scene, "--ready-timeout 2s --grace-period 1").exits(3);
    assert_mentions(&ran.finding("pod-stuck-terminating", "blocking")["message"], "is not ready");
    assert_eq!(scene.pods_on("a")[0]["metadata"]["deletionGracePeriodSeconds"], 1);

    drain(&scene, "--skip-wait-for-delete-timeout 1").exits(0);
    assert_eq!(scene.pods_on("a").len(), 1);
}

/// kubernetes/kubernetes#37592
#[test]
fn an_uncordon_midway_stops_the_drain() {
    let scene = on_a(&[web()]);
    let before = scene.pods();
    let (running, _) = drain_midway(&scene, "");
    scene.cordon("a", false);
    running.finish().exits(3).finding("node-uncordoned", "blocking");
    assert_as_before(&scene, &before);
    assert!(!is_cordoned(&scene, "a"));
    assert!(
        scene.client.get(&scene.node_path("a"))["metadata"]["annotations"]["decant.dev/cordoned"].is_null()
    );
}

/// zalando/postgres-operator#547
#[test]
fn a_budget_on_a_moving_label_is_asked_until_the_label_moves() {
    let scene = on_a(&[App::deployment("db", 1)]);
    let primary = format!("pods/{}", name_of(&scene.pods()[0]));
    scene.patch(&primary, json!({"metadata": {"labels": {"role": "primary"}}}));
    scene.add_budget(
        "primary",
        "",
        json!({"minAvailable": 1, "selector": {"matchLabels": {"role": "primary"}}}),
    );
    wait_until("the budget's status", || scene.budget_status("primary")["currentHealthy"] == 1);
    let running = start_drain(&scene, "");
    running.await_output("budget-operator-managed");
    assert_eq!(scene.pods().len(), 1);
    scene.patch(&primary, json!({"metadata": {"labels": {"role": "replica"}}}));
    running.finish().exits(0);
}

/// strimzi/drain-cleaner#113
#[test]
fn a_webhook_is_asked_even_at_zero_allowed_and_its_message_is_shown() {
    let scene = on_a(&[App::stateful_set("kafka", 2).max_unavailable(0)]);
    let (_webhook, asked) = refusing_webhook(&scene, "the operator will\u{1b}[2J roll it");
    let running = Running::start(decant(&scene, "drain @a"));
    running.await_output("the operator will[2J roll it");
    assert!(asked.lock().unwrap().contains(&"kafka-0".to_owned()));
    ["kafka-0", "kafka-1"].iter().for_each(|pod| scene.client.delete(&scene.path(&format!("pods/{pod}"))));
    assert!(!running.finish().exits(0).stdout.contains('\u{1b}'));
}

/// cloudnative-pg/plugin-barman-cloud#419
#[test]
fn a_replacement_that_needs_the_old_pods_lease_is_given_up_and_explained() {
    let scene = on_a(&[App::deployment("web", 2).min_available(1)]);
    scene.behave("web", Start::Unready);
    let (before, observer) = (scene.pods(), scene.observe());
    let ran = drain(&scene, "--ready-timeout 4s").exits(3);
    assert_mentions(&ran.finding("replacement-not-ready", "blocking")["remedy"], "decant.dev/surge=none");
    assert_as_before(&scene, &before);
    assert_eq!((observer.lowest_ready()["web"], observer.created("web")), (2, 1));
}

/// kubernetes/kubernetes#116891
#[test]
fn one_replica_a_node_is_evicted_plainly_after_the_room_timeout() {
    let scene = Scene::shared();
    ["a", "b", "c"].iter().for_each(|node| scene.add_node(node));
    scene.deploy(&[App::deployment("web", 3).max_unavailable(1).apart_by(HOSTNAME)]);
    let observer = scene.observe();
    drain(&scene, "--room-timeout 1s").exits(0).finding("no-room", "warning");
    assert_eq!((observer.lowest_ready()["web"], observer.created("web")), (2, 1));
}

/// traefik/traefik#12389
#[test]
fn the_gate_waits_for_the_slice_and_takes_empty_conditions_as_serving() {
    let scene = on_a_in(alone(), &[App::deployment("web", 1).with_service()]);
    let (running, replacement) = drain_midway(&scene, "");
    scene.sandbox.stop("kube-controller-manager");
    scene.set_ready(&replacement, true);
    running.await_output("does not serve in service web yet");
    assert!(is_ready(&scene.pods_on("a")[0]));

    let endpoint = json!({"addresses": ["10.9.9.9"], "conditions": {}, "targetRef": {"uid": replacement["metadata"]["uid"]}});
    let metadata = json!({"name": "by-hand", "labels": {"kubernetes.io/service-name": "web"}});
    scene.create(
        "endpointslices",
        json!({"metadata": metadata, "addressType": "IPv4", "endpoints": [endpoint], "ports": [{}]}),
    );
    running.finish().exits(0);
}

/// kubernetes-sigs/aws-ebs-csi-driver#1107
#[test]
fn a_node_is_not_drained_while_a_volume_is_attached() {
    let scene = on_a(&[]);
    let path = "/apis/storage.k8s.io/v1/volumeattachments";
    let spec = json!({"attacher": "disk.example.com", "nodeName": scene.node_name("a"), "source": {"persistentVolumeName": "disk"}});
    scene.client.post(path, &json!({"metadata": {"name": scene.name}, "spec": spec}));
    drain(&scene, "--ready-timeout 1s").exits(3).finding("volume-attached", "blocking");

    let running = start_drain(&scene, "");
    running.await_output("detaching");
    scene.client.delete(&format!("{path}/{}", scene.name));
    running.finish().exits(0);
}

/// aws/karpenter-provider-aws#4673
#[test]
fn a_load_balancer_target_is_excluded_once_its_replacements_serve() {
    const LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
    let scene = on_a(&[web()]);
    scene.add_node_with(
        "theirs",
        json!({"metadata": {"labels": {LABEL: ""}}, "spec": {"unschedulable": true}}),
    );
    let is_excluded =
        |node| scene.client.get(&scene.node_path(node))["metadata"]["labels"][LABEL].is_string();
    let (running, replacement) = drain_midway(&scene, "@theirs --exclude-from-load-balancers");
    assert!(!is_excluded("a"));
    scene.set_ready(&replacement, true);
    running.finish().exits(0);
    assert!(is_excluded("a"));

    run(&scene, "restore @a @theirs").exits(0);
    assert_eq!((is_excluded("a"), is_cordoned(&scene, "a")), (false, false));
    assert_eq!((is_excluded("theirs"), is_cordoned(&scene, "theirs")), (true, true));
}
