//! The EndpointSlice controller.

use std::collections::BTreeSet;

use decant_model::labels::Labels;
use decant_model::objects::{Endpoint, EndpointSlice, Key, Meta, Pod, Service};
use decant_model::{Name, keys};

use super::store::SimCluster;

impl SimCluster {
    /// Lists a ready pod in a slice of the simulator's own. A pod that is not ready serves nowhere, whatever
    /// a slice says, so the slices that were read are left as they are.
    pub(super) fn publish(&mut self, key: &Key) {
        let Some(pod) = self.copy_of::<Pod>(key) else { return };
        let endpoint =
            Endpoint { pod_uid: pod.meta.uid.clone(), ready: true, serving: true, terminating: false };
        let services = self.state.services_of(&pod);
        let slices: Vec<_> = services.into_iter().map(|service| self.own_slice_of(service)).collect();
        for mut slice in slices {
            let has_changed = if pod.is_ready() {
                slice.endpoints.insert(endpoint.clone())
            } else {
                slice.endpoints.remove(&endpoint)
            };
            if has_changed {
                self.put(slice);
            }
        }
    }

    fn own_slice_of(&self, service: &Service) -> EndpointSlice {
        let namespace = &service.meta.namespace;
        let name = Name::from(format!("{}-simulated", service.meta.name));
        self.state.get(namespace, &name).cloned().unwrap_or_else(|| {
            let labels = Labels::default().with(keys::SERVICE_NAME, Some(service.meta.name.clone()));
            let meta =
                Meta { uid: name.clone(), name, namespace: namespace.clone(), labels, ..Meta::default() };
            EndpointSlice { meta, endpoints: BTreeSet::new() }
        })
    }
}
