//! What an agent's token may do. The agent itself runs only on real nodes, where it can reboot nothing else.

use crate::support::*;

/// For a pod of the agent on this node, as its kubelet would be given.
fn token_on(scene: &Scene, node: &str) -> String {
    let spec = json!({
        "nodeName": scene.node_name(node),
        "serviceAccountName": "decant-agent",
        "containers": [{"name": "agent", "image": "decant"}],
    });
    scene.client.post("/api/v1/namespaces/decant/pods", &json!({"metadata": {"name": node}, "spec": spec}));
    token(scene, json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": node}}))
}

fn token(scene: &Scene, spec: Value) -> String {
    let path = "/api/v1/namespaces/decant/serviceaccounts/decant-agent/token";
    scene.client.post(path, &json!({"spec": spec}))["status"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn an_agents_token_changes_its_own_condition_and_nothing_else() {
    let scene = alone();
    for node in ["a", "b"] {
        scene.add_node_with(node, json!({"metadata": {"annotations": {"decant.dev/down": "{}"}}}));
    }
    let install = [
        "install",
        "decant",
        CHART,
        "-n",
        "decant",
        "--create-namespace",
        "--set",
        "agent.enabled=true,replicas=1",
    ];
    succeed(scene.sandbox.helm().args(install));
    let own = token_on(&scene, "a");
    let patch = |token: &str, node: &str, subresource: &str, patch: &Value| {
        let path = format!("{}/{subresource}", scene.node_path(node));
        scene.sandbox.client_with(token).try_patch(&path, patch).map_err(|refusal| refusal.message)
    };
    let condition = |name, status| {
        let ready = json!({"type": "Ready", "status": if name == "Ready" { status } else { "True" }});
        let other = json!({"type": if name == "Ready" { "RebootRequired" } else { name }, "status": status});
        json!({"status": {"conditions": [ready, other]}})
    };
    // The API server takes a moment to load a policy.
    wait_until("the admission policy", || {
        let refusal = patch(&own, "b", "status", &json!({"metadata": {"labels": {"probe": "x"}}}));
        refusal.is_err_and(|message| message.contains("only to its own node"))
    });

    for status in ["True", "False"] {
        patch(&own, "a", "status", &condition("RebootRequired", status)).unwrap();
        assert!(has_condition(&scene.client.get(&scene.node_path("a")), "RebootRequired", status));
    }
    let uid = scene.client.get(&scene.node_path("a"))["metadata"]["uid"].take();
    let order = json!({"uid": uid, "bootId": "", "time": time_now()}).to_string();
    let order = json!({"metadata": {"annotations": {"decant.dev/reboot": order}}});
    let unbound = token(&scene, json!({}));
    let asking = condition("RebootRequired", "True");
    for (token, node, subresource, write, refusal) in [
        (&own, "b", "status", &asking, "only to its own node"),
        (&unbound, "a", "status", &asking, "only to its own node"),
        (&own, "a", "status", &order, "metadata or spec"),
        (&own, "a", "", &order, "cannot patch"),
        (&own, "a", "", &json!({"spec": {"unschedulable": true}}), "cannot patch"),
        (&own, "a", "status", &json!({"metadata": {"annotations": null}}), "metadata or spec"),
        (&own, "a", "status", &json!({"metadata": {"labels": {"role": "trusted"}}}), "metadata or spec"),
        (&own, "a", "status", &condition("Ready", "False"), "only the condition"),
        (&own, "a", "status", &condition("Drained", "True"), "only the condition"),
        (&own, "a", "status", &json!({"status": {"nodeInfo": {"bootID": "other"}}}), "only the condition"),
        (
            &own,
            "a",
            "status",
            &json!({"status": {"addresses": [{"type": "Hostname", "address": "b"}]}}),
            "only the condition",
        ),
    ] {
        assert_mentions(patch(token, node, subresource, write).expect_err(&write.to_string()), refusal);
    }
}
