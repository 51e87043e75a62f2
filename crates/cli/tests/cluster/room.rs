//! Room for the pod that will be created, with priority and preemption.

use crate::support::*;

fn on_delete(app: App) -> App {
    app.spec(json!({"updateStrategy": {"type": "OnDelete"}}))
}

fn change_template(scene: &Scene, spec: Value) {
    let changed = scene.patch("statefulsets/db", json!({"spec": {"template": {"spec": spec}}}));
    wait_until("the controller to see the template", || {
        scene.get("statefulsets/db")["status"]["observedGeneration"] == changed["metadata"]["generation"]
    });
}

#[test]
fn a_template_that_has_outgrown_the_other_nodes_keeps_its_only_pod() {
    let scene = Scene::shared();
    scene.add_node("a");
    scene.deploy(&[on_delete(with_cpus(App::stateful_set("db", 1), 1))]);
    add_node_with_cpus(&scene, "b", 4);
    report(&scene, "plan @a --downtime brief", 0);
    let container = json!({"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "8"}}});
    change_template(&scene, json!({"containers": [container]}));

    finding(planned(&report(&scene, "plan @a", 3), "db"), "no-room", "warning");
    let ran = drain(&scene, "--room-timeout 1s").exits(3);
    assert_mentions(&ran.finding("no-room", "warning")["message"], "1 short of cpu");
    assert_eq!(ran.subjects("evicted"), [""; 0]);
}

#[test]
fn a_template_that_now_allows_the_new_pool_has_room_there() {
    let scene = Scene::shared();
    let generation = |name: &str| json!({"metadata": {"labels": {"generation": name}}});
    scene.add_node_with("a", generation("old"));
    scene
        .deploy(&[on_delete(App::stateful_set("db", 1)).pod(json!({"nodeSelector": {"generation": "old"}}))]);
    scene.add_node_with("b", generation("new"));
    report(&scene, "plan @a --downtime brief", 3);
    change_template(&scene, json!({"nodeSelector": {"generation": "new"}}));

    assert_eq!(report(&scene, "plan @a --downtime brief", 0)["nodes"][0]["notBack"], json!([]));
    drain(&scene, "--until replaced").exits(0);
    assert_eq!(scene.pods_on("b").len(), 1);
}

/// `resident` fills the two CPUs of node `b`, and `mover` runs on `a` and needs as many.
fn beside_a_full_node(scene: &Scene, resident: App, mover: App) {
    add_node_with_cpus(scene, "b", 2);
    scene.deploy(&[with_cpus(resident, 2)]);
    scene.cordon("b", true);
    add_node_with_cpus(scene, "a", 2);
    scene.deploy(&[with_cpus(mover, 2)]);
    scene.cordon("b", false);
}

fn at_priority(scene: &Scene, app: App, value: i32) -> App {
    app.pod(json!({"priorityClassName": add_priority_class(scene, value)}))
}

/// kubernetes/autoscaler#735
#[test]
fn placeholder_pods_are_room() {
    let scene = alone();
    let placeholder = at_priority(&scene, App::deployment("placeholder", 1), -10);
    beside_a_full_node(&scene, placeholder, App::stateful_set("db", 1));
    let plan = report(&scene, "plan @a --downtime brief", 0);
    let ran = drain(&scene, "--until replaced").exits(0);
    for told in [plan.to_string(), ran.stdout] {
        assert!(!told.contains("no-room") && !told.contains("preemption"), "{told}");
    }
    assert_eq!(name_of(&await_pod_on(&scene, "b", "db")), "db-0");
}

/// kubernetes/kubernetes#91492
#[test]
fn a_replacement_that_would_preempt_a_budgeted_single_replica_is_not_started() {
    let scene = Scene::shared();
    let urgent = at_priority(&scene, App::deployment("urgent", 1), 1000);
    beside_a_full_node(&scene, App::deployment("bystander", 1).min_available(1), urgent);
    let before = scene.pods();

    finding(planned(&report(&scene, "plan @a", 3), "urgent"), "preemption", "blocking");
    let loss = drain(&scene, "--room-timeout 1s").exits(3).finding("preemption", "blocking");
    assert_eq!(loss["object"]["name"], "bystander");
    assert_mentions(&loss["message"], "minAvailable: 1");
    assert_as_before(&scene, &before);

    let plan = report(&scene, "plan @a --downtime any", 0);
    let summary = drain(&scene, "--downtime any").exits(0).summary();
    assert_eq!(plan["nodes"][0]["outages"][0]["name"], "bystander");
    for not_back in [&plan["nodes"][0]["notBack"], &summary["notBack"]] {
        assert_eq!(not_back[0]["name"], "bystander");
        finding(&not_back[0], "no-room", "warning");
    }
}

#[test]
fn a_victims_data_needs_the_same_consent_as_an_evicted_pods() {
    let scene = Scene::shared();
    let urgent = at_priority(&scene, App::deployment("urgent", 1), 1000);
    beside_a_full_node(&scene, with_empty_dirs(App::deployment("cart", 1), &[("database", "")]), urgent);
    let before = scene.pods();
    finding(planned(&report(&scene, "plan @a --downtime any", 3), "urgent"), "preemption", "blocking");
    let loss = drain(&scene, "--downtime any --room-timeout 1s").exits(3).finding("preemption", "blocking");
    assert_mentions(&loss["remedy"], "--delete-emptydir-data");
    assert_as_before(&scene, &before);
    drain(&scene, "--downtime any --delete-emptydir-data").exits(0).finding("pod-empty-dir", "warning");
}

#[test]
fn an_extended_resource_that_a_device_class_serves_is_left_to_the_scheduler() {
    // The field is behind a feature gate, so the cluster comes from a dump.
    let scene = Scene::shared();
    scene.add_node_with("a", json!({"status": {"allocatable": {"example.com/gpu": "1"}}}));
    scene.deploy(&[
        App::stateful_set("db", 1).container(json!({"resources": {"limits": {"example.com/gpu": 1}}}))
    ]);
    let spare = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "spare", "labels": {"pool": scene.name}},
        "status": {"allocatable": {"pods": "10"}},
    });
    let class = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu"},
        "spec": {"extendedResourceName": "example.com/gpu"},
    });
    let folder = tempfile::tempdir().unwrap();
    let plan_with = |file: &str, object: &Value, code| {
        std::fs::write(folder.path().join(file), object.to_string()).unwrap();
        report(&scene, &format!("plan @a --downtime brief -f {}", folder.path().display()), code)
    };
    std::fs::write(folder.path().join("cluster.json"), run(&scene, "snapshot").exits(0).stdout).unwrap();

    finding(planned(&plan_with("node.json", &spare, 3), "db"), "no-room", "warning");
    let unknown = finding(planned(&plan_with("class.json", &class, 0), "db"), "fit-unknown", "info");
    assert_mentions(&unknown["message"], "DeviceClass");
}
