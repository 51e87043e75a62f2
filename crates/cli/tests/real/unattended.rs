//! A policy and its agents, with nobody at a terminal. A reboot restarts the processes of one node's namespaces.

use crate::support::*;

const WORKERS: [&str; 3] = ["a", "b", "c"];

/// The last of these is the node's own boot ID, where the agent would otherwise read the machine's.
const UNATTENDED: [&str; 4] = [
    "controllers={policies}",
    "agent.enabled=true",
    "agent.period=1s",
    "agent.extraArgs={--boot-id-file=/sentinel/boot_id}",
];

fn boot_id(scene: &Scene, node: &str) -> Value {
    scene.client.get(&scene.node_path(node))["status"]["nodeInfo"]["bootID"].take()
}

/// Plays the machines' firmware until the policy has nothing left to do, and returns the nodes that have rebooted.
fn await_reboots(cluster: &RealCluster, policy: &str, count: usize) -> Vec<String> {
    let scene = &cluster.scene;
    let mut rebooted: Vec<String> = Vec::new();
    while rebooted.len() < count {
        let down =
            wait_for("a node to shut down", || Some(cluster.power_on()).filter(|down| !down.is_empty()));
        for earlier in &rebooted {
            let node = scene.client.get(&format!("/api/v1/nodes/{earlier}"));
            assert!(has_condition(&node, "Ready", "True") && node["spec"]["unschedulable"] != true, "{node}");
        }
        assert_eq!(down.len(), 1, "{down:?}");
        rebooted.extend(down);
    }
    wait_until("the policy to be idle", || {
        rebooted.extend(cluster.power_on());
        scene.client.get(policy)["status"]["due"] == 0 && scene.client.list(NODE_DRAINS).is_empty()
    });
    rebooted.sort();
    rebooted
}

#[test]
fn the_two_nodes_with_a_sentinel_are_rebooted_in_turn_and_no_request_fails() {
    on_these_real_nodes(&WORKERS, |cluster| {
        let scene = &cluster.scene;
        let apps = [
            web_app(App::deployment("one", 1).min_available(1), Exit::Abrupt),
            web_app(App::stateful_set("members", 2).max_unavailable(1), Exit::Abrupt),
        ];
        cluster.deploy_on(&["a", "b"], &apps);
        cluster.install_operator(&UNATTENDED);
        let policy = scene
            .add_policy("reboots", json!({"when": [{"condition": "RebootRequired"}], "action": "Reboot"}));
        let before = WORKERS.map(|node| boot_id(scene, node));

        let load = cluster.load(&apps, REQUESTS_PER_SECOND);
        for node in ["a", "b"] {
            cluster.touch(node, "/run/reboot-required");
        }
        assert_eq!(await_reboots(cluster, &policy, 2), ["a", "b"].map(|node| scene.node_name(node)));
        cluster.await_routes(&apps);
        assert_none_failed(scene, &load.stop(), 1_500);
        let is_new: Vec<bool> =
            WORKERS.iter().zip(before).map(|(node, old)| boot_id(scene, node) != old).collect();
        assert_eq!(is_new, [true, true, false]);

        // Commands see the node's files, and its first process.
        let emptiest = WORKERS.into_iter().min_by_key(|node| scene.pods_on(node).len()).unwrap();
        cluster.install_operator(&[
            "controllers={policies}",
            "agent.enabled=true",
            "agent.period=1s",
            "agent.extraArgs={--boot-id-file=/proc/1/root/run/boot_id}",
            "agent.sentinelCommand=test -e /run/kernel-is-old",
            "agent.rebootCommand=sh -c 'kill -39 1'",
        ]);
        cluster.touch(emptiest, "/run/kernel-is-old");
        assert_eq!(await_reboots(cluster, &policy, 1), [scene.node_name(emptiest)]);
    });
}
