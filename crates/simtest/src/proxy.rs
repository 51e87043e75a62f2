//! A proxy that follows EndpointSlices with a lag, as kube-proxy and ingress controllers do.

use std::collections::HashMap;

use decant_model::Name;
use decant_model::objects::{EndpointSlice, Object, Stored};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_sim::cluster::Change;

pub(crate) struct Proxy {
    lag: Period,
    /// When a slice last dropped each pod, by UID.
    dropped_at: HashMap<Name, Timestamp>,
}

impl Proxy {
    pub fn new(lag: Period) -> Self {
        Self { lag, dropped_at: HashMap::new() }
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        let slice = |object: &Option<Object>| object.as_ref().and_then(EndpointSlice::within).cloned();
        let (Some(old), Some(new)) = (slice(&change.old), slice(&change.new)) else { return };
        for pod_uid in old.serving.difference(&new.serving) {
            self.dropped_at.insert(pod_uid.clone(), now);
        }
    }

    pub fn sends_traffic_to(&self, cluster: &ClusterState, pod_uid: &Name, now: Timestamp) -> bool {
        let is_listed = cluster.all::<EndpointSlice>().any(|slice| slice.serves(pod_uid));
        is_listed || self.dropped_at.get(pod_uid).is_some_and(|time| self.lag.after(*time) > now)
    }
}
