//! Kubernetes does not promise that a handover works. These are the ways in which it could go wrong.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

fn roll(scene: &Scene, image: &str) {
    let containers = json!([{"name": "main", "image": image}]);
    let rolled =
        scene.patch("deployments/web", json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    // Two edits in quick succession would be one rollout.
    wait_until("the rollout to begin", || {
        scene.get("deployments/web")["status"]["observedGeneration"].as_i64()
            >= rolled["metadata"]["generation"].as_i64()
    });
}

#[test]
fn no_second_copy_runs_where_the_workload_forbids_one() {
    let scene = Scene::shared();
    let apps = [
        App::deployment("recreate", 2).recreate(),
        App::deployment("no-surge", 2).max_surge(0),
        App::deployment("opted-out", 2).annotated("decant.dev/surge", "none"),
        App::deployment("misspelt", 2).annotated("decant.dev/surge", "handoverr"),
        with_claim(&scene, App::deployment("once", 1), "ReadWriteOnce", network_disk()),
    ];
    let scene = on_a_in(scene, &apps);
    let observer = scene.observe();
    let ran = drain(&scene, "").exits(0);
    assert!(ran.subjects("handed-over").is_empty());
    assert_mentions(&ran.finding("bad-annotation", "warning")["message"], "handoverr");
    apps.iter().for_each(|app| assert_eq!(observer.most_pods(&app.name), app.replicas, "{}", app.name));
}

#[test]
fn a_deployment_in_a_bad_rollout_keeps_its_last_good_pod() {
    let scene = on_a(&[App::deployment("web", 1)]);
    scene.behave("web", Start::Crashes);
    scene.cordon("a", true);
    roll(&scene, "bad:1");
    await_pod_on(&scene, "b", "web");
    let before = scene.pods();
    drain(&scene, "--ready-timeout 2s").exits(3).finding("rollout-in-progress", "blocking");
    assert_as_before(&scene, &before);
}

#[test]
fn an_unsettled_deployment_is_evicted_plainly_while_other_pods_serve() {
    let scene = on_a(&[App::deployment("web", 1).min_available(1)]);
    scene.cordon("a", true);
    scene.patch("deployments/web", json!({"spec": {"replicas": 2}}));
    scene.await_ready("web", 2);
    scene.behave("web", Start::Crashes);
    scene.patch("deployments/web", json!({"spec": {"replicas": 3}}));
    wait_until("a third pod to crash", || {
        scene.pods_on("b").iter().any(|pod| has_condition(pod, "Ready", "False"))
    });
    assert!(drain(&scene, "").exits(0).subjects("handed-over").is_empty());
}

#[test]
fn a_budget_with_slack_does_not_open_the_gate() {
    let scene = on_a(&[App::deployment("web", 1).max_unavailable(1)]);
    let (running, replacement) = drain_midway(&scene, "");
    running.await_output("is not ready yet");
    assert!(is_ready(&scene.pods_on("a")[0]));
    scene.set_ready(&replacement, true);
    running.finish().exits(0);
}

#[test]
fn the_gate_waits_for_min_ready_seconds() {
    let scene = on_a(&[App::deployment("web", 1).spec(json!({"minReadySeconds": 6}))]);
    let running = start_drain(&scene, "");
    running.await_output("is within minReadySeconds");
    assert!(is_ready(&scene.pods_on("a")[0]));
    running.finish().exits(0);
}

#[test]
fn a_replacement_on_a_node_that_starts_leaving_is_moved_on() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let (running, _) = drain_midway(&scene, "");
    scene.behave("web", Behaviour::default());
    scene.add_node("c");
    let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    scene.client.patch(&scene.node_path("b"), &json!({"spec": {"taints": taints}}));
    running.finish().exits(0);
    assert_eq!((scene.pods_on("c").len(), observer.lowest_ready()["web"]), (1, 1));
}

#[test]
fn giving_up_beside_a_ready_replacement_goes_forward() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let running = start_drain(&scene, "--settle 1h");
    running.await_output("settling");
    running.signal(Signal::INT);
    assert!(running.finish().exits(130).subjects("handed-back").is_empty());
    assert_eq!(
        (scene.pods_on("a").len(), observer.lowest_ready()["web"], observer.created("web")),
        (0, 1, 1)
    );
}

