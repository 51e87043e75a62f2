//! Scale surges in `decant drain`, and the reports of trouble with scaling that they answer.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

fn scaled(app: App) -> App {
    app.annotated(SURGE, "scale")
}

fn replicas(scene: &Scene, workload: &str) -> Value {
    scene.get(workload)["spec"]["replicas"].take()
}

#[test]
fn the_smallest_surge_opens_each_budget_and_is_undone() {
    let scene = on_a(&[
        scaled(App::stateful_set("db", 2).min_available(2)),
        scaled(App::deployment("web", 2).min_available("80%")),
    ]);
    let observer = scene.observe();
    let plan = report(&scene, "plan @a", 0);
    assert!(plan["nodes"][0]["pods"].as_array().unwrap().iter().all(|pod| pod["action"] == "scale"));
    drain(&scene, "").exits(0);
    assert_eq!(
        (replicas(&scene, "statefulsets/db"), replicas(&scene, "deployments/web")),
        (json!(2), json!(2))
    );
    await_unscaled(&scene, "statefulsets/db", 2);
    await_unscaled(&scene, "deployments/web", 2);
    assert_eq!((observer.most_pods("db"), observer.most_pods("web")), (3, 5));
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [2, 2]);
    assert!(
        !scene.client.get(&scene.node_path("a"))["metadata"]["annotations"].to_string().contains("scaling.")
    );
}

#[test]
fn a_surge_above_its_cap_or_for_a_pinned_pod_is_not_started() {
    let scene = Scene::shared();
    let capped =
        scaled(App::deployment("web", 2).min_available("80%")).annotated("decant.dev/max-surge", "2");
    let pinned = with_claim(
        &scene,
        scaled(App::stateful_set("db", 1).min_available(1)),
        "ReadWriteOnce",
        local_disk(&scene.node_name("a")),
    );
    let ran = drain(&on_a_in(scene, &[capped, pinned]), "--ready-timeout 2s").exits(3);
    assert_mentions(&ran.finding("surge-limited", "blocking")["remedy"], "max-surge=3");
    assert!(ran.subjects("scaled-up").is_empty());
}

#[test]
fn a_surge_that_never_gets_ready_ends_at_its_deadline() {
    let scene = on_a(&[scaled(App::stateful_set("db", 1).min_available(1))]);
    scene.behave("db", Start::Unready);
    let before = scene.pods();
    let ran = drain(&scene, "--ready-timeout 3s").exits(3);
    assert_mentions(&ran.finding("replacement-not-ready", "blocking")["message"], "db-1");
    await_unscaled(&scene, "statefulsets/db", 1);
    assert_as_before(&scene, &before);
}

#[test]
fn an_extra_member_is_held_while_the_moved_one_is_down() {
    let scene = on_a(&[scaled(App::stateful_set("db", 1).min_available(1))]);
    scene.behave("db", Start::Unready);
    let (observer, running) = (scene.observe(), start_drain(&scene, "--ready-timeout 8s"));
    scene.set_ready(&await_pod_on(&scene, "b", "db"), true);
    assert_eq!(running.finish().exits(3).finding("pod-held", "blocking")["object"]["name"], "db-1");
    scene.set_ready(&scene.get("pods/db-0"), true);
    run(&scene, "restore @a").exits(0);
    await_unscaled(&scene, "statefulsets/db", 1);
    assert_eq!(observer.lowest_ready()["db"], 1);
}

#[test]
fn undoing_a_surge_keeps_a_users_own_change() {
    let scene = on_a(&[scaled(web())]);
    let (running, _) = drain_midway(&scene, "");
    scene.patch("deployments/web", json!({"spec": {"replicas": 5}}));
    running.signal(Signal::INT);
    running.finish().exits(130);
    let deployment = scene.get("deployments/web");
    assert_eq!(
        (&deployment["spec"]["replicas"], &deployment["metadata"]["annotations"]["decant.dev/scale"]),
        (&json!(5), &Value::Null)
    );
}

#[test]
fn restore_finds_a_surge_whose_pod_has_already_left() {
    let scene = on_a(&[scaled(App::stateful_set("db", 1).min_available(1))]);
    scene.behave("db", Start::Unready);
    let running = start_drain(&scene, "");
    scene.set_ready(&await_pod_on(&scene, "b", "db"), true);
    let is_moved = |pod: &Value| name_of(pod) == "db-0" && pod["status"]["phase"] == "Running";
    let moved = wait_for("db-0 to move", || scene.pods_on("b").into_iter().find(is_moved));
    assert_eq!(replicas(&scene, "statefulsets/db"), 2);
    drop(running);
    scene.set_ready(&moved, true);
    run(&scene, "restore @a").exits(0);
    assert_eq!(replicas(&scene, "statefulsets/db"), 1);
}

