use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::kind::{Kind, group_of};
use crate::labels::Labels;
use crate::time::Timestamp;
use crate::{Name, keys, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub name: Name,
    /// Empty for a cluster-wide object.
    pub namespace: Name,
    pub uid: Name,
    pub version: Version,
    pub created: Timestamp,
    /// When its grace period ends, once deletion has been asked for.
    pub deleted: Option<Timestamp>,
    pub labels: Labels,
    /// Only those that [`crate::keys::is_read`].
    pub annotations: Labels,
    pub controller: Option<Arc<Owner>>,
}

impl Meta {
    pub fn is_controlled_by(&self, uid: &str) -> bool {
        self.controller.as_ref().is_some_and(|owner| owner.uid == uid)
    }
}

/// A `resourceVersion`. All compare equal, since a new one alone changes no decision.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Version(pub Name);

impl PartialEq for Version {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub uid: Name,
    pub controller: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Owner {
    /// The kind under which the owner is filed. Jobs and DaemonSets have no scale, and are not read.
    pub fn workload_kind(&self) -> Option<Kind> {
        match Kind::of_workload(&self.api_version, &self.kind) {
            Kind::CustomOwner if self.is_job() || self.is("apps", "DaemonSet") => None,
            Kind::CustomOwner if self.is("", "Node") || self.is("", "Pod") => None,
            kind => Some(kind),
        }
    }

    /// Argo's controller does nothing about a drain, unlike most that have a kind of their own.
    pub fn is_a_rollout(&self) -> bool {
        self.is("argoproj.io", "Rollout")
    }

    pub fn is_run_by_an_operator(&self) -> bool {
        self.workload_kind() == Some(Kind::CustomOwner) && !self.is_a_rollout()
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && group_of(&self.api_version) == group
    }

    pub fn is_job(&self) -> bool {
        self.is("batch", "Job")
    }

    pub fn reference(&self, namespace: &Name) -> ObjectRef {
        ObjectRef { kind: self.kind.clone(), namespace: namespace.clone(), name: self.name.clone() }
    }
}

/// An object, as findings and events name it.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct ObjectRef {
    #[schemars(with = "String")]
    pub kind: Name,
    #[serde(default)]
    #[schemars(with = "String")]
    pub namespace: Name,
    #[schemars(with = "String")]
    pub name: Name,
}

impl ObjectRef {
    pub fn new(kind: &str, meta: &Meta) -> Self {
        Self { kind: kind.into(), namespace: meta.namespace.clone(), name: meta.name.clone() }
    }

    pub fn node(name: &Name) -> Self {
        Self::cluster_wide(Kind::Node, name)
    }

    pub fn cluster_wide(kind: Kind, name: &Name) -> Self {
        Self { kind: kind.name().into(), namespace: Name::default(), name: name.clone() }
    }

    /// The kind as a person would type it.
    pub fn short_kind(&self) -> String {
        match self.kind.as_str() {
            "PodDisruptionBudget" => "pdb".to_owned(),
            "PersistentVolumeClaim" => "pvc".to_owned(),
            "PersistentVolume" => "pv".to_owned(),
            "HorizontalPodAutoscaler" => "hpa".to_owned(),
            other => other.to_lowercase(),
        }
    }

    pub fn path(&self) -> String {
        text::path(&self.namespace, &self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.short_kind(), self.path())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub meta: Meta,
}

impl Namespace {
    /// Whether the operator must keep out, whatever else opts in. A value that we cannot read means so too.
    pub fn is_disabled(&self) -> bool {
        self.meta.deleted.is_some()
            || self.meta.labels.get(keys::ENABLED).is_some_and(|value| value != "true")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigMap {
    pub meta: Meta,
    pub baseline: String,
}

/// Where an object is filed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(kind: Kind, meta: &Meta) -> Self {
        let name = if kind == Kind::CustomOwner { &meta.uid } else { &meta.name };
        Self { kind, namespace: meta.namespace.clone(), name: name.clone() }
    }
}
