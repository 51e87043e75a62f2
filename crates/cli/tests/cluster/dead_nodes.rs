//! Nodes that have stopped answering.

use crate::support::*;

fn lose_contact(scene: &Scene, node: &str) {
    scene.behave("", Behaviour { stop: None, ..Behaviour::default() });
    scene.set_condition(
        node,
        json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}),
    );
}

#[test]
fn status_names_an_unreachable_node_and_the_taint_that_frees_its_volumes() {
    let scene = on_a_in(alone(), &[App::stateful_set("db", 1)]);
    lose_contact(&scene, "b");
    assert_mentions(run(&scene, "status").exits(0).stdout, "Degraded:");

    let spec = json!({"attacher": "disks", "nodeName": scene.node_name("a"), "source": {"persistentVolumeName": "data"}});
    scene.client.post(
        "/apis/storage.k8s.io/v1/volumeattachments",
        &json!({"metadata": {"name": "data"}, "spec": spec}),
    );
    lose_contact(&scene, "a");
    let status = report(&scene, "status", 3);
    let found = finding(&status, "node-unreachable", "blocking");
    assert_mentions(&found["message"], "db-0 cannot start elsewhere; it still has 1 volume attached");
    assert_mentions(&found["remedy"], "only once the machine is off");
    let is_out_of_service =
        || scene.client.get(&scene.node_path("a"))["spec"].to_string().contains("out-of-service");
    drain(&scene, "--downtime any").exits(3);
    assert!(!is_out_of_service());

    succeed(scene.sandbox.command("sh").args(["-c", found["remedy"].as_str().unwrap()]));
    assert!(is_out_of_service());
}

/// Under the default `--ready-timeout`, a drain that waited would outlast the test's patience.
#[test]
fn a_drain_of_a_node_that_is_long_dead_ends_at_once() {
    let scene = on_a(&[web(), App::stateful_set("db", 1)]);
    scene.set_ready(&scene.pods_of("db")[0], false);
    lose_contact(&scene, "a");

    let ran = drain(&scene, "--grace-period 1").exits(3);
    assert_mentions(&ran.finding("pod-stuck-terminating", "blocking")["remedy"], "out-of-service");
    assert!(scene.pods_on("a").iter().any(|pod| is_handed_over(pod) && is_terminating(pod)));
    assert_eq!(scene.pods_on("b").len(), 1);
}

#[test]
fn a_pod_that_was_handed_over_is_waited_for_only_as_long_as_the_flag_says() {
    let scene = on_a(&[web()]);
    lose_contact(&scene, "a");
    drain(&scene, "--grace-period 1 --skip-wait-for-delete-timeout 1").exits(0);
    assert!(scene.pods_on("a").iter().any(|pod| is_handed_over(pod) && is_terminating(pod)));
}
