//! Local volumes, and nodes that are lost with them.

use serde_json::{Value, json};

use crate::{App, Scene, merge, name_of};

pub fn local_disk(node: &str) -> Value {
    let term =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    json!({"local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
}

impl App {
    /// Gives each member of a StatefulSet a claim from each template, of the class that is named after it.
    pub fn claims(self, scene: &Scene, templates: &[&str]) -> Self {
        let template = |name: &&str| {
            let spec = json!({"storageClassName": scene.class(name), "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            json!({"metadata": {"name": name}, "spec": spec})
        };
        self.spec(json!({"volumeClaimTemplates": templates.iter().map(template).collect::<Value>()}))
    }
}

impl Scene {
    fn class(&self, template: &str) -> String {
        format!("{}-{template}", self.name)
    }

    /// An unclaimed volume for a template's claims, bound when a pod is scheduled. `source` is merged into its spec.
    pub fn add_volume(&self, template: &str, source: Value) {
        let class = self.class(template);
        let definition = json!({"metadata": {"name": class}, "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
        // An earlier volume may have defined it.
        let _ = self.client.try_post("/apis/storage.k8s.io/v1/storageclasses", &definition);
        let mut spec = json!({"storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]});
        merge(&mut spec, source);
        self.client.post(
            "/api/v1/persistentvolumes",
            &json!({"metadata": {"generateName": format!("{class}-")}, "spec": spec}),
        );
    }

    /// Deletes a node, and its pods as the pod garbage collector would a minute later. Returns those.
    pub fn lose_node(&self, short: &str) -> Vec<Value> {
        let _ = self.client.try_delete(&self.node_path(short));
        let pods = self.pods_on(short);
        for pod in &pods {
            let _ =
                self.client.try_delete(&self.path(&format!("pods/{}?gracePeriodSeconds=0", name_of(pod))));
        }
        pods
    }
}
