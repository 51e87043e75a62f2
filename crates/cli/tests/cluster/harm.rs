//! Harm that is not a workload's last pod: work that cannot be retried, and pods that cannot come back.

use crate::support::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

fn requesting(cpu: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu}}})
}

#[test]
fn a_job_that_cannot_retry_is_waited_for_and_one_that_can_is_not() {
    let scene = on_a(&[]);
    let training = add_job(&scene, "training", "a", json!({}));
    let import = add_job(&scene, "import", "a", json!({}));
    scene.patch("jobs/import", json!({"spec": {"backoffLimit": 6}}));
    scene.behave("import", Start::Never);

    let running = start_drain(&scene, "");
    running.await_output("spec.backoffLimit");
    wait_until("the Job that can retry to lose its pod", || !is_running(&scene, &import));
    scene.client.delete(&scene.path("jobs/import?propagationPolicy=Background"));
    assert!(is_running(&scene, &training));
    finish_pod(&scene, &training);
    assert_mentions(&running.finish().exits(0).summary()["message"], "1 pod evicted");
    wait_until("the Job to be complete", || has_condition(&scene.get("jobs/training"), "Complete", "True"));
}

#[test]
fn a_job_that_cannot_be_read_is_waited_for() {
    let scene = on_a(&[]);
    let training = add_job(&scene, "training", "a", json!({}));
    let proxy = Proxy::start(&scene.sandbox);
    proxy.refuse(Requests::get("jobs"), 403, usize::MAX);
    let ran = drain(&scene, &format!("--kubeconfig {} --ready-timeout 1s", proxy.kubeconfig().display()));
    assert_mentions(&ran.exits(3).finding("pod-awaited", "blocking")["message"], "might fail for good");
    assert!(is_running(&scene, &training));
}

#[test]
fn a_sibling_whose_node_has_been_deleted_is_not_counted_on() {
    let scene = on_a(&[App::deployment("web", 1).recreate()]);
    let last = scene.pods().remove(0);
    scene.cordon("a", true);
    scene.patch("deployments/web", json!({"spec": {"replicas": 2}}));
    scene.await_ready("web", 2);
    scene.add_node("c");
    scene.client.delete(&scene.node_path("b"));
    default_drain(&scene, "--timeout 3s").exits(3);
    assert!(is_running(&scene, &last));
}

#[test]
fn a_drain_waits_for_a_marked_pod_that_will_finish_and_asks_about_one_that_will_not() {
    let marked = json!({"annotations": {DO_NOT_DISRUPT: "true"}});
    let scene = on_a(&[App::deployment("web", 1).spec(json!({"template": {"metadata": marked}}))]);
    let job = add_job(&scene, "report", "a", marked);
    scene.patch("jobs/report", json!({"spec": {"backoffLimit": 6}}));

    let refusal = drain(&scene, "").exits(3).finding("pod-do-not-disrupt", "blocking");
    assert!(refusal["object"]["name"].as_str().unwrap().starts_with("web"));
    assert!(!is_cordoned(&scene, "a"));

    paste(&scene, &refusal);
    let running = start_default_drain(&scene, "");
    await_pod_on(&scene, "b", "web");
    running.await_output(name_of(&job));
    assert!(is_running(&scene, &job));
    finish_pod(&scene, &job);
    running.finish().exits(0);
}

#[test]
fn a_pod_that_is_marked_in_mid_move_stays_and_its_replacement_goes_again() {
    let scene = on_a(&[web()]);
    let old = scene.pods().remove(0);
    let (running, replacement) = drain_midway(&scene, "--ready-timeout 5s");
    let marked = json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}});
    scene.patch(&format!("pods/{}", name_of(&old)), marked);
    scene.set_ready(&replacement, true);

    running.finish().exits(3).finding("pod-do-not-disrupt", "blocking");
    scene.await_ready("web", 1);
    assert!(is_running(&scene, &old));
    assert_eq!(scene.pods()[0]["metadata"]["annotations"], json!({DO_NOT_DISRUPT: "true"}));
}

#[test]
fn a_pod_outlasts_the_pod_that_owns_it() {
    let scene = on_a(&[App::deployment("machine", 1).recreate().max_unavailable(0)]);
    let machine = scene.pods().remove(0);
    let machine = scene.get(&format!("pods/{}", name_of(&machine)));
    let metadata =
        json!({"name": "disk", "labels": {"app": "disk"}, "ownerReferences": controlled_by(&machine)});
    let spec = scene.pod_spec(json!({"nodeName": scene.node_name("a")}));
    scene.create("pods", json!({"metadata": metadata, "spec": spec}));
    let disk = await_pod_on(&scene, "a", "disk");

    let ran = drain(&scene, "--timeout 3s").exits(3);
    assert_eq!(ran.subjects("evicted"), [""; 0]);
    assert!(is_running(&scene, &disk));

    scene.client.delete(&scene.path("poddisruptionbudgets/machine"));
    assert_eq!(drain(&scene, "").exits(0).subjects("evicted")[0], name_of(&machine));
}

