//! Decant killed, doubled, timed out, or cut off from its API server.

use crate::support::*;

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
