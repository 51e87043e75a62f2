//! What retiring and releasing nodes reads, beside what any drain does.

use decant_model::Name;
use decant_model::objects::{self, Kind, Object};
use serde_json::Value;

use super::meta::Metadata;
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct NodeDrain { metadata: Metadata, spec: Value, status: Value }
    pub(super) struct MaintenancePolicy { metadata: Metadata, spec: Value, status: Value }

    pub(super) struct DaemonSet { metadata: Metadata, spec_hash: Name }

    pub(super) struct ConfigMap { metadata: Metadata, data: Data }
    pub(super) struct Data {
        #[serde(rename = "baseline.json")]
        baseline: String,
    }
}

impl Wire for NodeDrain {
    fn project(self, _: Kind) -> Object {
        let Self { metadata, spec, status } = self;
        objects::NodeDrain {
            generation: metadata.generation.unwrap_or(0),
            finalizers: metadata.finalizers.clone(),
            spec: serde_json::from_value(spec).map_err(|error| format!("spec: {error}")),
            status: serde_json::from_value(status).unwrap_or_default(),
            meta: metadata.into(),
        }
        .into()
    }
}

impl Wire for MaintenancePolicy {
    fn project(self, _: Kind) -> Object {
        let Self { metadata, spec, status } = self;
        objects::MaintenancePolicy {
            generation: metadata.generation.unwrap_or(0),
            spec: serde_json::from_value(spec).map_err(|error| format!("spec: {error}")),
            status: serde_json::from_value(status).unwrap_or_default(),
            meta: metadata.into(),
        }
        .into()
    }
}

impl Wire for DaemonSet {
    fn project(self, _: Kind) -> Object {
        objects::DaemonSet { meta: self.metadata.into(), spec_hash: self.spec_hash }.into()
    }

    fn spec_hash(&mut self) -> Option<&mut Name> {
        Some(&mut self.spec_hash)
    }
}

impl Wire for ConfigMap {
    fn project(self, _: Kind) -> Object {
        objects::ConfigMap { meta: self.metadata.into(), baseline: self.data.baseline }.into()
    }
}
