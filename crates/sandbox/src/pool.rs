//! A pool of old nodes beside a pool of new ones, NodeDrains and policies.

use serde_json::{Value, json};

use crate::{App, Scene, has_condition, wait_for};

pub const NODE_DRAINS: &str = "/apis/decant.dev/v1alpha1/nodedrains";
pub const POLICIES: &str = "/apis/decant.dev/v1alpha1/maintenancepolicies";

impl Scene {
    /// The apps running on nodes `old-N`, labelled `retiring` with the scene's name, and as many empty `new-N`.
    pub fn add_pools(&self, size: usize, apps: &[App]) {
        (0..size).for_each(|number| {
            self.add_node_with(
                &format!("old-{number}"),
                json!({"metadata": {"labels": {"retiring": self.name}}}),
            )
        });
        self.deploy(apps);
        (0..size).for_each(|number| self.add_node(&format!("new-{number}")));
    }

    /// Returns its path.
    pub fn add_node_drain(&self, short: &str, spec: Value) -> String {
        let name = self.node_name(short);
        self.client.post(NODE_DRAINS, &json!({"apiVersion": "decant.dev/v1alpha1", "kind": "NodeDrain", "metadata": {"name": name}, "spec": spec}));
        format!("{NODE_DRAINS}/{name}")
    }

    /// Returns its path.
    pub fn add_policy(&self, name: &str, spec: Value) -> String {
        let metadata = json!({"name": name});
        self.client.post(POLICIES, &json!({"apiVersion": "decant.dev/v1alpha1", "kind": "MaintenancePolicy", "metadata": metadata, "spec": spec}));
        format!("{POLICIES}/{name}")
    }

    /// Sets one of a node's conditions, as a detector would, and leaves the others. It dates from now unless it says otherwise.
    pub fn set_condition(&self, short: &str, mut condition: Value) {
        if condition["lastTransitionTime"].is_null() {
            condition["lastTransitionTime"] = crate::time_now().into();
        }
        let patch = json!({"status": {"conditions": [condition]}}).to_string();
        let arguments = ["patch", "node", &self.node_name(short), "--subresource=status", "--patch", &patch];
        crate::succeed(self.sandbox.kubectl().args(arguments));
    }

    /// Waits for an object to have a condition, and returns the object.
    #[track_caller]
    pub fn await_condition(&self, path: &str, name: &str) -> Value {
        wait_for(&format!("{path} to be {name}"), || {
            self.client.try_get(path).ok().filter(|it| has_condition(it, name, "True"))
        })
    }
}
