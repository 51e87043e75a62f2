//! What a script written for `kubectl drain` relies on.

use crate::support::*;

#[test]
fn what_kubectl_refuses_is_refused_before_anything_changes() {
    let scene = on_a(&[web().pod(json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}))]);
    scene.add_pod("bare", json!({"nodeName": scene.node_name("a")}));
    let before = scene.pods();
    let ran = drain(&scene, "--force=false").exits(3);
    assert_mentions(&ran.finding("pod-unmanaged", "blocking")["remedy"], "--force");
    assert_mentions(&ran.finding("pod-empty-dir", "blocking")["remedy"], "--delete-emptydir-data");
    assert_as_before(&scene, &before);
    assert!(!is_cordoned(&scene, "a"));

    let ran = drain(&scene, "--force --delete-emptydir-data=true --chunk-size 1").exits(0);
    ran.finding("pod-unmanaged", "warning");
    ran.finding("pod-empty-dir", "warning");
    assert!(scene.pods_on("a").is_empty());
}

#[test]
fn daemon_set_and_mirror_pods_stay_and_finished_pods_need_no_flag() {
    let scene = on_a(&[]);
    let (labels, on_a) = (json!({"app": "agent"}), json!({"nodeName": scene.node_name("a")}));
    let template = json!({"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({}))});
    scene.create("daemonsets", json!({"metadata": {"name": "agent"}, "spec": {"selector": {"matchLabels": labels}, "template": template}}));
    let mirror = json!({"name": "static", "annotations": {"kubernetes.io/config.mirror": "1"}});
    scene.create("pods", json!({"metadata": mirror, "spec": scene.pod_spec(on_a.clone())}));
    scene.behave("finished", Start::Never);
    scene.add_pod("finished", on_a);
    scene.patch("pods/finished/status", json!({"status": {"phase": "Succeeded"}}));
    await_pod_on(&scene, "a", "agent");
    assert_eq!(drain(&scene, "").exits(0).subjects("evicted"), ["finished"]);
    assert_eq!(scene.pods_on("a").len(), 2);
}

#[test]
fn a_pod_selector_narrows_the_drain() {
    let scene = on_a(&[web(), App::deployment("api", 1)]);
    drain(&scene, "--pod-selector app!=api").exits(0);
    assert_eq!(uids(&scene.pods_on("a")), uids(&scene.pods_of("api")));
}

#[test]
fn disable_eviction_passes_budgets_and_still_starts_the_replacement_first() {
    let scene = on_a(&[App::deployment("web", 1).min_available(5)]);
    let observer = scene.observe();
    drain(&scene, "--disable-eviction").exits(0);
    assert_eq!(observer.lowest_ready()["web"], 1);
}

#[test]
fn a_dry_run_prints_the_plan_and_changes_nothing() {
    let scene = on_a(&[web()]);
    let before = scene.pods();
    for flag in ["--dry-run", "--dry-run=server"] {
        assert_eq!(run(&scene, &format!("drain @a {flag}")).exits(0).stdout, run(&scene, "plan @a").stdout);
    }
    assert_as_before(&scene, &before);
    assert!(!is_cordoned(&scene, "a"));
}

#[test]
fn a_dry_run_blocks_where_max_extra_pods_is_below_a_surge() {
    // Its budget opens only with two extra pods.
    let scene = on_a(&[App::deployment("web", 1).min_available(2).annotated(SURGE, "scale")]);

    run(&scene, "drain @a --dry-run").exits(0);
    let ran = run(&scene, "drain @a --dry-run --max-extra-pods 1").exits(3);

    assert_mentions(&ran.stdout, "extra-pod-limit");
}

#[test]
fn bad_input_gives_one_message_and_changes_nothing() {
    let scene = on_a(&[web()]);
    for (line, code, message) in [
        ("drain @a nowhere", 1, "there is no node named nowhere"),
        ("drain -l nobody=has-this", 1, "no node has the labels nobody=has-this"),
        ("drain -l a=b=c", 2, "\"a=b=c\" is not a label requirement"),
        ("drain --selector=", 2, "an empty selector would match every node"),
        ("drain @a --timeout 5", 2, "\"5\" is not a duration"),
        ("drain @a -l pool", 2, "cannot be used with"),
        ("drain pod/web", 2, "expected NAME or node/NAME"),
        ("drain @a --context other", 1, "no context named \"other\""),
        ("drain @a --kubeconfig /no/such/file", 1, "cannot use kubeconfig /no/such/file"),
    ] {
        let ran = run(&scene, line).exits(code);
        assert_mentions(&ran.stderr, message);
        assert_eq!((ran.stdout.as_str(), ran.stderr.matches("error:").count()), ("", 1));
    }
    assert!(!is_cordoned(&scene, "a"));
}
