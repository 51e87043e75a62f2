//! Other people's controllers, each played by the test as its source says that it behaves.

use std::sync::mpsc;

use crate::support::*;

fn pod_on_a(scene: &Scene, name: &str, owners: Value) -> Value {
    let metadata = json!({"name": name, "labels": {"app": "agent"}, "ownerReferences": owners});
    scene.create(
        "pods",
        json!({"metadata": metadata, "spec": scene.pod_spec(json!({"nodeName": scene.node_name("a")}))}),
    )
}

/// longhorn/longhorn#3459
#[test]
fn a_per_node_pod_that_is_put_back_is_evicted_once_and_then_left() {
    for has_owner in [true, false] {
        let scene = on_a(&[web()]);
        let owners = has_owner
            .then(|| controlled_by(&scene.create("configmaps", json!({"metadata": {"name": "manager"}}))));
        let first = pod_on_a(&scene, "agent-1", json!(owners));
        scene.await_ready("agent", 1);
        scene.behave("agent", Behaviour { stop: None, ..Behaviour::default() });

        let running = start_drain(&scene, "--force");
        wait_until("the eviction", || is_terminating(&scene.get("pods/agent-1")));
        let second = pod_on_a(&scene, "agent-2", json!(owners));
        scene.client.delete(&scene.path(&format!("pods/{}?gracePeriodSeconds=0", name_of(&first))));
        let ran = running.finish().exits(0);
        assert_eq!(ran.finding("pod-recreated", "warning")["object"]["name"], "agent-2");
        assert_eq!(uids(&scene.pods_on("a")), uids(&[second]));
    }
}

/// awslabs/mountpoint-s3-csi-driver#607
#[test]
fn a_bare_pod_stays_for_as_long_as_any_other_pod_does() {
    let scene = on_a(&[App::stateful_set("app", 1)]);
    pod_on_a(&scene, "mounter", Value::Null);
    scene.await_ready("agent", 1);

    let plan = report(&scene, "plan @a --force --downtime never", 3);
    assert_eq!(planned(&plan, "mounter")["action"], "evict");
    assert_eq!(drain(&scene, "--force --downtime never").exits(3).subjects("evicted"), [""; 0]);

    scene.behave("app", Behaviour { stop: Some(std::time::Duration::from_secs(1)), ..Behaviour::default() });
    let running = start_drain(&scene, "--force");
    running.await_output("\"type\":\"evicted\"");
    wait_until("the mounter's eviction", || {
        scene.client.try_get(&scene.path("pods/mounter")).map_or(true, |pod| is_terminating(&pod))
    });
    assert!(scene.pods_on("a").iter().all(|pod| name_of(pod) != "app-0"));
    running.finish().exits(0);
}

/// foriequal0/pod-graceful-drain#31
#[test]
fn an_eviction_that_a_webhook_takes_over_is_waited_for() {
    let scene = on_a(&[App::deployment("web", 1).recreate()]);
    let old = format!("pods/{}", name_of(&scene.pods()[0]));
    let (asked, evictions) = mpsc::channel();
    let server = Server::tls(move |_: &str, body: &[u8]| {
        let request = serde_json::from_slice::<Value>(body).unwrap()["request"].take();
        asked.send(request["name"].clone()).unwrap();
        let patch = json!([{"op": "add", "path": "/deleteOptions", "value": {"dryRun": ["All"]}}]);
        let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": base64(&patch.to_string())});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            .to_string()
            .into()
    });
    register_for_evictions(&scene, "mutatingwebhookconfigurations", &server);
    wait_until("the webhook to be called", || {
        evict(&scene, "nobody", true).is_err() && evictions.try_recv().is_ok()
    });

    let running = start_drain(&scene, "");
    running.await_output("\"type\":\"evicted\"");
    scene.patch(&old, json!({"metadata": {"labels": null, "ownerReferences": null}}));
    await_pod_on(&scene, "b", "web");
    running.await_output("\"type\":\"waiting\"");
    scene.client.delete(&scene.path(&old));
    assert!(!running.finish().exits(0).stdout.contains("pod-unmanaged"));
    assert_eq!(evictions.try_iter().filter(|name| name != "nobody").count(), 1);
}

#[test]
fn a_pod_whose_daemon_set_is_gone_needs_force_as_in_kubectl() {
    let scene = on_a_in(alone(), &[]);
    // The garbage collector would take the pod.
    scene.sandbox.stop("kube-controller-manager");
    let gone =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "gone", "uid": "gone"}});
    pod_on_a(&scene, "orphan", controlled_by(&gone));
    scene.await_ready("agent", 1);

    let kubectl = |flags: &str| {
        Running::start(real_kubectl(
            &scene,
            &format!("drain @a --ignore-daemonsets --dry-run=client {flags}"),
        ))
        .finish()
    };
    kubectl("").exits(1);
    assert_mentions(kubectl("--force").exits(0).stdout, "evicting pod s/orphan");
    finding(planned(&report(&scene, "plan @a", 3), "orphan"), "pod-unmanaged", "blocking");
    assert_mentions(
        &drain(&scene, "").exits(3).finding("pod-unmanaged", "blocking")["message"],
        "DaemonSet gone is gone",
    );
    assert_eq!(drain(&scene, "--force").exits(0).subjects("evicted"), ["orphan"]);
}