#[test]
fn giving_up_beside_a_replacement_whose_node_is_gone_keeps_the_old_pod() {
    let scene = on_a(&[web()]);
    let before = scene.pods();
    let running = start_drain(&scene, "--settle 1h");
    running.await_output("settling");
    drop(running);
    scene.client.delete(&scene.node_path("b"));
    let held = run(&scene, "restore @a -o json").exits(3);
    assert_mentions(&held.finding("pod-held", "blocking")["message"], "whose node has been deleted");

    scene.behave("web", Start::Unready);
    scene.lose_node("b");
    wait_until("the ReplicaSet's next try", || scene.pods().len() == 2);
    run(&scene, "restore @a -o json").exits(0);
    assert_as_before(&scene, &before);
}

#[test]
fn handing_back_restores_the_pods_own_deletion_cost() {
    let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": "7"});
    let scene = on_a(&[web().spec(json!({"template": {"metadata": {"annotations": annotations}}}))]);
    let before = scene.pods();
    let (running, _) = drain_midway(&scene, "");
    running.signal(Signal::TERM);
    running.finish().exits(130);
    assert_as_before(&scene, &before);
}

#[test]
fn a_pod_whose_replica_set_was_scaled_away_is_held_until_that_is_safe() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let (running, _) = drain_midway(&scene, "");
    let good = scene.client.list(&scene.path("replicasets")).remove(0);
    // The oldest ReplicaSet is scaled down first, and ages are whole seconds.
    await_age(&good, 1);
    let home = name_of(&good);
    roll(&scene, "bad:1");
    roll(&scene, "bad:2");
    wait_until("the good ReplicaSet to reach 0", || {
        scene.get(&format!("replicasets/{home}"))["spec"]["replicas"] == 0
    });
    running.signal(Signal::INT);
    running.finish().exits(130).finding("pod-held", "blocking");
    run(&scene, "restore @a -o json").exits(3).finding("pod-held", "blocking");

    scene.behave("web", Behaviour::default());
    roll(&scene, "good:2");
    wait_until("the good rollout", || scene.get("deployments/web")["status"]["availableReplicas"] == 1);
    run(&scene, "restore @a -o json").exits(0);
    scene.await_ready("web", 1);
    assert_eq!(observer.lowest_ready()["web"], 1);
}

#[test]
fn a_handed_over_pod_goes_when_its_deployment_is_scaled_to_zero() {
    let scene = on_a(&[web()]);
    let (running, _) = drain_midway(&scene, "");
    scene.patch("deployments/web", json!({"spec": {"replicas": 0}}));
    running.finish().exits(0);
    scene.await_ready("web", 0);
}

#[test]
fn a_handed_over_pod_whose_replica_set_is_gone_is_evicted_not_handed_back() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let (running, _) = drain_midway(&scene, "");
    drop(running);
    scene.behave("web", Behaviour::default());
    let home = name_of(&scene.client.list(&scene.path("replicasets"))[0]).to_owned();
    scene.client.delete(&scene.path(&format!("replicasets/{home}")));
    wait_until("the new ReplicaSet's pod", || scene.pods_on("b").iter().any(is_ready));
    assert!(run(&scene, "restore @a -o json").exits(0).subjects("handed-back").is_empty());
    assert!(scene.pods_on("a").is_empty());
    assert_eq!(observer.lowest_ready()["web"], 1);
}

#[test]
fn a_drain_finishes_a_move_that_another_process_began_on_another_node() {
    let scene = on_a(&[web()]);
    let (running, replacement) = drain_midway(&scene, "");
    drop(running);
    scene.set_ready(&replacement, true);
    scene.add_node("c");
    scene.behave("slow", Behaviour { stop: None, ..Behaviour::default() });
    scene.add_pod("slow", json!({"nodeName": scene.node_name("c")}));
    let _other = Running::start(decant(&scene, "drain @c --force"));
    wait_until("the orphaned move to end", || scene.pods_on("a").is_empty());
}