#[test]
fn the_next_pod_is_as_large_as_the_autoscaler_has_made_this_one() {
    let scene = Scene::shared();
    add_node_with_cpus(&scene, "a", 4);
    scene.deploy(&[App::deployment("web", 1).recreate().container(requesting("100m"))]);
    add_node_with_cpus(&scene, "b", 1);
    let pod = name_of(&scene.pods()[0]).to_owned();
    let mut container = scene.pods()[0]["spec"]["containers"][0].take();
    // A kubelet that can resize a pod shows that by reporting its resources.
    let mut status = scene.pods()[0]["status"]["containerStatuses"][0].take();
    merge(&mut status, requesting("100m"));
    scene.patch(&format!("pods/{pod}/status"), json!({"status": {"containerStatuses": [status]}}));
    merge(&mut container, requesting("3"));
    scene.patch(&format!("pods/{pod}/resize"), json!({"spec": {"containers": [container]}}));
    let marks = json!({"vpaUpdates": "Pod resources updated by web: container 0: cpu request"});
    scene.patch(&format!("pods/{pod}"), json!({"metadata": {"annotations": marks}}));

    assert_mentions(run(&scene, "plan @a --downtime brief").exits(3).stdout, "no-room");
    assert_eq!(drain(&scene, "--room-timeout 1s --ready-timeout 1s").exits(3).subjects("evicted"), [""; 0]);
}

#[test]
fn limits_of_the_whole_pod_stand_for_its_requests() {
    let scene = Scene::shared();
    add_node_with_cpus(&scene, "a", 4);
    let limits = json!({"resources": {"limits": {"cpu": "3"}}});
    scene.deploy(&[App::deployment("web", 1).recreate().pod(limits)]);
    add_node_with_cpus(&scene, "b", 1);
    assert_mentions(run(&scene, "plan @a --downtime brief").exits(3).stdout, "no-room");
}

#[test]
fn a_last_pod_stays_if_its_service_account_or_its_runtime_class_has_been_deleted() {
    let scene = Scene::shared();
    scene.create("serviceaccounts", json!({"metadata": {"name": "runner"}}));
    let classes = "/apis/node.k8s.io/v1/runtimeclasses";
    scene.client.post(classes, &json!({"metadata": {"name": scene.name}, "handler": "runsc"}));
    let apps = [
        App::stateful_set("account", 1).pod(json!({"serviceAccountName": "runner"})),
        App::stateful_set("runtime", 1).pod(json!({"runtimeClassName": scene.name})),
    ];
    let scene = on_a_in(scene, &apps);
    run(&scene, "plan @a --downtime brief").exits(0);

    scene.client.delete(&scene.path("serviceaccounts/runner"));
    scene.client.delete(&format!("{classes}/{}", scene.name));
    let ran = drain(&scene, "--ready-timeout 1s").exits(3);
    assert_eq!(ran.subjects("evicted"), [""; 0]);
    assert_mentions(ran.summary(), "there is no ServiceAccount named runner");
    assert_mentions(ran.summary(), "there is no RuntimeClass named");
}

#[test]
fn the_log_and_the_ending_say_who_was_down_and_who_was_not_replaced_first() {
    let scene = Scene::shared();
    scene.add_node("c");
    scene.deploy(&[App::deployment("apart", 1).apart_by("rack")]);
    let rack = json!({"metadata": {"labels": {"rack": "first"}}});
    scene.client.patch(&scene.node_path("c"), &json!({"metadata": {"labels": {"rack": "second"}}}));
    scene.cordon("c", true);
    scene.add_node_with("a", rack.clone());
    scene.patch("deployments/apart", json!({"spec": {"replicas": 2}}));
    scene.await_ready("apart", 2);
    scene.deploy(&[App::stateful_set("db", 1)]);
    scene.add_node_with("b", rack);
    scene.cordon("c", false);

    let text = drain(&scene, "-o table --room-timeout 1s --until replaced").exits(0).stdout;
    let (log, ending) = text.split_once("\n\n").unwrap();
    assert!(log.contains("apart: 1 pod evicted") && !log.contains("replaced first"), "{text}");
    assert_mentions(log, "db: 1 pod evicted, and it is down until a replacement serves");
    assert!(ending.starts_with(&format!("Done: statefulset {}/db was down for ", scene.name)), "{text}");
}

#[test]
fn a_reader_who_may_not_see_volumes_is_told_that_the_answer_is_unknown() {
    let scene = Scene::shared();
    scene.add_node("a");
    let db =
        with_claim(&scene, App::stateful_set("db", 1), "ReadWriteOnce", local_disk(&scene.node_name("a")));
    scene.deploy(&[db]);
    scene.add_node("b");
    run(&scene, "plan @a --downtime brief").exits(3);

    let readable = [
        "nodes",
        "pods",
        "deployments",
        "replicasets",
        "statefulsets",
        "daemonsets",
        "poddisruptionbudgets",
        "services",
        "endpointslices",
        "persistentvolumeclaims",
    ];
    grant(&scene, &scene.node_name("reader"), &["list", "watch", "get"], &readable);
    assert_mentions(
        run(&scene, "plan @a --downtime brief --as @reader").exits(4).stdout,
        "persistentvolumes",
    );
}

#[test]
fn a_dry_run_of_a_roll_that_finds_no_room_exits_as_blocked() {
    let scene = Scene::shared();
    add_node_with_cpus(&scene, "a", 4);
    scene.deploy(&[with_cpus(App::deployment("web", 1), 3)]);
    add_node_with_cpus(&scene, "b", 1);
    assert_mentions(run(&scene, "roll @a --exec true --dry-run").exits(3).stdout, "no-room");
}
