use std::sync::Arc;

use super::autoscaler::Target;
use super::kind::Kind;
use super::meta::{Key, Meta, ObjectRef, Owner};
use super::scheduling::{Needs, Neighbours};
use crate::Name;
use crate::labels::{Labels, Selector};
use crate::quantity::Amount;
use crate::time::Period;

/// Anything that owns pods, other than a Job or a DaemonSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub meta: Meta,
    pub api_version: Name,
    pub kind_name: Name,
    /// `None` for a kind without a `/scale` subresource.
    pub replicas: Option<i32>,
    /// The field manager, other than us, that last set the replicas.
    pub replicas_manager: Option<Name>,
    /// Its plural in API paths.
    pub resource: Name,
    pub first_ordinal: i32,
    /// A StatefulSet that starts no member before all lower ones are Ready.
    pub is_ordered: bool,
    /// The names of a StatefulSet's `volumeClaimTemplates`.
    pub claim_templates: Vec<Name>,
    pub selector: Selector,
    /// The labels that its next pod will have, where it has a template.
    pub template_labels: Option<Labels>,
    /// The node to which its template binds every pod.
    pub template_node: Option<Name>,
    /// `None` for a kind that creates no pods itself, for one that wants none, and in a snapshot that kept none.
    pub template: Option<Arc<Template>>,
    /// A StatefulSet's `status.updateRevision`: the revision that its template is.
    pub revision: Option<Name>,
    /// A StatefulSet recreates the members below this position as they were, whatever its template says.
    pub partition: i32,
    /// Why an Argo Rollout's template is not the version that should run.
    pub degradation: Option<&'static str>,
    /// Its controller has seen the current spec.
    pub observed: bool,
    pub paused: bool,
    pub min_ready: Period,
    /// A Deployment's `maxSurge`; `None` under `Recreate`.
    pub max_surge: Option<Amount>,
    /// Why it last failed to create a pod.
    pub create_failure: Option<Name>,
    /// Of a Deployment's or a StatefulSet's spec, without its replicas.
    pub spec_hash: Name,
}

/// What a pod template asks for, before admission.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub needs: Needs,
    pub neighbours: Option<Arc<Neighbours>>,
    pub claims: Box<[Name]>,
}

impl Workload {
    pub fn kind(&self) -> Kind {
        Kind::of_workload(&self.api_version, &self.kind_name)
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind(), &self.meta)
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.kind_name, &self.meta)
    }

    pub fn desired(&self) -> i32 {
        self.replicas.unwrap_or(0)
    }

    /// A Deployment's controller copies its annotations to its ReplicaSet, and never takes one off again.
    pub fn inherits_annotations(&self) -> bool {
        self.meta.controller.is_some() && self.kind() == Kind::ReplicaSet
    }

    /// Where a pod of this name stands among a StatefulSet's members, from 0.
    pub fn position_of(&self, pod: &str) -> Option<i32> {
        pod.rsplit_once('-')?.1.parse::<i32>().ok()?.checked_sub(self.first_ordinal)
    }

    pub fn as_target(&self) -> Target {
        Target { kind: self.kind_name.clone(), name: self.meta.name.clone() }
    }

    /// The controller reference that its pods would carry.
    pub fn as_owner(&self) -> Owner {
        Owner {
            api_version: self.api_version.clone(),
            kind: self.kind_name.clone(),
            name: self.meta.name.clone(),
            uid: self.meta.uid.clone(),
            controller: true,
            block_owner_deletion: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    pub meta: Meta,
    pub spec_hash: Name,
}
