//! The chart's values, notes and hooks.

use std::process::Command;

use crate::support::*;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/decant/deployments/decant";

fn helm_with(scene: &Scene, arguments: &[&str], values: &Value) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    succeed(
        scene.sandbox.helm().args(arguments).args(["decant", CHART, "-n", "decant", "-f"]).arg(file.path()),
    )
}

fn rendered(values: &Value) -> Vec<Value> {
    let text = helm_with(&Scene::shared(), &["template", "--kube-version=1.34.0"], values);
    serde_saphyr::from_multiple(&text).unwrap()
}

#[test]
fn the_usual_values_reach_the_pods_and_the_notes_say_what_to_do_next() {
    let scene = alone();
    let digest = format!("sha256:{}", "0".repeat(64));
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["none"]}]});
    let node_affinity =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let values = json!({
        "image": {"digest": digest},
        "podLabels": {"team": "007", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"note": "a: {{ b }} # c"},
        "extraEnv": [{"name": "NO_PROXY", "value": "*"}],
        "affinity": {"nodeAffinity": node_affinity},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
        "serviceAccount": {"name": "robot", "annotations": {"role": "x"}},
        "dashboard": {"enabled": true},
    });
    let notes = helm_with(&scene, &["install", "--create-namespace"], &values);
    assert_mentions(&notes, "kubectl label namespace NAME decant.dev/enabled=true");

    let deployment = scene.client.get(DEPLOYMENT)["spec"].take();
    let (metadata, pod) = (&deployment["template"]["metadata"], &deployment["template"]["spec"]);
    assert_eq!(
        (&metadata["labels"]["team"], &metadata["labels"]["app.kubernetes.io/name"]),
        (&json!("007"), &json!("decant"))
    );
    assert_eq!(metadata["annotations"], values["podAnnotations"]);
    assert_eq!(pod["containers"][0]["image"], format!("decant@{digest}"));
    assert_eq!(pod["containers"][0]["env"], values["extraEnv"]);
    assert_eq!(pod["affinity"]["nodeAffinity"], node_affinity);
    assert!(pod["affinity"]["podAntiAffinity"].is_object());
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], deployment["selector"]);
    assert_eq!(
        scene.client.get("/api/v1/namespaces/decant/serviceaccounts/robot")["metadata"]["annotations"]["role"],
        "x"
    );
    let dashboard = scene.client.get("/api/v1/namespaces/decant/configmaps/decant-dashboard");
    assert_eq!(
        dashboard["data"]["decant.json"],
        std::fs::read_to_string(format!("{CHART}/files/dashboard.json")).unwrap()
    );
    // Its roles are bound to that account.
    Release::installed(scene.sandbox.clone()).start(DECANT, &[]).await_log("leading");
}

#[test]
fn the_monitoring_objects_take_labels_and_an_account_can_be_brought() {
    let objects = rendered(&json!({
        "monitoring": true,
        "podMonitor": {"labels": {"release": "a"}},
        "prometheusRule": {"labels": {"release": "b"}},
        "serviceAccount": {"create": false, "name": "ours"},
    }));
    let of_kind =
        |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind).map(|it| &it["metadata"]);
    let releases = ["PodMonitor", "PrometheusRule"]
        .map(|kind| of_kind(kind).next().unwrap()["labels"]["release"].clone());
    assert_eq!(releases, ["a", "b"]);
    assert!(of_kind("ServiceAccount").all(|metadata| metadata["annotations"]["helm.sh/hook"].is_string()));
}

#[test]
fn an_upgrade_that_reuses_older_values_gets_the_defaults() {
    let newer = [
        "podMonitor",
        "prometheusRule",
        "dashboard",
        "serviceAccount",
        "podAnnotations",
        "podLabels",
        "extraEnv",
        "affinity",
        "topologySpreadConstraints",
        "agent",
        "notify",
    ];
    let mut without: Value = newer.into_iter().map(|key| (key, Value::Null)).collect();
    without["monitoring"] = true.into();
    assert_eq!(rendered(&without), rendered(&json!({"monitoring": true})));
}

#[test]
fn turning_protect_off_removes_its_budgets_and_no_others() {
    let scene =
        on_a_in(alone(), &[App::deployment("bare", 1).annotated("decant.dev/protect", "true"), web()]);
    let release = Release::install(scene.sandbox.clone(), &["allNamespaces=true", "controllers={protect}"]);
    let operator = release.start(DECANT, &[]);
    let budgets = || {
        scene
            .client
            .list(&scene.path("poddisruptionbudgets"))
            .iter()
            .map(|it| name_of(it).to_owned())
            .collect::<Vec<_>>()
    };
    wait_until("the standing budget", || budgets() == ["decant-bare", "web"]);
    drop(operator);

    let upgrade = || {
        helm_with(
            &scene,
            &["upgrade", "--reuse-values", "--timeout=100s"],
            &json!({"controllers": ["surge"]}),
        )
    };
    std::thread::scope(|threads| {
        threads.spawn(upgrade);
        release.run_hook(Command::new(DECANT), "decant-unprotect");
    });
    assert_eq!(budgets(), ["web"]);
    // No later upgrade has a Job to wait for.
    upgrade();
}
