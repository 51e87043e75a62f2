use std::collections::BTreeSet;

use super::meta::Meta;
use crate::Name;
use crate::labels::Selector;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub meta: Meta,
    /// `None` where Kubernetes makes no slices for it: no selector, or `ExternalName`.
    pub selector: Option<Selector>,
    /// `publishNotReadyAddresses`: proxies send traffic to its pods whether or not they are ready.
    pub publishes_unready: bool,
    /// Its internal or external traffic policy is `Local`, so a node's proxy uses only that node's pods.
    pub has_local_traffic: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EndpointSlice {
    pub meta: Meta,
    /// A set, so that slices compare equal in any order.
    pub endpoints: BTreeSet<Endpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub pod_uid: Name,
    pub ready: bool,
    pub serving: bool,
    pub terminating: bool,
}

impl EndpointSlice {
    /// `ready` is no guide: `publishNotReadyAddresses` forces it.
    pub fn serves(&self, pod_uid: &Name) -> bool {
        self.endpoints
            .range(Endpoint { pod_uid: pod_uid.clone(), ..Endpoint::default() }..)
            .take_while(|endpoint| endpoint.pod_uid == *pod_uid)
            .any(|endpoint| endpoint.serving && !endpoint.terminating)
    }
}
