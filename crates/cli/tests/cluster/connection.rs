//! Kubeconfigs, permissions, and servers that are not there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::support::*;

fn kubeconfig(scene: &Scene) -> Value {
    serde_json::from_slice(&fs::read(scene.sandbox.kubeconfig()).unwrap()).unwrap()
}

/// Drains with `KUBECONFIG` listing a file for each of these, after one that does not exist.
fn drain_with(scene: &Scene, files: &[Value]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..=files.len()).map(|number| folder.path().join(number.to_string())).collect();
    paths[1..].iter().zip(files).for_each(|(path, file)| fs::write(path, file.to_string()).unwrap());
    let mut command = decant(scene, "drain @a --request-timeout 20");
    command.env("KUBECONFIG", std::env::join_paths(paths).unwrap()).env_remove("NO_PROXY");
    Running::start(command).finish()
}

#[test]
fn a_merged_kubeconfig_with_an_exec_plugin_and_a_proxy_works() {
    let scene = on_a(&[]);
    let mut config = kubeconfig(&scene);
    let proxy = Server::proxy(scene.sandbox.port);
    config["clusters"][0]["cluster"]["proxy-url"] = json!(proxy.url);
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": config["users"].take()[0]["user"]});
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("plugin");
    fs::write(&plugin, format!("echo '{credential}'")).unwrap();
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o600)).unwrap();
    let exec = json!({"apiVersion": version, "command": "sh", "args": [plugin], "interactiveMode": "Never"});
    let users = json!({"current-context": "", "users": [{"name": "admin", "user": {"exec": exec}}]});

    drain_with(&scene, &[users, config]).exits(0);
    assert!(is_cordoned(&scene, "a") && proxy.connections() > 0);
}

#[test]
fn an_unreachable_server_and_bad_credentials_are_named() {
    let scene = on_a(&[]);
    let mut config = kubeconfig(&scene);
    config["users"][0]["user"]["token"] = "wrong".into();
    assert_mentions(drain_with(&scene, &[config.clone()]).exits(1).stderr, "rejected these credentials");

    // A server of our own that does not speak TLS.
    let server = Server::plain(|_: &str, _: &[u8]| Vec::new());
    let url = server.url.replace("http:", "https:");
    config["clusters"][0]["cluster"]["server"] = json!(url);
    assert_mentions(drain_with(&scene, &[config]).exits(1).stderr, &format!("error: cannot reach {url}"));
}

#[test]
fn a_missing_permission_is_named_before_anything_changes() {
    let scene = on_a(&[web()]);
    let refusal = || drain(&scene, "--as @user").exits(1).stderr;
    let user = scene.node_name("user");
    assert_mentions(refusal(), "error: you are not allowed to list nodes, or to watch nodes. Decant watches");

    let read = [
        "nodes",
        "pods",
        "deployments",
        "replicasets",
        "poddisruptionbudgets",
        "services",
        "endpointslices",
        "volumeattachments",
    ];
    grant(&scene, &user, &["list", "watch", "get"], &read);
    grant(&scene, &user, &["patch"], &["nodes", "pods"]);
    assert_mentions(refusal(), &format!("create pods/eviction in {}", scene.name));
    assert!(!is_cordoned(&scene, "a"));

    grant(&scene, &user, &["create"], &["pods/eviction"]);
    // This cluster lets only those who may delete a pod change its owner.
    grant(&scene, &user, &["delete"], &["pods"]);
    let before = scene.pods();
    let (running, _) = drain_midway(&scene, "--as @user");
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);
    scene.await_ready("web", 1);
    assert_eq!(uids(&scene.pods()), uids(&before));
    assert!(!is_handed_over(&scene.pods()[0]));
}

#[test]
fn a_drain_reads_only_the_namespaces_of_its_nodes() {
    let scene = on_a_in(alone(), &[web()]);
    Scene::new(scene.sandbox.clone(), "other").add_pod("unrelated", json!({}));
    grant(&scene, AUDITED_USER, &["*"], &["*"]);
    let kubeconfig = scene.sandbox.kubeconfig_of(AUDITED_USER);
    drain(&scene, &format!("--kubeconfig {}", kubeconfig.display())).exits(0);

    let lists: Vec<_> =
        scene.sandbox.audit_log().into_iter().filter(|entry| entry["verb"] == "list").collect();
    assert!(lists.len() > 5);
    let without_namespace = [
        "nodes",
        "persistentvolumes",
        "volumeattachments",
        "priorityclasses",
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
    ];
    for entry in lists {
        let (address, resource) = (entry["requestURI"].as_str().unwrap(), &entry["objectRef"]["resource"]);
        let is_narrow = address.contains("/namespaces/s/") || address.contains("spec.nodeName");
        assert!(is_narrow || without_namespace.iter().any(|it| resource == it), "{address}");
    }
}

#[test]
fn an_oidc_token_is_refreshed_by_kubectl_which_saves_the_next_refresh_token() {
    let scene = on_a(&[]);
    let mut config = kubeconfig(&scene);
    let token = config["users"][0]["user"]["token"].clone();
    let address = Arc::<OnceLock<String>>::default();
    let own_address = Arc::clone(&address);
    let issuer = Server::plain(move |path: &str, _: &[u8]| match path {
        "/token" => {
            json!({"access_token": "a", "id_token": token, "refresh_token": "second"}).to_string().into()
        }
        _ => json!({"token_endpoint": format!("{}/token", own_address.wait())}).to_string().into(),
    });
    address.set(issuer.url.clone()).unwrap();
    // Its claims are {"exp":1}.
    let expired = "e30.eyJleHAiOjF9.c2ln";
    let settings = json!({"client-id": "decant", "idp-issuer-url": issuer.url, "id-token": expired, "refresh-token": "first"});
    config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": settings}});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let plan_with = |path: &Path| {
        let mut command = decant(&scene, "plan @a");
        command.env("KUBECONFIG", file.path()).env("PATH", path);
        Running::start(command).finish()
    };

    assert_mentions(plan_with(Path::new("/nowhere")).exits(1).stderr, "kubelogin");
    assert_eq!(issuer.connections(), 0);
    plan_with(Path::new(scene.sandbox.kubectl().get_program()).parent().unwrap()).exits(0);
    assert_mentions(fs::read_to_string(&file).unwrap(), "refresh-token: second");
}