#[test]
fn the_overlap_that_an_hpa_could_measure_is_ended_by_decant_itself() {
    let scene = on_a(&[web()]);
    add_hpa(&scene, "web", (1, 5));
    let ran = drain(&scene, "").exits(0);
    assert_eq!(ran.subjects("evicted"), ran.subjects("handed-over"));
    assert_eq!((scene.pods().len(), &scene.get("deployments/web")["metadata"]["generation"]), (1, &json!(1)));
}

fn limit_pods(scene: &Scene, most: usize) {
    scene.create(
        "resourcequotas",
        json!({"metadata": {"name": "pods"}, "spec": {"hard": {"pods": most.to_string()}}}),
    );
    wait_until("the quota's status", || {
        scene.get("resourcequotas/pods")["status"]["used"]["pods"].is_string()
    });
}

#[test]
fn a_full_quota_leads_to_a_plain_eviction() {
    let scene = on_a(&[App::deployment("web", 1)]);
    limit_pods(&scene, 1);
    let ran = drain(&scene, "--room-timeout 1h").exits(0);
    ran.finding("quota-exceeded", "warning");
    assert!(ran.subjects("handed-over").is_empty());
}

#[test]
fn a_quota_with_room_for_one_extra_pod_is_shared_without_loss() {
    let scene = on_a(&[App::deployment("one", 1), App::deployment("two", 2).max_surge(2)]);
    scene.behave("", Behaviour { stop: Some(Duration::from_secs(1)), ..Behaviour::default() });
    limit_pods(&scene, 4);
    let observer = scene.observe();
    drain(&scene, "").exits(0);
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [1, 2]);
}

#[test]
fn a_replacement_waits_for_room_once_an_autoscaler_has_answered() {
    let scene = on_a(&[App::deployment("web", 2).max_unavailable(1)]);
    scene.cordon("b", true);
    let observer = scene.observe();
    let running = start_drain(&scene, "--room-timeout 6s");
    let pending =
        wait_for("a replacement", || scene.pods().into_iter().find(|pod| pod["spec"]["nodeName"].is_null()));
    let subject = json!({"kind": "Pod", "namespace": scene.name, "name": name_of(&pending), "uid": pending["metadata"]["uid"]});
    let event = json!({"metadata": {"name": "answer"}, "involvedObject": subject, "reason": "TriggeredScaleUp", "type": "Normal"});
    scene.create("events", event);

    // An app with no answer shows when the same timeout has run out.
    let witness = on_a(&[App::deployment("web", 1).max_unavailable(1)]);
    witness.cordon("b", true);
    drain(&witness, "--room-timeout 8s --downtime any").exits(0).finding("no-room", "warning");

    scene.add_node("c");
    running.finish().exits(0);
    assert_eq!(observer.lowest_ready()["web"], 2);
}

#[test]
fn without_room_or_a_plain_eviction_the_pod_is_handed_back_at_the_deadline() {
    let scene = on_a(&[web()]);
    scene.cordon("b", true);
    let before = scene.pods();
    drain(&scene, "--room-timeout 0s --ready-timeout 6s").exits(3).finding("no-room", "blocking");
    assert_as_before(&scene, &before);
}

#[test]
fn the_deployment_reads_unavailable_while_its_old_pod_still_serves() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let (_running, _) = drain_midway(&scene, "");
    wait_until("Available=False", || has_condition(&scene.get("deployments/web"), "Available", "False"));
    let old = &scene.pods_on("a")[0];
    assert!(is_handed_over(old));
    assert_eq!(old["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], "true");
    assert_eq!(observer.lowest_serving("web"), 1);
}

#[test]
fn a_pod_that_tolerates_the_cordon_is_not_chased_for_ever() {
    let scene = on_a(&[App::deployment("web", 1).pod(json!({"tolerations": [{"operator": "Exists"}]}))]);
    scene.client.delete(&scene.node_path("b"));
    let observer = scene.observe();
    drain(&scene, "").exits(3).finding("pod-tolerates-cordon", "blocking");
    assert_eq!((observer.created("web"), observer.lowest_ready()["web"]), (1, 1));
    drain(&scene, "--downtime any").exits(0);
}
