//! A drainer that makes only the writes that a handover cannot do without, and waits only as long as it must.
//!
//! It checks nothing, records nothing and asks no budget. So what it takes above the floor is the control plane's
//! and the sandbox's. It would not notice a kubelet's tick, and is measured only where none can undo a withdrawal.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, sleep};
use std::time::Instant;

use decant_model::policy::Policy;
use decant_model::time::Period;
use decant_sandbox::{App, PATIENCE, Scene, controlled_by, in_parallel, is_ready, name_of, wait_until};
use itertools::Itertools;
use serde_json::{Value, json};

use super::floor::STOP;

pub struct BareDrainer<'s> {
    scene: &'s Scene,
    policy: Policy,
    max_surge: usize,
    deployments: HashMap<String, Deployment>,
    endpoints: Arc<Endpoints>,
}

struct Deployment {
    as_owner: Value,
    /// When each of its new pods became ready.
    replacements: Mutex<Receiver<Instant>>,
}

/// The pods that an EndpointSlice has shown as not ready.
#[derive(Default)]
struct Endpoints {
    dropped: Mutex<HashSet<String>>,
    changed: Condvar,
}

impl<'s> BareDrainer<'s> {
    /// The apps are Deployments, each with this `max_surge` in pods.
    pub fn new(scene: &'s Scene, apps: &[App], policy: Policy, max_surge: usize) -> Self {
        let mut deployments = HashMap::new();
        let mut senders = HashMap::new();
        for App { name, .. } in apps {
            let (sender, replacements) = mpsc::channel();
            let as_owner = controlled_by(&scene.get(&format!("deployments/{name}")));
            deployments.insert(name.clone(), Deployment { as_owner, replacements: Mutex::new(replacements) });
            senders.insert(name.clone(), sender);
        }

        let mut known: HashSet<String> = scene.pods().iter().map(|pod| name_of(pod).to_owned()).collect();
        let changes = scene.client.changes(scene.path("pods"));
        thread::spawn(move || {
            for (seen, pod) in changes {
                if is_ready(&pod) && known.insert(name_of(&pod).to_owned()) {
                    let _ = senders[app_of(&pod)].send(seen);
                }
            }
        });
        Self { scene, policy, max_surge, deployments, endpoints: Endpoints::follow(scene) }
    }

    /// Cordons all the nodes, and empties `parallel` of them at a time.
    pub fn drain(&self, nodes: &[String], parallel: usize) {
        in_parallel(nodes, nodes.len(), |node| self.scene.cordon(node, true));
        in_parallel(nodes, parallel, |node| self.empty(node));
    }

    fn empty(&self, node: &str) {
        let pods = self.scene.pods_on(node);
        let by_app = pods.iter().into_group_map_by(|pod| app_of(pod)).into_values().collect_vec();
        in_parallel(&by_app, by_app.len(), |pods| {
            in_parallel(pods, self.max_surge, |pod| self.replace(pod));
        });
        sleep(STOP);
        wait_until("the node to be empty", || self.scene.pods_on(node).is_empty());
    }

    fn replace(&self, pod: &Value) {
        let deployment = &self.deployments[app_of(pod)];
        let path = format!("pods/{}", name_of(pod));
        self.scene.patch(&path, json!({"metadata": {"ownerReferences": deployment.as_owner}}));
        let ready_at = deployment.await_replacement();
        sleep(self.policy.settle.0.saturating_sub(ready_at.elapsed()));

        if self.policy.withdraw != Period::ZERO {
            let withdrawn = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
            self.scene.patch(&format!("{path}/status"), withdrawn);
            self.endpoints.await_dropped(name_of(pod));
            sleep(self.policy.withdraw.0);
        }
        self.scene.client.delete(&self.scene.path(&path));
    }
}

impl Deployment {
    /// Returns when it became ready.
    fn await_replacement(&self) -> Instant {
        let replacements = self.replacements.lock().expect("no holder panics");
        replacements.recv_timeout(PATIENCE).expect("a ready replacement")
    }
}

impl Endpoints {
    fn follow(scene: &Scene) -> Arc<Self> {
        let endpoints = Arc::<Self>::default();
        let writer = Arc::clone(&endpoints);
        let changes = scene.client.changes(scene.path("endpointslices"));
        thread::spawn(move || {
            for (_, slice) in changes {
                let listed = slice["endpoints"].as_array().into_iter().flatten();
                let unready = listed.filter(|endpoint| endpoint["conditions"]["ready"] == false);
                let names = unready.filter_map(|endpoint| endpoint["targetRef"]["name"].as_str());
                writer.dropped.lock().expect("no holder panics").extend(names.map(str::to_owned));
                writer.changed.notify_all();
            }
        });
        endpoints
    }

    fn await_dropped(&self, pod: &str) {
        let dropped = self.dropped.lock().expect("no holder panics");
        let (_dropped, wait) = self
            .changed
            .wait_timeout_while(dropped, PATIENCE, |dropped| !dropped.contains(pod))
            .expect("no holder panics");
        assert!(!wait.timed_out(), "the EndpointSlices still list a withdrawn pod");
    }
}

fn app_of(pod: &Value) -> &str {
    pod["metadata"]["labels"]["app"].as_str().unwrap_or_default()
}
