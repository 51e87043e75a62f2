//! Proxies and load balancers for which a withdrawal does nothing, or does harm.

use crate::support::*;

fn is_withdrawn_first(scene: &Scene) -> (bool, Value) {
    let ran = drain(scene, "").exits(0);
    (!ran.subjects("withdrawn").is_empty(), ran.summary())
}

fn with_cilium(tag: &str, app: App) -> Scene {
    let scene = on_a(&[app]);
    let labels = json!({"app": "cilium"});
    let agent =
        json!({"name": "cilium-agent", "image": format!("registry.example:5000/cilium/cilium:{tag}")});
    let template =
        json!({"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({"containers": [agent]}))});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    scene.create("daemonsets", json!({"metadata": {"name": "cilium"}, "spec": spec}));
    scene.await_ready("cilium", 2);
    scene
}

#[test]
fn no_pod_is_withdrawn_under_an_old_cilium_unless_its_owner_asks() {
    let scene = with_cilium("v1.17.6", web());
    let snapshot = run(&scene, "snapshot").exits(0).stdout;
    assert!(!snapshot.contains("registry.example"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, snapshot).unwrap();
    let plan = report(&scene, &format!("plan @a -f {}", file.path().display()), 0);
    assert_mentions(&finding(planned(&plan, "web"), "no-prestop", "info")["message"], "Cilium");

    let (is_withdrawn, summary) = is_withdrawn_first(&scene);
    assert!(!is_withdrawn);
    assert_mentions(&finding(&summary, "no-prestop", "info")["message"], "Cilium");
    assert!(is_withdrawn_first(&with_cilium("v1.19.1", web())).0);
    assert!(is_withdrawn_first(&with_cilium("v1.17.6", web().annotated("decant.dev/withdraw", "100ms"))).0);
}

#[test]
fn nor_under_an_old_linkerd() {
    for (version, is_withdrawn) in [("stable-2.14.10", false), ("edge-25.4.4", true)] {
        let metadata = json!({"annotations": {"linkerd.io/proxy-version": version}});
        let scene = on_a(&[web().spec(json!({"template": {"metadata": metadata}}))]);
        assert_eq!(is_withdrawn_first(&scene).0, is_withdrawn, "{version}");
    }
}

#[test]
fn a_load_balancers_target_with_no_pre_stop_is_warned_of_by_the_plan_the_forecast_and_the_drain() {
    for gate in ["cloud.google.com/load-balancer-neg-ready", "target-health.elbv2.k8s.aws/k8s-shop-web-1"] {
        let scene = on_a(&[web().pod(json!({"readinessGates": [{"conditionType": gate}]}))]);
        finding(planned(&report(&scene, "plan @a", 0), "web"), "no-prestop", "warning");
        let forecast = report(&scene, "forecast @a -n @ --plays 1", 0);
        finding(&forecast["workloads"][0], "no-prestop", "warning");
        assert_mentions(
            &drain(&scene, "").exits(0).finding("no-prestop", "warning")["message"],
            "load balancer",
        );
    }
}
