//! Leader election through a Lease.
//!
//! Every write to the Lease is guarded by its version. A standby times the leader's silence on its own clock,
//! so clocks need not agree. A leader may write for two thirds of a lease from when it *sent* its last renewal,
//! and so stops before anyone else can start.

use std::time::Duration;

use decant_cluster::api::{Api, ApiError, Fence, JSON, collection_path};
use decant_model::time::{Period, Timestamp};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

const NAME: &str = "decant";

pub struct Election {
    fence: Fence,
    resign: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Election {
    pub fn start(api: Api, namespace: &str, duration: Period) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.to_owned());
        let mut candidate = Candidate {
            api,
            leases: collection_path("coordination.k8s.io/v1", "leases", namespace),
            identity: format!("{host}-{:08x}", fastrand::u32(..)),
            duration: duration.0,
            observed: (Value::Null, Instant::now()),
        };
        let ((leading_until, fence), (resign, resigned)) = (watch::channel(None), oneshot::channel());
        let task = tokio::spawn(async move {
            tokio::select! { () = candidate.campaign(&leading_until) => {}, _ = resigned => {} }
            if leading_until.send_replace(None).is_some() {
                let _ = timeout(Duration::from_secs(2), candidate.release()).await;
            }
        });
        Self { fence, resign, task }
    }

    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    pub async fn won(&self) {
        let _ = self.fence().wait_for(|until| until.is_some_and(|until| until > Instant::now())).await;
    }

    pub async fn lost(&self) {
        let mut fence = self.fence();
        loop {
            let Some(until) = *fence.borrow_and_update() else { return };
            if !matches!(timeout_at(until, fence.changed()).await, Ok(Ok(()))) {
                return;
            }
        }
    }

    /// Gives the Lease up, so that a standby need not wait for it to run out.
    pub async fn resign(self) {
        let _ = self.resign.send(());
        let _ = self.task.await;
    }
}

struct Candidate {
    api: Api,
    leases: String,
    identity: String,
    duration: Duration,
    /// The Lease's spec, and since when we have seen it so.
    observed: (Value, Instant),
}

impl Candidate {
    async fn campaign(&mut self, leading_until: &watch::Sender<Option<Instant>>) {
        loop {
            let sent = Instant::now();
            match timeout(self.duration / 3, self.try_to_hold()).await {
                Ok(Ok(holds)) => _ = leading_until.send_replace(holds.then(|| sent + self.duration * 2 / 3)),
                Ok(Err(error)) if error.code() == Some(409) => {}
                Ok(Err(error)) => warn!(%error, "cannot renew or take the lease"),
                Err(_) => warn!("no answer about the lease"),
            }
            sleep(self.duration / 7).await;
        }
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        match self.api.get(&format!("{}/{NAME}", self.leases)).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => Ok(Some(serde_json::from_str(&answer?)?)),
        }
    }

    /// `lease` is as it was read, so its version guards the write.
    async fn write(&self, lease: Option<&Value>, spec: Value) -> Result<(), ApiError> {
        let (method, path, metadata) = match lease {
            Some(lease) => (Method::PUT, format!("{}/{NAME}", self.leases), lease["metadata"].clone()),
            None => (Method::POST, self.leases.clone(), json!({"name": NAME})),
        };
        self.api
            .send(method, &path, Some((JSON, &json!({"metadata": metadata, "spec": spec}))))
            .await
            .map(drop)
    }

    async fn try_to_hold(&mut self) -> Result<bool, ApiError> {
        let lease = self.read().await?;
        let spec = lease.as_ref().map_or(&Value::Null, |lease| &lease["spec"]);
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let is_ours = holder == self.identity;
        // A Lease that someone deleted still protects its last holder.
        if lease.is_some() && *spec != self.observed.0 {
            self.observed = (spec.clone(), Instant::now());
        }
        let (last, since) = &self.observed;
        let is_free =
            is_ours || last["holderIdentity"].as_str().is_none_or(|it| it.is_empty() || it == self.identity);
        let term = last["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        if !is_free && since.elapsed() < term {
            return Ok(false);
        }
        let now = json!(Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string());
        let renewed = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_millis().div_ceil(1000),
            "renewTime": now,
            "acquireTime": if is_ours { &spec["acquireTime"] } else { &now },
            "leaseTransitions": spec["leaseTransitions"].as_i64().map_or(0, |count| count + i64::from(!is_ours)),
        });
        self.write(lease.as_ref(), renewed).await.map(|()| true)
    }

    async fn release(&self) -> Result<(), ApiError> {
        match self.read().await? {
            Some(lease) if lease["spec"]["holderIdentity"] == self.identity => {
                self.write(Some(&lease), json!({"leaseTransitions": lease["spec"]["leaseTransitions"]})).await
            }
            _ => Ok(()),
        }
    }
}
