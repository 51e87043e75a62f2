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
    /// The UIDs of the pods that it lists as serving and not terminating.
    pub serving: BTreeSet<Name>,
}

impl EndpointSlice {
    pub fn serves(&self, pod_uid: &Name) -> bool {
        self.serving.contains(pod_uid)
    }
}
