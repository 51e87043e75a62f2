//! Keeps the gate's Secret and its webhook configuration current. Every replica does, with guarded writes.

use std::time::Duration;

use decant_cluster::api::{Api, ApiError, JSON, MERGE_PATCH, collection_path};
use decant_engine::surge::SurgeOptions;
use decant_model::keys;
use decant_model::time::Timestamp;
use http::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::warn;

use super::credentials::{Credentials, Failure};
use super::server::Serving;
use crate::settings::GateSettings;

/// Of the Secret, the Service and the webhook configuration.
const NAME: &str = "decant-gate";
const SECRET_KEY: &str = "credentials.json";
const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

pub(super) struct Registration {
    pub api: Api,
    pub gate: GateSettings,
    pub options: SurgeOptions,
}

impl Registration {
    pub async fn maintain(self, serving: watch::Sender<Option<Serving>>, registered: watch::Sender<bool>) {
        let interval = (self.gate.certificate_lifetime.0 / 30).min(Duration::from_secs(10));
        loop {
            let pause = match self.sync(&serving).await {
                Ok(()) => {
                    registered.send_replace(true);
                    interval
                }
                // Another replica got there first.
                Err(error) if error.downcast_ref().and_then(ApiError::code) == Some(409) => {
                    Duration::from_millis(100)
                }
                Err(error) => {
                    warn!(%error, "cannot keep the gate registered");
                    interval
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn sync(&self, serving: &watch::Sender<Option<Serving>>) -> Result<(), Failure> {
        // Read first, so that its version keeps an older bundle from replacing a newer one.
        let configuration = self.api.get_if_present(&format!("{CONFIGURATIONS}/{NAME}")).await?;
        let secrets = collection_path("v1", "secrets", &self.options.own_namespace);
        let secret = self.api.get_if_present(&format!("{secrets}/{NAME}")).await?;
        let bytes =
            serde_json::from_value::<ByteString>(secret["data"][SECRET_KEY].clone()).unwrap_or_default();
        let (stored, now) =
            (serde_json::from_slice::<Credentials>(&bytes.0).unwrap_or_default(), Timestamp::now());
        let credentials = stored.renewed(&self.host(), self.gate.certificate_lifetime, now)?;
        if credentials != stored {
            self.write(
                &secrets,
                &secret,
                json!({"stringData": {SECRET_KEY: serde_json::to_string(&credentials)?}}),
            )
            .await?;
        }
        let path = format!("/evictions/{}", credentials.token);
        let webhooks = json!([self.webhook(&credentials, &path)]);
        serving.send_replace(Some(Serving { acceptor: credentials.acceptor(now)?, path }));
        if !includes(&configuration["webhooks"], &webhooks) {
            self.write(CONFIGURATIONS, &configuration, json!({"webhooks": webhooks})).await?;
        }
        Ok(())
    }

    fn host(&self) -> String {
        match self.gate.url.as_ref().and_then(http::Uri::host) {
            Some(host) => host.trim_matches(['[', ']']).to_owned(),
            None => format!("{NAME}.{}.svc", self.options.own_namespace),
        }
    }

    fn webhook(&self, credentials: &Credentials, path: &str) -> Value {
        let mut client = match self.gate.url.as_ref().and_then(http::Uri::authority) {
            Some(authority) => json!({"url": format!("https://{authority}{path}")}),
            None => json!({"service": {"namespace": self.options.own_namespace, "name": NAME, "path": path}}),
        };
        client["caBundle"] = json!(ByteString(credentials.bundle().into()));
        let (operator, value) = if self.options.all_namespaces { ("NotIn", "false") } else { ("In", "true") };
        json!({
            "name": keys::GATE_WEBHOOK, "clientConfig": client, "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore", "timeoutSeconds": 5, "sideEffects": "NoneOnDryRun",
            "namespaceSelector": {"matchExpressions": [{"key": keys::ENABLED, "operator": operator, "values": [value]}]},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}],
        })
    }

    async fn write(&self, collection: &str, stored: &Value, mut fields: Value) -> Result<String, ApiError> {
        fields["metadata"] = json!({"name": NAME, "resourceVersion": stored["metadata"]["resourceVersion"]});
        match stored.is_null() {
            true => self.api.send(Method::POST, collection, Some((JSON, &fields))).await,
            false => {
                self.api
                    .send(Method::PATCH, &format!("{collection}/{NAME}"), Some((MERGE_PATCH, &fields)))
                    .await
            }
        }
    }
}

/// Whether all that we want is there. The API server adds defaults, and some clouds add selectors of their own.
fn includes(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| includes(&stored[key], value))
        }
        (Value::Array(all), Value::Array(items)) => {
            items.iter().all(|item| all.iter().any(|it| includes(it, item)))
        }
        _ => stored == wanted,
    }
}
