//! The operator in a cluster: installed by Helm, configured by its pod, and called through its Service.

use crate::support::*;

/// As the README installs it.
const GATED: [&str; 1] = ["allNamespaces=true"];

fn kubectl_drain(scene: &Scene, node: &str) {
    succeed(scene.sandbox.kubectl().args(["drain", &scene.node_name(node), "--timeout=100s"]));
}

/// Both replicas share node `a`, as they do after any drain of a two-node pool.
fn install_on_a(cluster: &RealCluster, values: &[&str]) {
    cluster.scene.cordon("b", true);
    cluster.install_operator(values);
    cluster.scene.cordon("b", false);
}

#[test]
fn behind_the_gate_kubectl_fails_no_request_though_it_evicts_both_replicas() {
    on_real_nodes(|cluster| {
        let scene = &cluster.scene;
        install_on_a(cluster, &GATED);
        // Slower to start than the operator, so that they need it for longer than kubectl takes to retry.
        let slow = json!({"readinessProbe": {"initialDelaySeconds": 6}});
        let apps = [("abrupt", Exit::Abrupt), ("graceful", Exit::Graceful)]
            .map(|(name, exit)| web_app(App::deployment(name, 1), exit).container(slow.clone()));
        let members = web_app(App::stateful_set("members", 2).max_unavailable(1), Exit::Abrupt);
        let apps = [&apps[..], &[members]].concat();
        cluster.deploy_on_a(&apps);
        cluster.await_gate();
        let changes = scene.client.changes("/api/v1/namespaces/decant/pods".to_owned());
        let mut ready: Vec<_> = cluster.operator_pods().iter().map(|pod| name_of(pod).to_owned()).collect();
        let first_leader = cluster.await_leader();

        let load = cluster.load(&apps, REQUESTS_PER_SECOND);
        kubectl_drain(scene, "a");
        cluster.await_routes(&apps);
        assert_none_failed(scene, &load.stop(), 500);

        assert_ne!(name_of(&cluster.await_leader()), name_of(&first_leader));
        for (_, pod) in changes.try_iter() {
            ready.retain(|name| name != name_of(&pod));
            ready.extend(is_ready(&pod).then(|| name_of(&pod).to_owned()));
            assert!(!ready.is_empty(), "no replica was ready");
        }
    });
}

#[test]
fn a_move_outlasts_an_upgrade_and_a_killed_leader_and_an_uninstall_undoes_it() {
    on_real_nodes(|cluster| {
        let scene = &cluster.scene;
        let apps = [web_app(App::deployment("web", 1).min_available(1), Exit::Abrupt)];
        cluster.deploy_on_a(&apps);
        // The operator, and its clean-up Job, stay on the one node that is not drained.
        let apart = r"tolerations[0].key=clients-only,nodeSelector.kubernetes\.io/hostname=shop-client";
        cluster.install_operator(&["controllers={drains}", apart]);

        // With no room for the replacement, the move stays in flight.
        let taints =
            |taints: Value| scene.client.patch(&scene.node_path("b"), &json!({"spec": {"taints": taints}}));
        taints(json!([{"key": "full", "effect": "NoSchedule"}]));
        let load = cluster.load(&apps, REQUESTS_PER_SECOND);
        let drain = scene.add_node_drain("first", json!({"nodeNames": [scene.node_name("a")]}));
        wait_until("the handover", || scene.pods().len() == 2);

        cluster.install_operator(&["controllers={drains}", "policy.withdraw=6s", apart]);
        let leader = cluster.await_leader();
        assert!(leader["spec"]["containers"][0]["args"].to_string().contains("--withdraw=6s"));
        cluster.kill(&leader);
        taints(Value::Null);
        scene.await_condition(&drain, "Drained");
        cluster.await_routes(&apps);

        // Node `a` is still cordoned, so this replacement has no room either.
        scene.add_node_drain("second", json!({"nodeNames": [scene.node_name("b")], "maxParallel": 2}));
        wait_until("the handover", || scene.pods().len() == 2);
        cluster.uninstall_operator();
        cluster.await_routes(&apps);
        assert_none_failed(scene, &load.stop(), 500);

        let left =
            [scene.client.get("/api/v1/nodes"), scene.get("pods")].map(|list| list.to_string()).concat();
        assert!(!left.contains("\"decant.dev/") && !left.contains("\"unschedulable\":true"), "{left}");
        assert!(scene.client.list(NODE_DRAINS).is_empty());
    });
}

#[test]
fn its_budget_gives_way_when_the_other_replica_has_nowhere_to_start() {
    on_real_nodes(|cluster| {
        let scene = &cluster.scene;
        install_on_a(cluster, &["policy.readyTimeout=1s"]);
        scene.cordon("b", true);
        let mut kubectl = scene.sandbox.kubectl();
        let output = kubectl.args(["drain", &scene.node_name("a"), "--timeout=100s"]).output().unwrap();
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{complaints}");
        assert!(complaints.contains("disruption budget"), "{complaints}");
    });
}
