//! What the gate covers by default, and when it stops holding a pod.

use std::time::Duration;

use crate::gate::{self, evict_as_own_user};
use crate::support::*;

fn homeless(app: App, scene: &Scene) -> App {
    app.pod(json!({"nodeSelector": {"home": scene.name}}))
}

fn make_home(scene: &Scene, node: &str) {
    scene.client.patch(&scene.node_path(node), &json!({"metadata": {"labels": {"home": scene.name}}}));
}

#[test]
fn the_readmes_install_protects_every_namespace_and_is_not_ready_before_its_gate() {
    let readme = include_str!("../../../../README.md");
    let line = readme.lines().find(|line| line.starts_with("helm install")).unwrap();
    let words: Vec<_> = line.split_whitespace().collect();
    let values: Vec<_> = words.windows(2).filter(|pair| pair[0] == "--set").map(|pair| pair[1]).collect();
    let scene = on_a_in(alone(), &ten_single_replicas());
    let proxy = Proxy::start(&scene.sandbox);
    let certificate = proxy.hold(Requests::patch("secrets/decant-gate"));
    let release = Release::install_with_gate(scene.sandbox.clone(), &values).through(&proxy);
    let [listen, register] = gate_flags();
    let operator = release.start(DECANT, &[&listen, &register, "--settle=100ms", "--withdraw=100ms"]);

    operator.await_log("leading");
    assert_mentions(operator.get("/readyz"), "the gate is not registered yet");
    certificate.release();
    operator.await_ready();
    wait_until("the gate to be asked", || {
        evict(&scene, "nobody", true).is_err()
            && operator.metric("decant_gate_answers_total{answer=\"admitted\"}") > 0.0
    });
    let observer = scene.observe();
    kubectl_drain(&scene, &[]);
    assert!(observer.lowest_ready().values().all(|ready| *ready == 1), "{:?}", observer.lowest_ready());
}

#[test]
fn a_move_with_no_room_holds_up_no_other_and_ends_at_the_room_timeout_unless_its_pod_is_the_last() {
    let (_operator, scene) = gate::alone_with(&["--room-timeout=2s"], &[App::deployment("other", 1)]);
    scene.add_node_with("c", json!({"status": {"allocatable": {"pods": "5"}}}));
    make_home(&scene, "c");
    let four = App::deployment("four", 4).max_unavailable(2);
    scene.deploy(&[homeless(App::deployment("single", 1), &scene), homeless(four, &scene)]);
    let observer = scene.observe();
    let [single, other] = ["single", "other"].map(|app| scene.pods_of(app).remove(0));

    assert_eq!(evict_as_own_user(&scene, name_of(&single)).unwrap_err().code, 429);
    wait_until("the descheduler's next pod to be moved", || {
        let _ = evict_as_own_user(&scene, name_of(&other));
        !is_running(&scene, &other)
    });

    let mut kubectl = real_kubectl(&scene, "drain @c --pod-selector app=four");
    kubectl.arg("--timeout=100s");
    let _kubectl = Running::start(kubectl);
    let left = || scene.pods_on("c").iter().filter(|pod| pod["metadata"]["labels"]["app"] == "four").count();
    wait_until("the two that the budget allows to go", || left() == 2);
    let lowest = observer.lowest_ready();
    assert_eq!([lowest["single"], lowest["other"], lowest["four"]], [1, 1, 2]);
}

#[test]
fn of_replicas_that_have_no_room_and_no_budget_the_last_is_held_as_a_single_one_is() {
    let (_operator, scene) = gate::alone_with(&["--room-timeout=2s"], &[]);
    scene.add_node("c");
    make_home(&scene, "c");
    scene.deploy(&[homeless(App::deployment("three", 3).with_service(), &scene)]);
    let observer = scene.observe();

    let _kubectl = Running::start(real_kubectl(&scene, "drain @c --timeout=100s"));
    wait_until("the others to go", || scene.pods_on("c").len() == 1);
    allow_time_for(Duration::from_secs(6), || scene.pods_on("c").is_empty());
    assert_eq!(observer.lowest_ready()["three"], 1);
}

fn cart() -> App {
    with_empty_dirs(App::deployment("cart", 1).min_available(1), &[("data", "")])
}

#[test]
fn a_budget_over_a_pod_with_data_is_opened_and_only_its_drain_evicts_the_pod() {
    let scene = on_a_in(alone(), &[cart()]);
    label_namespace(&scene, ENABLED, Some("true"));
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms"]);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    let (before, observer) = (scene.pods(), scene.observe());

    scene.cordon("a", true);
    scene.await_ready("cart", 2);
    allow_time_for(Duration::from_secs(3), || !is_running(&scene, &before[0]));
    assert!(
        !json!(scene.pods()).to_string().contains("safe-to-evict"),
        "cluster-autoscaler would take its data"
    );
    scene.cordon("a", false);
    wait_until("the move to be undone", || {
        let pods = scene.pods();
        pods.len() == 1 && pods[0]["metadata"]["annotations"].is_null()
    });
    assert_as_before(&scene, &before);

    kubectl_drain(&scene, &["--delete-emptydir-data"]);
    assert_eq!(observer.lowest_ready()["cart"], 1);
}

#[test]
fn the_gate_takes_a_request_for_consent_to_such_a_pods_eviction() {
    let scene = gate::shared(&[cart().with_service()]);
    let old = scene.pods().remove(0);
    scene.cordon("a", true);
    scene.await_ready("cart", 2);
    assert_eq!(evict(&scene, name_of(&old), false).unwrap_err().code, 429);
    wait_until("Decant to evict it", || !is_running(&scene, &old));
}
