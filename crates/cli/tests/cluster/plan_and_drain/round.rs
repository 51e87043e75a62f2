//! A small cluster and the drain to try on it. Workloads run on nodes `a` and `b`, and `c` has the room.

use decant_engine::drain::DrainOptions;

use super::trial::short_timeouts;
use super::workload::{Workload, ZONE};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    BarePod,
    Job,
    /// A Job under a budget that needs its scale, which it does not have.
    BudgetedJob,
    /// No pod on `a` can finish terminating.
    NodeNotReady,
    StaleAttachment,
    /// The namespace has come to enforce Pod Security's `baseline`.
    PodSecurity,
}

#[derive(Debug)]
pub struct Round {
    pub workloads: Vec<Workload>,
    pub features: Vec<Feature>,
    pub drained: &'static [&'static str],
    pub options: DrainOptions,
}

impl Round {
    pub fn of(workloads: impl Into<Vec<Workload>>) -> Self {
        Self { workloads: workloads.into(), features: Vec::new(), drained: &["a"], options: short_timeouts() }
    }

    pub fn with(mut self, feature: Feature) -> Self {
        self.features.push(feature);
        self
    }

    pub fn with_max_extra_pods(mut self, most: i32) -> Self {
        self.options.max_extra_pods = most;
        self
    }

    /// Returns once nothing in the scene is changing any more.
    pub fn build(&self, scene: &Scene) {
        let apps: Vec<_> = self.workloads.iter().map(|workload| workload.app(scene)).collect();
        self.add_node(scene, "a", "east", |workload| workload.on_a);
        std::thread::scope(|threads| {
            threads.spawn(|| scene.deploy(&apps));
            let on_a: usize = self.workloads.iter().map(|workload| workload.on_a).sum();
            wait_until("node a to fill", || scene.pods_on("a").len() == on_a);
            self.add_node(scene, "b", "west", |workload| workload.on_b);
        });
        self.add_node(scene, "c", "east", |workload| workload.room);
        add_daemon_set(scene);
        self.workloads.iter().for_each(|workload| workload.constrain(scene));
        for feature in &self.features {
            match feature {
                Feature::BarePod => add_bare_pod(scene),
                Feature::Job => add_job(scene, "job"),
                Feature::BudgetedJob => add_budgeted_job(scene),
                Feature::NodeNotReady => lose_kubelet(scene),
                Feature::StaleAttachment => add_attachment(scene),
                Feature::PodSecurity => enforce_baseline(scene),
            }
        }
    }

    fn add_node(&self, scene: &Scene, name: &str, zone: &str, room: impl Fn(&Workload) -> usize) {
        let room: Value = self.workloads.iter().map(|it| (it.resource(), room(it))).collect();
        let status = json!({"capacity": room, "allocatable": room});
        scene.add_node_with(name, json!({"metadata": {"labels": {ZONE: zone}}, "status": status}));
    }
}

/// Its pods also show that the scheduler has seen every node.
fn add_daemon_set(scene: &Scene) {
    let labels = json!({"app": "agent"});
    let template = json!({"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({}))});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    scene.create("daemonsets", json!({"metadata": {"name": "agent"}, "spec": spec}));
    scene.await_ready("agent", 3);
}

fn add_bare_pod(scene: &Scene) {
    scene.add_pod("bare", json!({"nodeName": scene.node_name("a"), "terminationGracePeriodSeconds": 5}));
    scene.await_ready("bare", 1);
}

/// It only prefers `a`, so that its next pod can go elsewhere.
fn add_job(scene: &Scene, name: &str) {
    let on_a = json!({"key": HOSTNAME, "operator": "In", "values": [scene.node_name("a")]});
    let preference = json!({"weight": 100, "preference": {"matchExpressions": [on_a]}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}});
    let spec = json!({"restartPolicy": "Never", "affinity": affinity, "terminationGracePeriodSeconds": 5});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": scene.pod_spec(spec)});
    scene.create("jobs", json!({"metadata": {"name": name}, "spec": {"template": template}}));
    await_pod_on(scene, "a", name);
}

fn add_budgeted_job(scene: &Scene) {
    add_job(scene, "batch");
    scene.add_budget("batch", "batch", json!({"maxUnavailable": 1}));
    wait_until("the budget to fail", || {
        scene.budget_status("batch")["conditions"][0]["reason"] == "SyncFailed"
    });
}

fn lose_kubelet(scene: &Scene) {
    scene.behave("", Behaviour { stop: None, ..Behaviour::default() });
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    scene.client.patch(&format!("{}/status", scene.node_path("a")), &status);
}

fn add_attachment(scene: &Scene) {
    let source = json!({"persistentVolumeName": "disk"});
    let spec = json!({"attacher": "disk.example.com", "nodeName": scene.node_name("a"), "source": source});
    let attachment = json!({"metadata": {"name": scene.name}, "spec": spec});
    scene.client.post("/apis/storage.k8s.io/v1/volumeattachments", &attachment);
}

fn enforce_baseline(scene: &Scene) {
    label_namespace(scene, "pod-security.kubernetes.io/enforce", Some("baseline"));
    let probe = json!({"metadata": {"name": "probe"}, "spec": scene.pod_spec(json!({"hostPID": true}))});
    wait_until("admission to see the label", || {
        let answer = scene.client.try_post(&scene.path("pods?dryRun=All"), &probe);
        answer.is_err_and(|refusal| refusal.message.contains("violates PodSecurity"))
    });
}