/// argoproj/argo-cd#5105
#[test]
fn a_count_that_is_always_reset_is_given_up_and_its_manager_named() {
    let scene = on_a(&[scaled(web())]);
    scene.behave("web", Start::Unready);
    let running = start_drain(&scene, "");
    for _ in 0..3 {
        wait_until("the count to rise", || replicas(&scene, "deployments/web") == 2);
        scene.patch("deployments/web?fieldManager=argocd-controller", json!({"spec": {"replicas": 1}}));
    }
    assert_mentions(
        &running.finish().exits(3).finding("surge-reverted", "blocking")["message"],
        "argocd-controller",
    );
    await_unscaled(&scene, "deployments/web", 1);
}

/// kubernetes/website#55178
#[test]
fn an_hpas_floor_is_raised_to_what_the_budget_needs_or_its_maximum_is_named() {
    let scene = on_a(&[scaled(App::deployment("web", 1).min_available(2))]);
    add_hpa(&scene, "web", (1, 1));
    let limit = drain(&scene, "--ready-timeout 2s").exits(3).finding("surge-limited", "blocking");
    assert_mentions(&limit["message"], "spec.maxReplicas is 1");

    let floor = || scene.get("horizontalpodautoscalers/web")["spec"]["minReplicas"].take();
    scene.patch("horizontalpodautoscalers/web", json!({"spec": {"maxReplicas": 5}}));
    let (running, _) = drain_midway(&scene, "");
    wait_until("both extra pods to run", || {
        scene.pods_on("b").iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2
    });
    assert_eq!(floor(), 3);
    scene.behave("web", Behaviour::default());
    scene.pods_on("b").iter().for_each(|pod| scene.set_ready(pod, true));
    running.finish().exits(0);
    await_unscaled(&scene, "deployments/web", 1);
    assert_eq!(floor(), 1);
}

/// k3s-io/helm-controller#343
#[test]
fn helm_can_change_the_replicas_after_a_surge() {
    let (scene, chart) = (Scene::shared(), tempfile::tempdir().unwrap());
    let (labels, metadata) = (json!({"app": "web"}), json!({"name": "web", "annotations": {SURGE: "scale"}}));
    let template = json!({"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({}))});
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}").unwrap();
    let upgrade = |replicas: usize| {
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
        let deployment =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
        fs::write(chart.path().join("templates/web.yaml"), format!("{deployment:#}")).unwrap();
        succeed(
            scene
                .sandbox
                .helm()
                .args(["upgrade", "--install", "--server-side=true", "-n", &scene.name, "web"])
                .arg(chart.path()),
        );
        scene.await_ready("web", replicas);
    };
    scene.add_node("a");
    upgrade(1);
    scene.add_node("b");
    assert_eq!(drain(&scene, "").exits(0).subjects("scaled-back"), ["web"]);
    upgrade(3);
}

/// Against a kind of a Rollout's shape, with this test in place of its controller.
#[test]
fn a_custom_kind_is_scaled_through_its_subresource() {
    let scene = on_a(&[]);
    let rollouts = define_kind_in(&scene, ("argoproj.io", "v1alpha1"), "Rollout", true);
    let metadata = json!({"name": "web", "annotations": {SURGE: "scale"}});
    let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "metadata": metadata, "spec": {"replicas": 1}});
    let (rollout, path) = (scene.client.post(&rollouts, &rollout), format!("{rollouts}/web"));
    let labels = json!({"app": "web"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({}))}});
    scene.cordon("b", true);
    scene.create(
        "replicasets",
        json!({"metadata": {"name": "web", "ownerReferences": controlled_by(&rollout)}, "spec": spec}),
    );
    scene.await_ready("web", 1);
    scene.cordon("b", false);
    scene.add_budget("web", "web", json!({"minAvailable": 1}));

    let (observer, running) = (scene.observe(), start_drain(&scene, ""));
    for count in [2, 1] {
        wait_until("the count to change", || scene.client.get(&path)["spec"]["replicas"] == count);
        scene.patch("replicasets/web", json!({"spec": {"replicas": count}}));
    }
    running.finish().exits(0);
    assert_eq!(
        (observer.lowest_ready()["web"], &scene.client.get(&path)["metadata"]["annotations"]),
        (1, &json!({SURGE: "scale"}))
    );
}
