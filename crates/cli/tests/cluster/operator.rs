//! The operator, with the chart's arguments and ServiceAccount, helping drains that others start.

use std::sync::Arc;

use crate::support::*;

/// One operator for these tests, in a control plane of its own.
static OPERATOR: Shared<(Release, Replica)> = Shared::new(|| {
    let release = Release::install(
        Sandbox::start().unwrap(),
        &["policy.settle=100ms", "policy.withdraw=100ms", "leavingTaints={example.com/retiring}"],
    );
    let replica = release.start(DECANT, &[]);
    replica.await_log("leading");
    Arc::new((release, replica))
});

fn silent_scene() -> Scene {
    Scene::numbered(OPERATOR.get().0.sandbox.clone())
}

fn enabled(apps: &[App]) -> Scene {
    let scene = on_a_in(silent_scene(), apps);
    label_namespace(&scene, ENABLED, Some("true"));
    scene
}

/// Waits for the EvictionAutoScaler to pass the test.
#[track_caller]
fn await_scaler(scene: &Scene, name: &str, test: impl Fn(&Value) -> bool) -> Value {
    wait_for("the EvictionAutoScaler", || {
        scene.client.try_get(&scene.path(&format!("evictionautoscalers/{name}"))).ok().filter(&test)
    })
}

fn has_reason(reason: &str) -> impl Fn(&Value) -> bool {
    move |scaler| {
        scaler["status"]["conditions"].as_array().into_iter().flatten().any(|it| it["reason"] == reason)
    }
}

fn mixed_apps() -> Scene {
    let apps = [
        web(),
        App::deployment("autoscaled", 1).min_available(1).annotated(SURGE, "scale"),
        App::deployment("handed", 1).min_available(1),
        App::stateful_set("db", 1).min_available(1).annotated(SURGE, "scale"),
    ];
    let scene = enabled(&apps);
    ["autoscaled", "handed"].iter().for_each(|name| add_hpa(&scene, name, (1, 4)));
    scene
}

#[track_caller]
fn assert_moved_unharmed(scene: &Scene, observer: &Observer) {
    for workload in ["statefulsets/db", "deployments/web", "deployments/autoscaled", "deployments/handed"] {
        await_unscaled(scene, workload, 1);
    }
    assert_eq!(scene.get("horizontalpodautoscalers/autoscaled")["spec"]["minReplicas"], 1);
    assert_eq!(
        (scene.pods_on("a").len(), Vec::from_iter(observer.lowest_ready().into_values())),
        (0, vec![1; 4])
    );
}

#[test]
fn plain_kubectl_drain_finishes() {
    let scene = mixed_apps();
    let observer = scene.observe();
    kubectl_drain(&scene, &[]);
    assert_moved_unharmed(&scene, &observer);

    assert_eq!(await_event(&scene, "HandedOver")["involvedObject"]["kind"], "Deployment");
    await_scaler(&scene, "db", |it| {
        it["status"]["lastEviction"]["pod"] == "db-0" && it["status"]["extraPods"] == 0
    });
    let table = succeed(scene.sandbox.kubectl().args(["get", "eas", "web", "-n", &scene.name]));
    ["TARGETS", "LAST EVICTION", "Deployment/web", "Watching"]
        .iter()
        .for_each(|part| assert_mentions(&table, part));
    for method in ["handover", "scale"] {
        assert!(
            OPERATOR.get().1.metric(&format!("decant_moves_total{{method=\"{method}\",outcome=\"moved\"}}"))
                >= 2.0
        );
    }
}

