//! Realistic Deployments, written straight into a control plane whose controllers are stopped.

use decant_sandbox::{Sandbox, controlled_by, in_parallel};
use serde_json::{Value, json};

pub const REPLICAS: usize = 10;
const APPS_PER_NAMESPACE: usize = 100;
const PODS_PER_NODE: usize = 30;
const TIME: &str = "2026-01-01T00:00:00Z";

pub struct App {
    pub namespace: String,
    pub name: String,
    number: usize,
}

pub fn apps(pods: usize, in_one_namespace: bool) -> Vec<App> {
    let team = |number| if in_one_namespace { 0 } else { number / APPS_PER_NAMESPACE };
    let app =
        |number| App { namespace: format!("team-{}", team(number)), name: format!("app-{number}"), number };
    (0..pods / REPLICAS).map(app).collect()
}

/// Each app gets a Deployment, a ReplicaSet and ready pods, and a budget if asked.
pub fn fill(sandbox: &Sandbox, apps: &[App], with_budgets: bool) {
    ["kube-controller-manager", "kube-scheduler"].iter().for_each(|name| sandbox.stop(name));
    sandbox.stop_kubelets();
    let client = &sandbox.client;
    for same in apps.chunk_by(|a, b| a.namespace == b.namespace) {
        client.post("/api/v1/namespaces", &json!({"metadata": {"name": same[0].namespace}}));
    }
    for number in 0..(apps.len() * REPLICAS).div_ceil(PODS_PER_NODE) {
        let allocatable = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
        let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
        client.post(
            "/api/v1/nodes",
            &json!({"metadata": {"name": format!("node-{number}")}, "status": status}),
        );
    }
    in_parallel(apps, 4, |app| {
        let mut owners = Value::Null;
        for resource in ["deployments", "replicasets"] {
            let path = app.path("apis/apps/v1", resource);
            owners = controlled_by(&client.post(&path, &app.workload(&owners)));
            client
                .patch(&format!("{path}/{}/status", app.name), &json!({"status": {"observedGeneration": 1}}));
        }
        for replica in 0..REPLICAS {
            let pod = app.pod(replica, &owners);
            client.post(&app.path("api/v1", "pods"), &pod);
            client.patch(&format!("{}/status", app.pod_path(replica)), &json!({"status": pod["status"]}));
        }
        if with_budgets {
            client.post(&app.path("apis/policy/v1", "poddisruptionbudgets"), &app.budget());
        }
    });
}

pub fn conditions(is_ready: bool) -> Value {
    let condition = |name: &str| {
        let holds = is_ready || !name.ends_with("Ready");
        json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": TIME})
    };
    json!(
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(condition)
    )
}

impl App {
    pub fn path(&self, root: &str, resource: &str) -> String {
        format!("/{root}/namespaces/{}/{resource}", self.namespace)
    }

    pub fn pod_name(&self, replica: usize) -> String {
        format!("{}-5d8f7c9b6d-{replica:05}", self.name)
    }

    pub fn pod_path(&self, replica: usize) -> String {
        self.path("api/v1", &format!("pods/{}", self.pod_name(replica)))
    }

    fn metadata(&self, name: &str, owners: &Value) -> Value {
        let labels = json!({"app": self.name, "app.kubernetes.io/part-of": self.namespace, "pod-template-hash": "5d8f7c9b6d"});
        json!({"name": name, "namespace": self.namespace, "labels": labels, "ownerReferences": owners})
    }

    pub fn workload(&self, owners: &Value) -> Value {
        let metadata = self.metadata(&self.name, owners);
        let template = json!({"metadata": {"labels": metadata["labels"]}, "spec": self.pod_spec()});
        json!({"metadata": metadata, "spec": {"replicas": REPLICAS, "selector": self.selector(), "template": template}})
    }

    pub fn budget(&self) -> Value {
        json!({"metadata": self.metadata(&self.name, &Value::Null), "spec": {"selector": self.selector(), "maxUnavailable": 1}})
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.name}})
    }

    fn pod_spec(&self) -> Value {
        let container = |(name, port): (&str, u16)| {
            let env: Vec<_> = (0..12).map(|number| json!({"name": format!("SETTING_{number}"), "value": format!("{}-value-{number}", self.name)})).collect();
            let probe = json!({"httpGet": {"path": "/healthz", "port": port}});
            json!({
                "name": name, "image": format!("registry.example.com/{name}:1.2.3"), "env": env,
                "ports": [{"containerPort": port}], "readinessProbe": probe, "livenessProbe": probe,
                "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            })
        };
        json!({"containers": ([("main", 8080), ("proxy", 9090)].map(container))})
    }

    pub fn pod(&self, replica: usize, owners: &Value) -> Value {
        let mut spec = self.pod_spec();
        spec["nodeName"] = format!("node-{}", (self.number * REPLICAS + replica) / PODS_PER_NODE).into();
        let running = |name: &str| {
            let id = format!("{:064x}", self.number * REPLICAS + replica);
            json!({
                "name": name, "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": TIME}},
                "image": name, "imageID": format!("sha256:{id}"), "containerID": format!("containerd://{id}"),
            })
        };
        let status = json!({"phase": "Running", "conditions": conditions(true), "containerStatuses": (["main", "proxy"].map(running))});
        json!({"metadata": self.metadata(&self.pod_name(replica), owners), "spec": spec, "status": status})
    }
}
