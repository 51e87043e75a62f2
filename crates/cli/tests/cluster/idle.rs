//! Baselines, demand, and the release of idle nodes.

use std::fs;

use crate::support::*;

/// Node `a` holds a DaemonSet's pod and a DNS add-on, and `b` only the DaemonSet's.
fn with_add_ons() -> Scene {
    let scene = on_a_in(alone(), &[App::deployment("dns", 1).with_service()]);
    let (labels, pod) = (json!({"app": "agent"}), scene.pod_spec(json!({})));
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    scene.create("daemonsets", json!({"metadata": {"name": "agent"}, "spec": spec}));
    scene.await_ready("agent", 2);
    scene
}

/// kubernetes/autoscaler#64, oracle-terraform-modules/terraform-oci-oke#647
#[test]
fn an_add_on_is_one_while_its_spec_is_as_recorded() {
    let scene = with_add_ons();
    let is_idle =
        |flags: &str, code| report(&scene, &format!("idle {flags}"), code)["nodes"][0]["idle"] == true;
    assert_mentions(run(&scene, "idle").exits(0).stdout, "There is no baseline");
    assert_eq!(
        report(&scene, "idle", 0)["nodes"][0]["heldBy"],
        json!([{"kind": "Deployment", "namespace": "s", "name": "dns"}])
    );
    assert_mentions(run(&scene, "baseline show").exits(1).stderr, "there is no baseline");

    let recorded = report(&scene, "baseline record -n @", 0);
    assert_eq!(recorded["workloads"].as_array().unwrap().len(), 2);
    assert_mentions(run(&scene, "baseline record").exits(1).stderr, "--overwrite");
    assert_mentions(run(&scene, "baseline record -n s,typo --overwrite").exits(1).stderr, "typo");
    assert_eq!(report(&scene, "baseline show", 0), recorded);
    scene.patch("deployments/dns", json!({"spec": {"replicas": 3}}));
    scene.await_ready("dns", 3);
    assert!(is_idle("", 0) && report(&scene, "idle", 0)["demand"] == false);

    let folder = tempfile::tempdir().unwrap();
    let [dump, file] = ["dump", "baseline.json"].map(|name| folder.path().join(name).display().to_string());
    let kubectl =
        succeed(scene.sandbox.kubectl().args(["get", "deployments,daemonsets", "-A", "-o", "yaml"]));
    for text in [kubectl, run(&scene, "snapshot").exits(0).stdout] {
        fs::write(&dump, text).unwrap();
        assert_eq!(
            report(&scene, &format!("baseline record -f {dump} --baseline {file} --overwrite"), 0)["workloads"],
            recorded["workloads"]
        );
    }
    assert_eq!(report(&scene, &format!("idle -f {dump}"), 0), report(&scene, "idle", 0));
    assert_mentions(
        run(&scene, &format!("baseline record --baseline {file}")).exits(1).stderr,
        "--overwrite",
    );
    fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n")))
        .unwrap();
    assert!(is_idle(&format!("--baseline {file}"), 0));
    fs::write(&file, "{\"manager\":").unwrap();
    assert!(!is_idle(&format!("--baseline {file}"), 4));
    assert_mentions(run(&scene, &format!("idle --baseline {file}")).exits(4).stdout, "is corrupt");
    assert!(!is_idle("--demand-kind Widget.example.com", 4));

    let widgets = define_kind(&scene, "Widget", false);
    scene.client.post(
        &widgets,
        &json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}),
    );
    assert_eq!(
        report(&scene, "idle --demand-kind widgets.example.com", 0)["demandedBy"][0]["kind"],
        "Widget"
    );
    scene.client.patch(
        &format!("{widgets}/w"),
        &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
    );
    assert_eq!(report(&scene, "idle --demand-kind Widget.example.com", 0)["demand"], false);

    scene.patch("deployments/dns", json!({"spec": {"paused": true, "template": {"spec": {"containers": [{"name": "main", "image": "app:2"}]}}}}));
    scene.client.delete(&scene.path("daemonsets/agent"));
    scene.add(&App::stateful_set("db", 0));
    assert!(!is_idle("", 0));
    let changes = report(&scene, "baseline diff", 0)["items"].take();
    let changes: Vec<_> = changes.as_array().unwrap().iter().map(|it| [&it["change"], &it["name"]]).collect();
    assert_eq!(json!(changes), json!([["changed", "dns"], ["came", "db"], ["went", "agent"]]));
}

#[test]
fn an_idle_node_is_released_and_given_back_when_work_arrives() {
    let scene = with_add_ons();
    run(&scene, "baseline record -n @").exits(0);
    let large = |name| App::deployment(name, 1).container(json!({"resources": {"requests": {"cpu": "40"}}}));
    scene.cordon("a", true);
    scene.deploy(&[large("first")]);
    scene.cordon("a", false);
    assert_mentions(run(&scene, "operator --controllers=surge,idle").exits(2).stderr, "--idle-selector");
    let values = [
        "controllers={idle}",
        "idle.selector=pool=s",
        "idle.after=3s",
        "policy.settle=100ms",
        "policy.withdraw=100ms",
    ];
    let (observer, release) =
        (scene.observe(), Release::install(scene.sandbox.clone(), &[&values[..], &["replicas=0"]].concat()));
    let _operator = release.start(DECANT, &[]);

    let path = format!("{NODE_DRAINS}/idle-s-a");
    scene.await_condition(&path, "Drained");
    assert_eq!(
        (scene.pods_on("a").len(), observer.lowest_ready()["dns"], is_cordoned(&scene, "b")),
        (1, 1, false)
    );
    scene.deploy(&[large("second")]);
    assert_eq!(scene.pods_of("second")[0]["spec"]["nodeName"], "s-a");
    wait_until("the NodeDrain to go", || scene.client.try_get(&path).is_err());

    // Work that lands despite the cordon brings the node back too, and stays.
    scene.client.delete(&scene.path("deployments/second"));
    scene.await_condition(&path, "Drained");
    let pod = scene.add_pod("late", json!({"nodeName": "s-a"}));
    wait_until("the node to come back", || !is_cordoned(&scene, "a"));
    assert_eq!(uids(&scene.pods_of("late")), uids(&[pod]));
    let events =
        scene.client.list("/api/v1/namespaces/default/events?fieldSelector=reason%3DIdleNodeReturned");
    assert_mentions(json!(events), "is waiting, and fits on it");
}
