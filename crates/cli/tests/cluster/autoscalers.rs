//! Beside node autoscalers and the descheduler. The tests play their parts, as each was seen to act.

use std::time::Duration;

use decant_model::time::{Period, Timestamp};

use crate::gate;
use crate::roll_pool::*;
use crate::support::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const NODE_CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

fn edit_node(scene: &Scene, node: &str, patch: Value) {
    scene.client.patch(&scene.node_path(node), &patch);
}

fn give_to_karpenter(scene: &Scene, node: &str) {
    edit_node(scene, node, json!({"metadata": {"labels": {"karpenter.sh/nodepool": "default"}}}));
}

/// Karpenter's first step. It evicts only once it has also deleted the Node, which its finalizer then holds.
fn taint_as_karpenter(scene: &Scene, node: &str) {
    let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    let metadata = json!({"finalizers": ["karpenter.sh/termination"]});
    edit_node(scene, node, json!({"metadata": metadata, "spec": {"taints": taints}}));
}

/// The annotations by which both autoscalers leave the node alone.
fn switches(scene: &Scene, node: &str) -> [Value; 2] {
    let annotations = &scene.client.get(&scene.node_path(node))["metadata"]["annotations"];
    [DO_NOT_DISRUPT, SCALE_DOWN_DISABLED].map(|key| annotations[key].clone())
}

fn both() -> [Value; 2] {
    [json!("true"), json!("true")]
}

const NEITHER: [Value; 2] = [Value::Null, Value::Null];

#[test]
fn a_node_is_kept_from_both_autoscalers_for_its_whole_turn_and_released_afterwards() {
    let pool = Pool::new(&[web()]);
    let scene = &pool.scene;
    NODES.iter().for_each(|node| give_to_karpenter(scene, node));
    edit_node(scene, "b", json!({"metadata": {"annotations": {SCALE_DOWN_DISABLED: "true"}}}));
    let changes = scene.client.changes(format!("/api/v1/nodes?labelSelector=pool%3D{}", scene.name));

    let running = pool.roll("", &["--exec", HANGS]);
    pool.await_turns(&["a"]);
    assert_eq!([switches(scene, "a"), switches(scene, "c")], [both(), NEITHER]);
    pool.touch("go");
    running.finish().exits(0);

    for (_, node) in changes.try_iter().filter(|(_, node)| node["spec"]["unschedulable"] == true) {
        let annotations = &node["metadata"]["annotations"];
        assert!(
            annotations[DO_NOT_DISRUPT] == "true" && annotations[SCALE_DOWN_DISABLED] == "true",
            "{node}"
        );
    }
    assert_eq!([switches(scene, "a"), switches(scene, "b")], [NEITHER, [Value::Null, json!("true")]]);
    pool.assert_unmarked();
}

#[test]
fn what_keeps_autoscalers_off_goes_with_the_drain_or_with_its_restore() {
    for is_cordoned_first in [false, true] {
        let scene = on_a(&[web()]);
        give_to_karpenter(&scene, "a");
        scene.cordon("a", is_cordoned_first);
        let before = scene.pods();

        let (running, _) = drain_midway(&scene, "--ready-timeout 5m");
        assert_eq!(switches(&scene, "a"), both());
        let old = scene.pods_on("a").remove(0);
        let protection: Period =
            old["metadata"]["annotations"][DO_NOT_DISRUPT].as_str().unwrap().parse().unwrap();
        let started: Timestamp = old["status"]["startTime"].as_str().unwrap().parse().unwrap();
        let left = Period::between(Timestamp::now(), protection.after(started));
        assert!(Period::seconds(200) < left && left <= Period::seconds(300), "{left}");
        assert!(!run(&scene, "plan @a").exits(0).stdout.contains("do-not-disrupt"));

        drop(running);
        run(&scene, "restore @a").exits(0);
        assert_as_before(&scene, &before);
        assert_eq!(switches(&scene, "a"), NEITHER);

        scene.behave("web", Behaviour::default());
        drain(&scene, "").exits(0);
        assert_eq!(switches(&scene, "a"), NEITHER);
    }
}

