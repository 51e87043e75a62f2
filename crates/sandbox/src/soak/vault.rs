//! Two StatefulSets that lose a node and then live through a control plane's faults. Only one has opted in.

use std::sync::Arc;

use serde_json::Value;

use crate::{App, Sandbox, Scene, is_ready, local_disk, wait_until};

/// Each scene, with the UIDs of its claims. The one that has not opted in comes first.
pub struct Vault([(Scene, Vec<Value>); 2]);

fn claims(scene: &Scene) -> Vec<Value> {
    scene
        .client
        .list(&scene.path("persistentvolumeclaims"))
        .iter()
        .map(|claim| claim["metadata"]["uid"].clone())
        .collect()
}

impl Vault {
    pub fn strand(sandbox: &Arc<Sandbox>) -> Self {
        Self(["false", "true"].map(|consent| {
            let scene = Scene::new(sandbox.clone(), &format!("vault-{consent}"));
            for node in ["0", "1", "2", "3"] {
                scene.add_node(node);
                scene.add_volume("data", local_disk(&scene.node_name(node)));
            }
            let app = App::stateful_set("db", 3).claims(&scene, &["data"]);
            scene.deploy(&[if consent == "true" {
                app.annotated("decant.dev/recover-volumes", consent)
            } else {
                app
            }]);
            let (before, pod) = (claims(&scene), scene.get("pods/db-0"));
            scene.lose_node(
                pod["spec"]["nodeName"].as_str().and_then(|name| name.rsplit('-').next()).expect("a node"),
            );
            (scene, before)
        }))
    }

    /// The recovery of the younger claim shows that only the opt-in has kept the older one.
    pub fn check(&self) {
        let [(silent, kept), (consenting, replaced)] = &self.0;
        wait_until("the member that opted in to recover", || {
            consenting.pods().iter().filter(|pod| is_ready(pod)).count() == 3
                && !consenting.get("statefulsets/db").to_string().contains("decant.dev/recovery")
        });
        assert!(claims(silent) == *kept, "a claim of {} was deleted without opt-in", silent.name);
        assert!(
            claims(consenting)[1..] == replaced[1..],
            "a claim of {} that was not stranded was deleted",
            consenting.name
        );
    }
}
