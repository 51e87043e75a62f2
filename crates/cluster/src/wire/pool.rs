//! What retiring and releasing nodes reads, beside what any drain does.

use decant_model::Name;
use decant_model::objects::{self, Kind, Object};
use serde_json::Value;

use super::meta::{Condition, Metadata};
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct NodeDrain { metadata: Metadata, spec: Value, status: Value }

    /// A Job or a DaemonSet.
    pub(super) struct Unscaled { metadata: Metadata, spec: Spec, status: Status, spec_hash: Name }
    pub(super) struct Spec { suspend: Option<bool> }
    pub(super) struct Status { conditions: Vec<Condition> }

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

impl Wire for Unscaled {
    fn project(self, kind: Kind) -> Object {
        let (meta, spec_hash) = (self.metadata.into(), self.spec_hash);
        if kind == Kind::DaemonSet {
            return objects::DaemonSet { meta, spec_hash }.into();
        }
        let has_ended = ["Complete", "Failed"]
            .iter()
            .any(|end| Condition::find(&self.status.conditions, end, "True").is_some());
        objects::Job { meta, spec_hash, is_running: !has_ended && self.spec.suspend != Some(true) }.into()
    }

    fn trim(&mut self) {
        self.status.conditions.iter_mut().for_each(|condition| condition.message = None);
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
