//! Who may run hooks, and what the gate does for a StatefulSet's member. Only real nodes can run a hook.

use crate::support::*;
use crate::{gate, lint};

const BEFORE_EVICTION: &str = "decant.dev/before-eviction";

fn database() -> App {
    App::stateful_set("db", 3)
        .max_unavailable(1)
        .with_service()
        .annotated(BEFORE_EVICTION, r#"["step", "down now"]"#)
}

#[test]
fn hooks_that_nobody_has_allowed_stop_a_drain_before_its_cordon_and_reports_say_what_would_run() {
    let scene = on_a(&[database()]);
    scene.patch("pods/db-0", json!({"metadata": {"labels": {"role": "primary"}}}));
    let refusal = drain(&scene, "").exits(3).finding("hooks-not-allowed", "blocking");
    assert_mentions(&refusal["message"], "before-eviction `step 'down now'`");
    assert_mentions(&refusal["remedy"], "--hooks");
    assert_mentions(run(&scene, "roll @a @b").exits(3).stdout, "hooks-not-allowed");
    assert!(!is_cordoned(&scene, "a"));

    finding(planned(&report(&scene, "plan @a", 3), "db"), "hooks-not-allowed", "blocking");
    let plan = report(&scene, "plan @a --hooks", 0);
    let leader = &plan["nodes"][0]["pods"][0];
    assert_eq!(
        (&leader["leader"], &leader["hooks"]["beforeEviction"]),
        (&json!(true), &json!(["step", "down now"]))
    );
    assert_eq!(plan["nodes"][0]["elections"], 1);
    assert_mentions(run(&scene, "plan @a --hooks").stdout, "db-0, with 1 election");
    let forecast = &report(&scene, "forecast @a --hooks --plays 1", 0)["workloads"][0];
    assert_eq!((&forecast["leader"], &forecast["elections"]), (&json!("db-0"), &json!(1)));

    let ran = drain(&scene, "--downtime any").exits(0);
    ran.finding("hooks-not-allowed", "warning");
    assert_eq!(ran.subjects("evicted"), ["db-1", "db-2", "db-0"]);
}

#[test]
fn a_hook_that_is_forbidden_keeps_its_pod_at_once_and_a_handover_is_undone() {
    let scene = on_a(&[web().annotated(BEFORE_EVICTION, r#"["sync"]"#)]);
    let (before, observer) = (scene.pods(), scene.observe());
    let user = format!("{}-user", scene.name);
    grant(&scene, &user, &["list", "watch", "patch", "delete", "update"], &["*"]);
    grant(&scene, &user, &["get"], &["pods", "nodes", "deployments", "replicasets", "poddisruptionbudgets"]);
    grant(&scene, &user, &["create"], &["pods/eviction", "events"]);
    let failure = drain(&scene, &format!("--hooks --as {user}")).exits(3).finding("hook-failed", "blocking");
    assert_mentions(&failure["message"], "was forbidden");
    assert_mentions(&failure["remedy"], "pods/exec");
    assert_as_before(&scene, &before);
    assert_eq!(observer.lowest_ready()["web"], 1);
}

#[test]
fn the_gate_withdraws_each_member_and_leaves_its_eviction_to_kubectl_though_its_hook_may_not_run() {
    let (_operator, scene) = gate::alone_with(&["--hooks"], &[database()]);
    let (before, observer) = (scene.pods(), scene.observe());
    let changes = scene.client.changes(scene.path("pods"));
    kubectl_drain(&scene, &[]);
    scene.await_ready("db", 3);

    let seen: Vec<Value> = changes.try_iter().map(|(_, pod)| pod).collect();
    for member in &before {
        let own = || seen.iter().filter(|pod| pod["metadata"]["uid"] == member["metadata"]["uid"]);
        assert!(own().any(|pod| pod["metadata"]["annotations"].to_string().contains("was forbidden")));
        assert!(own().take_while(|pod| !is_terminating(pod)).last().is_some_and(is_withdrawn));
    }
    // An eviction of Decant's own would have let kubectl's next try hit the new pod.
    assert_eq!((observer.created("db"), observer.lowest_ready()["db"]), (3, 2));
}

#[test]
fn the_chart_grants_exec_only_in_its_namespaces_and_the_gate_holds_a_failing_hook_until_its_timeout() {
    let scene = alone();
    let values = ["controllers={gate}", "policy.readyTimeout=4s", "hooks.namespaces={s}"];
    let (release, [listen, register]) = (Release::install(scene.sandbox.clone(), &values), gate_flags());
    let may_exec = |namespace: &str| {
        let attributes =
            json!({"verb": "get", "resource": "pods", "subresource": "exec", "namespace": namespace});
        let review = json!({"spec": {"user": "system:serviceaccount:decant:decant", "resourceAttributes": attributes}});
        scene.client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
            == true
    };
    wait_until("the Role to take effect", || may_exec("s"));
    assert!(!may_exec("default"));

    let operator = release.start(DECANT, &[&listen, &register]);
    let scene = gate::gated_in(scene, &operator, &[database()]);
    wait_until("the refusal to name the hook", || {
        evict(&scene, "db-0", false)
            .unwrap_err()
            .message
            .contains("before-eviction in pod db-0 could not be started")
    });
    wait_until("the gate to open", || evict(&scene, "db-0", false).is_ok());
}

#[test]
fn lint_finds_a_hook_that_cannot_be_read_or_does_not_count() {
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let in_template = json!({"spec": {"template": annotated(BEFORE_EVICTION, r#"["sync"]"#)}});
    for (change, expected) in [
        (annotated(BEFORE_EVICTION, r#"["sync"]"#), None),
        (annotated(BEFORE_EVICTION, "sync"), Some("blocking bad-annotation x")),
        (annotated("decant.dev/health-check", "[]"), Some("blocking bad-annotation x")),
        (annotated("decant.dev/leader-selector", "a b"), Some("warning bad-annotation x")),
        (in_template, Some("warning bad-annotation x")),
    ] {
        for kind in ["StatefulSet", "Deployment"] {
            let findings = lint::outline(&lint::workload(kind, 3, change.clone()).to_string(), "decant");
            let found = findings.iter().find(|it| it.contains("bad-annotation"));
            assert_eq!(found.map(String::as_str), expected, "{kind} with {change}");
        }
    }
}
