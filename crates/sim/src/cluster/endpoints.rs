//! The EndpointSlice controller.

use std::collections::BTreeSet;

use decant_model::labels::Labels;
use decant_model::objects::{EndpointSlice, Key, Meta, Pod, Service};
use decant_model::{Name, keys};
use decant_rules::harm::outage;

use super::store::SimCluster;

impl SimCluster {
    /// Lists a ready pod in a slice of the simulator's own, and takes any other pod out of every slice.
    pub(super) fn publish(&mut self, key: &Key) {
        let Some(pod) = self.copy_of::<Pod>(key) else { return };
        let uid = &pod.meta.uid;
        let mut changed = Vec::new();
        for service in self.state.services_of(&pod) {
            let mut listing = self.state.slices_of(service);
            listing.retain(|slice| slice.serves(uid));
            if !pod.has_ready_condition() {
                for mut slice in listing.into_iter().cloned() {
                    slice.serving.remove(uid);
                    changed.push(slice);
                }
            } else if listing.is_empty() {
                let mut slice = self.own_slice_of(service);
                slice.serving.insert(uid.clone());
                changed.push(slice);
            }
        }
        for slice in changed {
            self.put(slice);
        }
    }

    /// Takes a pod out of the Services that selected only its old labels.
    pub(super) fn unlist(&mut self, old: &Pod, new: &Pod) {
        let left = self.state.services_of(old).into_iter().filter(|service| !outage::selects(service, new));
        let slices = left.flat_map(|service| self.state.slices_of(service));
        for mut slice in slices.cloned().collect::<Vec<_>>() {
            slice.serving.remove(&old.meta.uid);
            self.put(slice);
        }
    }

    fn own_slice_of(&self, service: &Service) -> EndpointSlice {
        let namespace = &service.meta.namespace;
        let name = Name::from(format!("{}-simulated", service.meta.name));
        self.state.get(namespace, &name).cloned().unwrap_or_else(|| {
            let labels = Labels::default().with(keys::SERVICE_NAME, Some(service.meta.name.clone()));
            let meta =
                Meta { uid: name.clone(), name, namespace: namespace.clone(), labels, ..Meta::default() };
            EndpointSlice { meta, serving: BTreeSet::new() }
        })
    }
}
