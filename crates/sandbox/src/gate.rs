//! Running an operator's gate on loopback, and calling it as the API server would.

use serde_json::{Value, json};

use crate::flags::free_port;
use crate::{Client, RUNTIME, Sandbox, wait_for};

pub const GATE: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/decant-gate";

/// The flags with which an operator listens on a free port, and registers that.
pub fn gate_flags() -> [String; 2] {
    let address = format!("127.0.0.1:{}", free_port().expect("a free port"));
    [format!("--gate-addr={address}"), format!("--gate-url=https://{address}")]
}

/// The review that the API server sends for an eviction.
pub fn eviction_review(namespace: &str, pod: &str, is_dry_run: bool) -> Value {
    json!({"request": {"uid": "1", "subResource": "eviction", "namespace": namespace, "name": pod, "dryRun": is_dry_run, "object": {}}})
}

impl Sandbox {
    /// A client of the registered gate, and the path that the API server posts to.
    pub fn gate(&self) -> (Client, String) {
        let stored = wait_for("the gate to register", || {
            Some(self.client.get(GATE)["webhooks"][0]["clientConfig"].clone()).filter(Value::is_object)
        });
        let url: http::Uri = stored["url"].as_str().and_then(|url| url.parse().ok()).expect("a URL");
        let cluster = json!({"server": format!("https://{}", url.authority().expect("a host")), "certificate-authority-data": stored["caBundle"]});
        let kubeconfig = json!({
            "current-context": "gate", "clusters": [{"name": "gate", "cluster": cluster}],
            "contexts": [{"name": "gate", "context": {"cluster": "gate"}}],
        });
        let client = RUNTIME.block_on(Client::of(serde_json::from_value(kubeconfig).expect("a kubeconfig")));
        (client.expect("a client"), url.path().to_owned())
    }
}
