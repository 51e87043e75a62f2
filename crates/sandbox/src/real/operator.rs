//! Decant's operator on real nodes, installed as a user would: by Helm, from its image.

use serde_json::{Value, json};

use super::cluster::RealCluster;
use super::web_app::IMAGE_PREFIX;
use crate::{CHART, GATE, is_ready, name_of, succeed, wait_for, wait_until};

/// Of the release, and of its namespace.
const NAME: &str = "decant";

impl RealCluster {
    /// Installs or upgrades the chart, and waits until its replicas are ready.
    pub fn install_operator(&self, values: &[&str]) {
        let mut helm = self.scene.sandbox.helm();
        helm.args(["upgrade", "--install", NAME, CHART, "--namespace", NAME, "--create-namespace", "--wait"]);
        helm.args(["--set", &format!("image.repository={IMAGE_PREFIX}/decant")]);
        succeed(helm.args(values.iter().flat_map(|value| ["--set", value])));
    }

    /// Returns once the clean-up Job has finished.
    pub fn uninstall_operator(&self) {
        succeed(self.scene.sandbox.helm().args(["uninstall", NAME, "--namespace", NAME, "--timeout=100s"]));
    }

    pub fn operator_pods(&self) -> Vec<Value> {
        let selector = "labelSelector=app.kubernetes.io/name%3Ddecant";
        self.scene.client.list(&format!("/api/v1/namespaces/{NAME}/pods?{selector}"))
    }

    /// Waits for a ready pod to hold the Lease, and returns it.
    pub fn await_leader(&self) -> Value {
        let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{NAME}/leases/{NAME}");
        wait_for("a leader", || {
            let lease = self.scene.client.try_get(&lease).ok()?;
            let holder = lease["spec"]["holderIdentity"].as_str()?;
            self.operator_pods().into_iter().find(|pod| is_ready(pod) && holder.starts_with(name_of(pod)))
        })
    }

    /// Waits until the API server's call, by way of the gate's Service, has been counted by a replica.
    pub fn await_gate(&self) {
        let client = &self.scene.client;
        wait_until("the gate to register", || client.get(GATE)["webhooks"].is_array());
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "nobody"}});
        let has_answered = |pod: &Value| {
            let metrics = client
                .try_get(&format!("/api/v1/namespaces/{NAME}/pods/{}:8080/proxy/metrics", name_of(pod)));
            let text = metrics.unwrap_or_default();
            let mut lines = text.as_str().unwrap_or_default().lines();
            lines.any(|line| {
                line.starts_with("decant_gate_answers_total{answer=\"admitted\"}") && !line.ends_with(" 0")
            })
        };
        wait_until("the gate to be asked", || {
            let _ = client.try_post(&self.scene.path("pods/nobody/eviction"), &eviction);
            self.operator_pods().iter().any(has_answered)
        });
    }
}
