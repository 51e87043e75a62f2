//! Keeps the operator's own budget from blocking a drain for good.
//!
//! That budget lets an unready pod go. So a replica that has held a drain up for too long, because its sibling has
//! nowhere to start, reports that it is not ready.

use std::sync::{Mutex, PoisonError};

use decant_model::Name;
use decant_model::objects::Pod;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::stand_aside::holds_up_a_drain;
use decant_rules::view::ClusterView;

use crate::settings::Settings;

pub struct StandAside {
    namespace: Name,
    /// Kubernetes gives a pod its own name as its host name.
    pod_name: String,
    leaving_taints: Vec<Name>,
    /// As long as the gate holds an eviction.
    patience: Period,
    holding_up_since: Mutex<Option<Timestamp>>,
}

impl StandAside {
    pub fn new(settings: &Settings) -> Self {
        Self {
            namespace: settings.options.own_namespace.clone(),
            pod_name: std::env::var("HOSTNAME").unwrap_or_default(),
            leaving_taints: settings.leaving_taints.clone(),
            patience: settings.options.policy.ready_timeout,
            holding_up_since: Mutex::default(),
        }
    }

    /// Times the hold-up from one readiness probe to the next. Returns the reason to stand aside, once there is one.
    pub fn probe(&self, cluster: &ClusterState, now: Timestamp) -> Option<String> {
        let view = ClusterView::new(cluster, now).with_leaving_taints(&self.leaving_taints);
        let own_pod = cluster.get::<Pod>(&self.namespace, &self.pod_name);
        let is_holding_up = own_pod.is_some_and(|pod| holds_up_a_drain(&view, pod));

        let mut since = self.holding_up_since.lock().unwrap_or_else(PoisonError::into_inner);
        *since = is_holding_up.then(|| since.unwrap_or(now));
        let has_run_out = self.patience.after((*since)?) <= now;
        has_run_out
            .then(|| format!("standing aside: its budget has held up its node's drain for {}", self.patience))
    }
}