#[test]
fn karpenters_taint_is_enough_and_a_stateful_sets_eviction_is_left_to_it() {
    let scene = mixed_apps();
    let observer = scene.observe();
    scene.client.patch(
        &scene.node_path("a"),
        &json!({"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}}),
    );
    wait_until("all but db-0 to leave", || {
        scene.pods_on("a").len() == 1 && scene.budget_status("db")["disruptionsAllowed"] == 1
    });
    await_scaler(&scene, "db", |it| {
        it["status"]["moves"][0]["method"] == "scale" && it["status"]["extraPods"] == 1
    });
    wait_until("the Deployment's surge to end", || {
        !scene.get("replicasets").to_string().contains("decant.dev/scale")
    });
    assert!(is_ready(&scene.pods_on("a")[0]));
    evict(&scene, "db-0", false).unwrap();
    assert_moved_unharmed(&scene, &observer);
}

#[test]
fn each_budget_has_a_scaler_that_follows_its_selector_and_comes_back() {
    let scene = enabled(&[web(), App::stateful_set("db", 1), App::deployment("asleep", 0)]);
    let first = await_scaler(&scene, "web", has_reason("OneTarget"));
    assert_eq!(first["spec"], json!({"targetKind": "Deployment", "targetName": "web"}));
    assert_eq!(
        first["metadata"]["ownerReferences"][0]["uid"],
        scene.get("poddisruptionbudgets/web")["metadata"]["uid"]
    );
    let select = |apps: &[&str]| {
        let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
        scene.patch("poddisruptionbudgets/web", json!({"spec": {"selector": selector}}));
    };
    select(&["db", "web"]);
    assert_eq!(
        await_scaler(&scene, "web", has_reason("SeveralTargets"))["status"]["targets"],
        json!(["Deployment/web", "StatefulSet/db"])
    );
    select(&["nothing"]);
    assert_eq!(await_scaler(&scene, "web", has_reason("NoTarget"))["spec"], json!({}));
    select(&["asleep"]);
    await_scaler(&scene, "web", |it| it["spec"]["targetName"] == "asleep");

    scene.client.delete(&scene.path("evictionautoscalers/web"));
    await_scaler(&scene, "web", |it| it["metadata"]["uid"] != first["metadata"]["uid"]);
    label_namespace(&scene, ENABLED, None);
    wait_until("it to go with the label", || {
        scene.client.list(&scene.path("evictionautoscalers")).is_empty()
    });
}

#[test]
fn each_of_several_targets_is_served() {
    let scene = enabled(&[App::deployment("one", 1), App::deployment("two", 1)]);
    scene.add_budget("both", "", json!({"minAvailable": 2, "selector": {}}));
    await_scaler(&scene, "both", has_reason("SeveralTargets"));
    let observer = scene.observe();
    scene.cordon("a", true);
    wait_until("both to move", || scene.pods_on("a").is_empty());
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [1, 1]);
}

#[test]
fn a_users_own_scaler_opts_one_budget_in_and_is_never_rewritten() {
    let scene = on_a_in(silent_scene(), &[web(), App::deployment("other", 1).min_available(1)]);
    let scaler = |spec: Value| json!({"apiVersion": "decant.dev/v1alpha1", "kind": "EvictionAutoScaler", "metadata": {"name": "web"}, "spec": spec});
    let refusal = scene
        .client
        .try_post(&scene.path("evictionautoscalers"), &scaler(json!({"targetName": "web"})))
        .unwrap_err();
    assert_mentions(refusal.message, "go together");
    scene.create("evictionautoscalers", scaler(json!({})));
    scene.client.patch(
        &scene.node_path("a"),
        &json!({"spec": {"taints": [{"key": "example.com/retiring", "effect": "NoSchedule"}]}}),
    );
    let moved = await_scaler(&scene, "web", |it| it["status"]["lastEviction"].is_object());
    assert_eq!((&moved["spec"], &moved["metadata"]["generation"]), (&json!({}), &json!(1)));
    assert!(!is_handed_over(&scene.pods_of("other")[0]) && scene.pods_of("other").len() == 1);
    scene.patch(
        "evictionautoscalers/web",
        json!({"spec": {"targetKind": "Deployment", "targetName": "typo"}}),
    );
    await_scaler(&scene, "web", has_reason("TargetNotFound"));
}

#[test]
fn a_move_is_given_up_when_its_marker_or_its_permission_goes() {
    type Withdraw = fn(&Scene);
    let withdrawals: [Withdraw; 4] = [
        |scene| scene.cordon("a", false),
        |scene| label_namespace(scene, ENABLED, Some("false")),
        |scene| _ = scene.patch("evictionautoscalers/web", json!({"spec": {"suspend": true}})),
        |scene| {
            _ = scene.client.patch(
                &scene.node_path("a"),
                &json!({"metadata": {"annotations": {"decant.dev/skip": "true"}}}),
            )
        },
    ];
    for withdraw in withdrawals {
        let scene = enabled(&[web()]);
        scene.behave("web", Start::Unready);
        let before = scene.pods();
        scene.cordon("a", true);
        await_pod_on(&scene, "b", "web");
        withdraw(&scene);
        wait_until("the move to be undone", || {
            scene.pods().len() == 1 && scene.pods()[0]["metadata"]["annotations"].is_null()
        });
        assert_as_before(&scene, &before);
    }
}

#[test]
fn decant_drain_beside_the_operator_makes_one_replacement_for_each_pod() {
    let scene = enabled(&[App::deployment("web", 3).min_available(3)]);
    await_scaler(&scene, "web", has_reason("Watching"));
    let observer = scene.observe();
    scene.cordon("a", true);
    drain(&scene, "").exits(0);
    assert_eq!((observer.created("web"), observer.lowest_ready()["web"]), (3, 3));
}

#[test]
fn a_bad_annotation_and_a_forbidden_write_hold_up_nothing_else() {
    let scene = enabled(&[
        web(),
        App::deployment("misspelt", 1).min_available(1).annotated(SURGE, "yes"),
        App::deployment("guarded", 1).min_available(1),
    ]);
    assert_mentions(&await_event(&scene, "BadAnnotation")["message"], "its annotation decant.dev/surge is");
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let hook = json!({
        "name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": [rule],
        "clientConfig": {"service": {"namespace": scene.name, "name": "absent"}}, "objectSelector": {"matchLabels": {"app": "guarded"}},
    });
    let hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    scene.client.post(hooks, &json!({"metadata": {"name": scene.name}, "webhooks": [hook]}));
    let guarded = name_of(&scene.pods_of("guarded")[0]).to_owned();
    wait_until("the webhook to refuse", || {
        let mut label = scene.sandbox.kubectl();
        !label
            .args(["-n", &scene.name, "label", "pod", &guarded, "a=b", "--dry-run=server"])
            .output()
            .unwrap()
            .status
            .success()
    });

    scene.cordon("a", true);
    wait_until("web to move", || scene.pods_on("a").len() == 2);
    await_scaler(&scene, "misspelt", has_reason("NeedsAttention"));
    wait_until("the refusal to be logged", || {
        OPERATOR.get().1.log().iter().any(|line| line["object"].to_string().contains(&guarded))
    });
    assert!(OPERATOR.get().1.metric("decant_blocked_pods") >= 1.0 && scene.pods().len() == 3);
}

#[test]
fn a_target_kind_may_be_written_in_any_letter_case() {
    let scene = on_a_in(silent_scene(), &[web()]);
    let spec = json!({"targetKind": "deployment", "targetName": "web"});
    let scaler = json!({"apiVersion": "decant.dev/v1alpha1", "kind": "EvictionAutoScaler", "metadata": {"name": "web"}, "spec": spec});
    scene.create("evictionautoscalers", scaler);
    await_scaler(&scene, "web", has_reason("Watching"));
    kubectl_drain(&scene, &[]);
}

/// Against a kind of a ScaledObject's shape, defined after the operator started.
#[test]
fn kedas_floor_is_raised_and_made_absent_again_even_when_the_workload_goes() {
    let scene = enabled(&[web().annotated(SURGE, "scale")]);
    let objects = define_kind_in(&scene, ("keda.sh", "v1alpha1"), "ScaledObject", false);
    let (spec, path) = (json!({"scaleTargetRef": {"name": "web"}}), format!("{objects}/web"));
    let metadata = json!({"name": "web", "annotations": {"autoscaling.keda.sh/paused": "true"}});
    let object = scene.client.post(&objects, &json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": spec}));
    add_hpa(&scene, "web", (1, 4));
    scene.patch(
        "horizontalpodautoscalers/web",
        json!({"metadata": {"ownerReferences": controlled_by(&object)}}),
    );
    await_scaler(&scene, "web", has_reason("Watching"));
    scene.behave("web", Start::Unready);
    scene.cordon("a", true);
    await_scaler(&scene, "web", |it| it["status"].to_string().contains("it is paused"));

    scene.client.patch(&path, &json!({"metadata": {"annotations": null}}));
    await_pod_on(&scene, "b", "web");
    assert_eq!(scene.client.get(&path)["spec"]["minReplicaCount"], 2);
    assert_eq!(scene.get("horizontalpodautoscalers/web")["spec"]["minReplicas"], 1);
    scene.client.delete(&scene.path("deployments/web"));
    wait_until("the floor's mark to go", || scene.client.get(&path)["metadata"]["annotations"].is_null());
    assert_eq!(scene.client.get(&path)["spec"], spec);
}
