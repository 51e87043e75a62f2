//! A pool of old nodes beside a pool of new ones, and NodeDrains.

use serde_json::{Value, json};

use crate::{App, Scene, has_condition, wait_for};

pub const NODE_DRAINS: &str = "/apis/decant.dev/v1alpha1/nodedrains";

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

    /// Waits for an object to have a condition, and returns the object.
    #[track_caller]
    pub fn await_condition(&self, path: &str, name: &str) -> Value {
        wait_for(&format!("{path} to be {name}"), || {
            self.client.try_get(path).ok().filter(|it| has_condition(it, name, "True"))
        })
    }
}
