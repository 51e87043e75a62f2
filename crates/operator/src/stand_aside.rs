//! Keeps the operator's own budget from blocking a drain for good.
//!
//! That budget lets an unready pod go. So a replica that has held a drain up for too long, because its sibling has
//! nowhere to start, reports that it is not ready.

use std::sync::{Mutex, PoisonError};

use decant_model::Name;
use decant_model::objects::Pod;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::stand_aside::holds_up_a_drain;
use decant_rules::view::ClusterView;

use crate::settings::Settings;

pub struct StandAside {
    namespace: Name,
    /// Kubernetes gives a pod its own name as its host name.
    pod_name: String,
    leaving_taints: Vec<Name>,
    /// Half of `--ready-timeout`, so that a drain which has the same timeout outlasts it.
    patience: Period,
    holding_up_since: Mutex<Option<Timestamp>>,
}

impl StandAside {
    pub fn new(settings: &Settings) -> Self {
        Self {
            namespace: settings.options.own_namespace.clone(),
            pod_name: std::env::var("HOSTNAME").unwrap_or_default(),
            leaving_taints: settings.leaving_taints.clone(),
            patience: Period(settings.options.policy.ready_timeout.0 / 2),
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

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::objects::{Budget, Node};

    use super::*;

    #[test]
    fn it_stands_aside_only_after_an_unbroken_hold_up() {
        let mut cluster = cluster(&["b"]);
        cluster.deployment("decant", &["a", "b"]);
        cluster.edit_pod("decant-1", |pod| pod.ready_since = None);
        let budget = cluster.budget("decant", "max 1");
        cluster.put(Budget { always_allows_unhealthy: true, ..budget });
        let stand_aside = StandAside {
            namespace: cluster.pod("decant-0").meta.namespace.clone(),
            pod_name: "decant-0".to_owned(),
            leaving_taints: Vec::new(),
            patience: Period::seconds(60),
            holding_up_since: Mutex::default(),
        };
        for (seconds, cordoned, expected) in
            [(0, true, false), (59, true, false), (60, true, true), (61, false, false), (62, true, false)]
        {
            cluster.put(Node { cordoned, ..node("a") });
            let reason = stand_aside.probe(&cluster, Period::seconds(seconds).after(NOW));
            assert_eq!(reason.is_some(), expected, "after {seconds} s");
        }
    }
}
