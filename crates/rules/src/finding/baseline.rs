//! The record of which workloads are add-ons.

use std::collections::BTreeMap;

use decant_model::objects::{ConfigMap, Kind, Meta, Object, ObjectRef};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use serde::{Deserialize, Serialize};

pub const KINDS: [Kind; 4] = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::Job];

/// A stored format: unknown fields are ignored, and a missing one is an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub manager: Name,
    pub measured_at: Timestamp,
    pub workloads: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
    pub spec_hash: Name,
}

impl Entry {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef { kind: self.kind.clone(), namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Changed,
    Came,
    Went,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub change: Change,
    #[serde(flatten)]
    pub workload: ObjectRef,
}

/// Every workload that a baseline could hold.
pub fn present(cluster: &ClusterState) -> impl Iterator<Item = (Entry, &Meta)> {
    KINDS.into_iter().flat_map(|kind| cluster.objects(kind)).filter_map(|object| {
        let spec_hash = match object {
            Object::Workload(it) => &it.spec_hash,
            Object::DaemonSet(it) => &it.spec_hash,
            Object::Job(it) => &it.spec_hash,
            _ => return None,
        };
        let (meta, kind) = (object.meta(), object.kind().name().into());
        Some((
            Entry {
                kind,
                namespace: meta.namespace.clone(),
                name: meta.name.clone(),
                spec_hash: spec_hash.clone(),
            },
            meta,
        ))
    })
}

impl Baseline {
    pub fn record(cluster: &ClusterState, is_chosen: impl Fn(&Meta) -> bool, now: Timestamp) -> Self {
        let workloads =
            present(cluster).filter(|(_, meta)| is_chosen(meta)).map(|(entry, _)| entry).collect();
        Self {
            manager: keys::FIELD_MANAGER.into(),
            measured_at: Timestamp::from_second(now.as_second()).unwrap_or(now),
            workloads,
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let baseline: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let is_sound = |it: &&Entry| {
            KINDS.iter().any(|kind| kind.name() == it.kind)
                && it.spec_hash.len() == 64
                && it.spec_hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        match baseline.workloads.iter().find(|it| !is_sound(it)) {
            Some(entry) => {
                Err(format!("{} needs a known kind and a specHash of 64 hex digits", entry.reference()))
            }
            None => Ok(baseline),
        }
    }

    /// The one in the ConfigMap, if there is one, or why that cannot be told.
    pub fn in_cluster(cluster: &ClusterState) -> Result<Option<Self>, String> {
        let (namespace, name, _) = keys::BASELINE;
        if let Some(failure) = cluster.coverage.failure(Kind::ConfigMap, &Scope::Namespace(namespace.into()))
        {
            return Err(format!("the baseline cannot be read: {failure}"));
        }
        let stored = cluster.get::<ConfigMap>(namespace, name).map(|it| Self::parse(&it.baseline));
        stored
            .transpose()
            .map_err(|error| format!("the baseline in ConfigMap {namespace}/{name} is corrupt: {error}"))
    }

    pub fn hashes(&self) -> BTreeMap<ObjectRef, &Name> {
        self.workloads.iter().map(|entry| (entry.reference(), &entry.spec_hash)).collect()
    }

    /// `is_chosen` narrows the workloads that count as having come.
    pub fn diff(&self, cluster: &ClusterState, is_chosen: impl Fn(&Meta) -> bool) -> Vec<Difference> {
        let mut recorded = self.hashes();
        let compare = |(entry, meta): (Entry, &Meta)| {
            let change = match recorded.remove(&entry.reference()) {
                Some(hash) => (*hash != entry.spec_hash).then_some(Change::Changed),
                None => is_chosen(meta).then_some(Change::Came),
            };
            Some(Difference { change: change?, workload: entry.reference() })
        };
        let mut differences: Vec<_> = present(cluster).filter_map(compare).collect();
        differences
            .extend(recorded.into_keys().map(|workload| Difference { change: Change::Went, workload }));
        differences
    }
}
