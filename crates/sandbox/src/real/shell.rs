//! Workloads that run a shell script. No image has a shell, so they borrow the machine's programs.

use std::path::Path;

use serde_json::{Value, json};

use super::web_app::sample_image;
use crate::App;

/// The workload, with a container for each name and script. Each has the programs that are installed under `prefix`
/// too, and `/data`, which stays on its node.
pub fn shell_app(workload: App, prefix: Option<&Path>, scripts: &[(&str, &str)]) -> App {
    let prefix = prefix.map(|prefix| prefix.display().to_string());
    let borrowed = ["/bin", "/lib", "/lib64", "/usr"].into_iter().chain(prefix.as_deref());
    let data = json!({"path": format!("/var/lib/{}", workload.name), "type": "DirectoryOrCreate"});
    let mut volumes = vec![json!({"name": "data", "hostPath": data})];
    let mut mounts = vec![json!({"name": "data", "mountPath": "/data"})];
    for (number, path) in borrowed.filter(|path| Path::new(path).exists()).enumerate() {
        let name = format!("programs-{number}");
        volumes.push(json!({"name": name, "hostPath": {"path": path}}));
        mounts.push(json!({"name": name, "mountPath": path, "readOnly": true}));
    }
    let env = json!([
        {"name": "PATH", "value": format!("{}/bin:/usr/bin", prefix.as_deref().unwrap_or_default())},
        {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]);
    let container = |(name, script): &(&str, &str)| {
        let command = ["/bin/sh", "-ec", script];
        json!({"name": name, "image": sample_image(), "command": command, "env": env, "volumeMounts": mounts})
    };
    let containers: Vec<Value> = scripts.iter().map(container).collect();
    workload.pod(json!({"containers": containers, "volumes": volumes}))
}