#[test]
fn a_drain_keeps_its_node_from_autoscalers_though_a_second_one_has_ended() {
    let scene = on_a(&[web(), App::deployment("slow", 1)]);
    give_to_karpenter(&scene, "a");
    let _first = start_drain(&scene, "--wait-for app=slow");
    wait_until("the marks", || switches(&scene, "a") == both());
    run(&scene, "drain @a --pod-selector app=web").exits(0);
    wait_until("the marks to be back", || switches(&scene, "a") == both());
}

#[test]
fn a_pods_own_mark_for_karpenter_is_neither_replaced_nor_lifted() {
    let own = json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "1ms"}}});
    let scene = on_a(&[web().spec(json!({"template": own}))]);
    give_to_karpenter(&scene, "a");
    let before = scene.pods();
    let (running, _) = drain_midway(&scene, "");
    assert_eq!(scene.pods_on("a")[0]["metadata"]["annotations"][DO_NOT_DISRUPT], "1ms");
    drop(running);
    run(&scene, "restore @a").exits(0);
    assert_as_before(&scene, &before);
}

#[test]
fn the_operator_releases_a_node_that_was_uncordoned_by_hand_and_so_does_an_uninstall() {
    let scene = on_a_in(alone(), &[web()]);
    give_to_karpenter(&scene, "a");
    drop(drain_midway(&scene, ""));
    scene.cordon("a", false);
    let release = Release::install(scene.sandbox.clone(), &[]);
    let operator = release.start(DECANT, &["--leader-elect=false"]);
    wait_until("the node to be released", || switches(&scene, "a") == NEITHER);

    scene.add_node_drain("pool", json!({"nodeNames": [scene.node_name("a")]}));
    wait_until("the node to be kept", || switches(&scene, "a") == both());
    drop(operator);
    run(&scene, "restore --all --uninstall").exits(0);
    assert_eq!(switches(&scene, "a"), NEITHER);
    assert!(!json!(scene.pods()).to_string().contains("\"karpenter.sh/do-not-disrupt\""));
}

fn define_node_claims(scene: &Scene) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodeClaim", "plural": "nodeclaims"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": "nodeclaims.karpenter.sh"}, "spec": spec});
    scene.client.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    wait_until("NodeClaims to be served", || scene.client.try_get(NODE_CLAIMS).is_ok());
}

/// Karpenter has chosen to remove node `a`, and will delete its pods if it is still there after `grace`.
fn add_node_claim(scene: &Scene, grace: Duration) {
    let annotations = json!({"karpenter.sh/nodeclaim-termination-timestamp": time_after(&time_now(), grace)});
    let conditions = json!([{"type": "DisruptionReason", "status": "True", "reason": "Drifted"}]);
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {"name": scene.name, "annotations": annotations},
        "status": {"nodeName": scene.node_name("a"), "conditions": conditions},
    });
    scene.client.post(NODE_CLAIMS, &claim);
}

fn make_spot(scene: &Scene) {
    edit_node(scene, "a", json!({"metadata": {"labels": {"karpenter.sh/capacity-type": "spot"}}}));
}

#[test]
fn karpenters_grace_period_is_a_deadline_once_it_is_near() {
    let (release, [listen, register]) = (gate::install(), gate_flags());
    define_node_claims(&Scene::numbered(release.sandbox.clone()));
    let operator = release.start(DECANT, &[&listen, &register]);

    for (grace, started_at_once) in [(Duration::from_secs(48 * 3600), 1), (Duration::from_secs(300), 8)] {
        let scene =
            gate::gated(&release, &operator, &[App::deployment("web", 8).max_surge(1).max_unavailable(2)]);
        scene.behave("web", Start::Unready);
        make_spot(&scene);
        add_node_claim(&scene, grace);
        taint_as_karpenter(&scene, "a");
        scene.client.delete(&scene.node_path("a"));
        for pod in scene.pods() {
            assert_eq!(evict(&scene, name_of(&pod), false).unwrap_err().code, 429);
        }

        let replacements = || scene.pods_on("b").len();
        wait_until("the replacements", || replacements() >= started_at_once);
        allow_time_for(Duration::from_secs(2), || replacements() > started_at_once);
        assert_eq!(replacements(), started_at_once);
        assert!(!json!(scene.pods()).to_string().contains("evictBy"), "Karpenter has chosen this spot node");
    }
}

