//! Decant killed, doubled, timed out, or cut off from its API server.

use std::time::{Duration, Instant};

use crate::support::*;

const INTENT: &str = "decant.dev/evicting";

#[test]
fn a_timeout_hands_pods_back() {
    let scene = on_a(&[web()]);
    let before = scene.pods();
    let (running, _) = drain_midway(&scene, "--timeout 8s");
    running.finish().exits(3).finding("timed-out", "blocking");
    assert_as_before(&scene, &before);
}

#[test]
fn after_a_kill_another_drain_finishes_the_same_move() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    let (running, replacement) = drain_midway(&scene, "");
    drop(running);
    let again = start_drain(&scene, "");
    scene.set_ready(&replacement, true);
    again.finish().exits(0);
    assert_eq!((observer.lowest_ready()["web"], observer.created("web"), scene.pods().len()), (1, 1, 1));
}

#[test]
fn after_a_kill_restore_undoes_everything_even_with_a_mangled_mark() {
    let scene = on_a_in(alone(), &[web(), App::deployment("api", 2).max_surge(2)]);
    scene.add_node_with("next", json!({"spec": {"taints": [{"key": "theirs", "effect": "NoSchedule"}]}}));
    scene.behave("api", Start::Unready);
    let (before, observer) = (scene.pods(), scene.observe());
    let (running, _) = drain_midway(&scene, "@next");
    wait_until("every handover", || scene.pods_on("a").iter().all(is_handed_over));
    drop(running);
    let mangled = format!("pods/{}", name_of(&before[0]));
    let annotations = json!({"decant.dev/move": "{", "cluster-autoscaler.kubernetes.io/safe-to-evict": null});
    scene.patch(&mangled, json!({"metadata": {"annotations": annotations}}));

    run(&scene, "restore --all").exits(0);
    assert_as_before(&scene, &before);
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [2, 1]);
    assert!(!is_cordoned(&scene, "a"));
    let nodes = scene.client.list("/api/v1/nodes");
    assert!(nodes.iter().all(|node| {
        !json!([node["spec"], node["metadata"]["annotations"]]).to_string().contains("decant.dev")
    }));
}

#[test]
fn two_drains_of_one_node_make_one_replacement_for_each_pod() {
    let scene = on_a(&[App::deployment("web", 3), App::deployment("api", 2).max_unavailable(1).max_surge(2)]);
    let observer = scene.observe();
    [start_drain(&scene, ""), start_drain(&scene, "")]
        .into_iter()
        .for_each(|running| drop(running.finish().exits(0)));
    assert_eq!((observer.created("web"), observer.created("api")), (3, 2));
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [2, 3]);
}

#[test]
fn a_drain_survives_a_restart_of_the_api_server() {
    let scene = on_a_in(alone(), &[App::deployment("web", 1)]);
    let (running, replacement) = drain_midway(&scene, "");
    scene.sandbox.stop("kube-apiserver");
    running.await_output("cannot watch");
    scene.sandbox.launch("kube-apiserver").unwrap();
    scene.set_ready(&replacement, true);
    running.finish().exits(0);
    assert_eq!(uids(&scene.pods()), uids(&[replacement]));
}

#[test]
fn a_source_that_was_readable_and_is_forbidden_for_a_moment_is_only_behind() {
    let scene = on_a(&[web()]);
    let proxy = Proxy::start(&scene.sandbox);
    let (running, replacement) =
        drain_midway(&scene, &format!("--kubeconfig {}", proxy.kubeconfig().display()));
    let refusals = ["pods", "nodes", "replicasets"].map(|it| proxy.refuse(Requests::watch(it), 403, 2));
    proxy.close_connections();
    wait_until("each to be refused", || refusals.iter().all(|refusal| refusal.hits() == 2));
    scene.set_ready(&replacement, true);
    running.finish().exits(0);
    assert_eq!(uids(&scene.pods()), uids(&[replacement]));
}

#[test]
fn connections_that_go_silent_together_are_all_replaced_once_one_is_found_out() {
    let scene = on_a(&[web()]);
    let proxy = Proxy::start(&scene.sandbox);
    let (running, replacement) =
        drain_midway(&scene, &format!("--kubeconfig {}", proxy.kubeconfig().display()));
    proxy.cut_power();
    let cut_at = Instant::now();
    scene.set_ready(&replacement, true);
    running.await_output("\"evicted\"");
    // A watch that was tried again on a dead connection would sit out a second silence of 23 s.
    assert!(cut_at.elapsed() < Duration::from_secs(46), "{:?}", cut_at.elapsed());
    running.finish().exits(0);
}

#[test]
fn after_a_kill_in_a_withdrawal_restore_leaves_no_extra_pod() {
    let scene = on_a(&[web()]);
    let running = start_drain(&scene, "--withdraw 8s");
    wait_until("a withdrawal", || scene.pods().iter().any(is_withdrawn));
    drop(running);
    run(&scene, "restore @a").exits(0);
    scene.await_ready("web", 1);
    assert!(!scene.pods()[0]["metadata"].to_string().contains("decant.dev/"));
}

#[test]
fn restore_clears_an_intent_that_cannot_be_read_or_is_dated_ahead() {
    let scene = on_a(&[App::stateful_set("db", 2).with_service()]);
    let running = start_drain(&scene, "--withdraw 8s");
    let withdrawn = wait_for("a withdrawal", || scene.pods().into_iter().find(is_withdrawn));
    drop(running);
    let intent = withdrawn["metadata"]["annotations"][INTENT].as_str().unwrap();
    let mut ahead: Value = serde_json::from_str(intent).unwrap();
    for field in ["since", "expires"] {
        ahead[field] = time_after(ahead[field].as_str().unwrap(), Duration::from_secs(3600)).into();
    }
    for (pod, intent) in [("db-0", ahead.to_string()), ("db-1", "{garbled".to_owned())] {
        scene.patch(&format!("pods/{pod}"), json!({"metadata": {"annotations": {INTENT: intent}}}));
    }
    run(&scene, "restore @a").exits(0);
    assert!(scene.pods().iter().all(|pod| pod["metadata"]["annotations"][INTENT].is_null()));
}

#[test]
fn a_scale_surge_is_refused_before_the_first_write_if_autoscalers_cannot_be_watched() {
    let scene = on_a(&[App::stateful_set("cache", 1).min_available(1).annotated(SURGE, "scale")]);
    let proxy = Proxy::start(&scene.sandbox);
    proxy.refuse(Requests::watch("horizontalpodautoscalers"), 403, usize::MAX);
    let ran = drain(&scene, &format!("--kubeconfig {} --ready-timeout 2s", proxy.kubeconfig().display()));
    assert_ne!(ran.code, Some(0));
    assert_mentions(ran.stdout + &ran.stderr, "horizontalpodautoscalers");
    assert_eq!(scene.get("statefulsets/cache")["metadata"]["generation"], 1);
}
