use decant_core::model::{self, Kind, Object, Taint};
use decant_core::quantity::Resources;
use decant_core::{Name, keys};
use serde::{Deserialize, Serialize};

use super::meta::{Condition, Metadata, Present};
use super::{Wire, shapes};

shapes! {
    pub(super) struct Namespace { metadata: Metadata }

    pub(super) struct Node { metadata: NodeMetadata, spec: Spec, status: Status }
    pub(super) struct Spec { unschedulable: bool, taints: Vec<Taint> }
    pub(super) struct Status { allocatable: Resources, conditions: Vec<Condition> }

    /// Who last wrote the two fields that `restore` may undo.
    pub(super) struct Manager { manager: Name, fields_v1: Fields }
    pub(super) struct Fields {
        #[serde(rename = "f:spec")]
        spec: SpecFields,
        #[serde(rename = "f:metadata")]
        metadata: MetadataFields,
    }
    pub(super) struct SpecFields {
        #[serde(rename = "f:unschedulable")]
        unschedulable: Option<Present>,
    }
    pub(super) struct MetadataFields {
        #[serde(rename = "f:labels")]
        labels: LabelFields,
    }
    pub(super) struct LabelFields {
        #[serde(rename = "f:node.kubernetes.io/exclude-from-external-load-balancers")]
        exclusion: Option<Present>,
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeMetadata {
    #[serde(default, skip_serializing)]
    managed_fields: Vec<Manager>,
    #[serde(flatten)]
    common: Metadata,
}

impl Wire for Node {
    fn project(self, _: Kind) -> Object {
        let mut others = self.metadata.managed_fields;
        others.retain(|entry| entry.manager != keys::FIELD_MANAGER);
        model::Node {
            meta: self.metadata.common.into(),
            cordoned: self.spec.unschedulable,
            ready: Condition::find(&self.status.conditions, "Ready", "True").is_some(),
            taints: self.spec.taints,
            allocatable: self.status.allocatable,
            foreign_cordon: others.iter().any(|entry| entry.fields_v1.spec.unschedulable.is_some()),
            foreign_exclusion: others.iter().any(|entry| entry.fields_v1.metadata.labels.exclusion.is_some()),
        }
        .into()
    }

    fn trim(&mut self) {
        self.status.conditions.retain(|condition| condition.r#type == "Ready");
    }
}

impl Wire for Namespace {
    fn project(self, _: Kind) -> Object {
        model::Namespace { meta: self.metadata.into() }.into()
    }
}