#[test]
fn a_spot_node_that_is_leaving_unannounced_holds_a_slow_starter_for_thirty_seconds_at_most() {
    let scene = gate::shared(&[App::deployment("web", 1).with_service()]);
    scene.behave("web", Start::Unready);
    make_spot(&scene);
    scene.cordon("a", true);
    let pod = name_of(&scene.pods()[0]).to_owned();
    assert_eq!(evict(&scene, &pod, false).unwrap_err().code, 429);
    let latest = Period::seconds(30).after(Timestamp::now());

    let replacement = await_pod_on(&scene, "b", "web");
    let request = scene.pods_on("a")[0]["metadata"]["annotations"]["decant.dev/eviction-requested"].take();
    let request: Value = serde_json::from_str(request.as_str().unwrap()).unwrap();
    assert!(request["evictBy"].as_str().unwrap().parse::<Timestamp>().unwrap() <= latest);
    wait_until("the pod to be evicted", || scene.pods_on("a").is_empty());
    assert!(is_running(&scene, &replacement), "its replacement keeps its head start");
}

#[test]
fn status_says_what_karpenter_waits_for_and_advises_nothing_until_it_evicts() {
    let scene = on_a_in(alone(), &[App::stateful_set("db", 1).min_available(1)]);
    taint_as_karpenter(&scene, "a");
    let node = report(&scene, "status", 0)["nodes"][0].take();
    assert_eq!(node["findings"].as_array().unwrap().len(), 1);
    assert_mentions(&finding(&node, "drainer-waiting", "waiting")["message"], "has ordered");

    scene.client.delete(&scene.node_path("a"));
    assert_mentions(report(&scene, "status", 3), "budget-unreachable");
}

#[test]
fn a_pending_member_that_has_been_promised_a_node_is_waited_for() {
    let scene = alone();
    scene.add_node("a");
    let ordered = json!({"podManagementPolicy": "OrderedReady"});
    scene.deploy(&[App::stateful_set("db", 2).spec(ordered)]);
    scene.sandbox.stop("kube-scheduler");
    let running = start_default_drain(&scene, "--room-timeout 1s");
    let pending = wait_for("a member with no node", || {
        scene.pods().into_iter().find(|pod| pod["spec"]["nodeName"].is_null())
    });
    let subject = json!({"kind": "Pod", "namespace": scene.name, "name": name_of(&pending), "uid": pending["metadata"]["uid"]});
    let promise = json!({"metadata": {"name": "promise"}, "involvedObject": subject, "reason": "TriggeredScaleUp", "type": "Normal"});
    scene.create("events", promise);
    scene.sandbox.launch("kube-scheduler").unwrap();

    running.await_output("cannot be scheduled");
    allow_time_for(Duration::from_secs(3), || scene.pods_on("a").is_empty());
    scene.add_node("b");
    let summary = running.finish().exits(0).summary();
    assert_eq!(summary["outages"], json!([]));
}

#[test]
fn what_the_descheduler_evicts_is_reported_as_its_doing_with_the_outage() {
    let scene = on_a(&[App::deployment("web", 1)]);
    scene.cordon("a", true);
    scene.deploy(&[App::deployment("search", 1)]);
    scene.cordon("a", false);
    scene.add_node("c");
    scene.behave("", Start::Unready);
    let running = Running::start(decant(&scene, "drain @a @b"));
    await_pod_on(&scene, "c", "web");

    // One is on the cordoned node, and the other on the node that is queued.
    for node in ["b", "a"] {
        evict(&scene, name_of(&scene.pods_on(node)[0]), false).unwrap();
    }
    let text = running.finish().exits(0).stdout;
    let (log, ending) = text.split_once("\n\n").unwrap();
    assert_mentions(log, "web: 1 pod taken by something else");
    for part in ["/search has been down", "/web has been down", "evicted-by-another", "excludedTaints"] {
        assert_mentions(ending, part);
    }
    assert!(!text.contains("1 pod evicted"), "{text}");
}

#[test]
fn the_gate_keeps_the_descheduler_from_a_pod_that_a_drain_is_moving() {
    let scene = gate::shared(&[App::deployment("web", 1).with_service()]);
    let observer = scene.observe();
    let (running, replacement) = drain_midway(&scene, "");
    assert_eq!(evict(&scene, name_of(&scene.pods_on("a")[0]), false).unwrap_err().code, 429);
    scene.set_ready(&replacement, true);
    assert!(!running.finish().exits(0).stdout.contains("evicted-by-another"));
    assert_eq!(observer.lowest_serving("web"), 1);
}