/// kubernetes/autoscaler#5938
#[test]
fn a_scale_up_for_a_pod_of_another_namespace_counts_until_that_pod_has_a_node() {
    let scene = on_a_in(alone(), &[App::deployment("web", 2).max_surge(2)]);
    scene.cordon("b", true);
    let other = Scene::new(scene.sandbox.clone(), "other");
    let promise_a_node = |name: &str, selector: Value| {
        let spec = json!({"nodeSelector": selector, "containers": [{"name": "main", "image": "app:1"}]});
        let pod =
            other.create("pods", json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec}));
        let subject =
            json!({"kind": "Pod", "namespace": "other", "name": name, "uid": pod["metadata"]["uid"]});
        other.create("events", json!({"metadata": {"name": name}, "involvedObject": subject, "reason": "TriggeredScaleUp", "type": "Normal"}));
    };
    promise_a_node("pending", json!({"disk": "fast"}));
    // Its node could never take a pod of this scene, so it holds nothing up.
    promise_a_node("elsewhere", json!({"pool": "another"}));

    let flags = "--room-timeout 100ms --downtime any";
    let running = start_drain(&scene, flags);
    running.await_output("cannot be scheduled");
    let has_evicted = || uids(&scene.pods_on("a")).len() < 2;
    allow_time_for(std::time::Duration::from_secs(3), has_evicted);
    assert!(!has_evicted());
    other.add_node_with("new", json!({"metadata": {"labels": {"disk": "fast"}}}));
    other.await_ready("pending", 1);
    running.finish().exits(0).finding("no-room", "warning");
}

#[test]
fn kedas_pauses_are_obeyed_and_its_copy_of_our_mark_is_removed() {
    let scene = on_a_in(alone(), &[web().annotated(SURGE, "scale")]);
    let objects = define_kind_in(&scene, ("keda.sh", "v1alpha1"), "ScaledObject", false);
    let spec = json!({"scaleTargetRef": {"name": "web"}, "minReplicaCount": 0});
    let object = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "web"}, "spec": spec});
    let object = scene.client.post(&objects, &object);
    let path = format!("{objects}/web");
    let hpa = "horizontalpodautoscalers/web";
    add_hpa(&scene, "web", (1, 4));
    scene.patch(hpa, json!({"metadata": {"ownerReferences": controlled_by(&object)}}));

    for (pause, value, status) in [
        ("paused", "True", 3),
        ("paused-scale-out", "1", 3),
        ("paused", "false", 0),
        ("paused-scale-in", "true", 0),
    ] {
        let key = format!("autoscaling.keda.sh/{pause}");
        scene.client.patch(&path, &json!({"metadata": {"annotations": {&key: value}}}));
        assert_eq!(report(&scene, "plan @a", status).to_string().contains("surge-limited"), status == 3);
        scene.client.patch(&path, &json!({"metadata": {"annotations": null}}));
    }

    // KEDA rewrites its HPA, annotations and all, only when the spec differs.
    let changes = scene.client.changes(objects);
    let running = start_drain(&scene, "");
    for minimum in [2, 0] {
        let (_, seen) = changes
            .iter()
            .find(|(_, it)| {
                it["spec"]["minReplicaCount"] == minimum && it["metadata"]["annotations"].is_object()
            })
            .unwrap();
        let copy = json!({"metadata": {"annotations": seen["metadata"]["annotations"]}, "spec": {"minReplicas": i32::max(minimum, 1)}});
        scene.patch(hpa, copy);
    }
    assert_eq!(running.finish().exits(0).subjects("refused"), [""; 0]);
    await_unscaled(&scene, "deployments/web", 1);
    assert_eq!(scene.client.get(&path)["spec"], spec);
}

#[test]
fn an_owner_whose_scale_has_no_count_is_named_in_a_finding() {
    let scene = on_a(&[]);
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "uncounted"}, "spec": {}});
    let gadget = scene.client.post(&define_kind(&scene, "Gadget", true), &gadget);
    pod_on_a(&scene, "agent", json!(controlled_by(&gadget)));
    scene.await_ready("agent", 1);
    let plan = report(&scene, "plan @a --downtime never", 3);
    assert_mentions(planned(&plan, "agent")["findings"].to_string(), "no replica count");
    let ran = drain(&scene, "--downtime never").exits(3);
    assert_eq!(ran.finding("last-ready-pod", "blocking")["object"]["name"], "uncounted");
}
