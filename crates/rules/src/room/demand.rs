//! Demand: whatever needs a node and is not an add-on.

use std::collections::{BTreeSet, HashSet};

use decant_model::Name;
use decant_model::objects::{Job, Kind, Node, Object, ObjectRef, Phase, Pod, Stored};
use decant_model::state::{ClusterState, Scope};
use serde::Serialize;
use serde_json::Value;

use crate::finding::baseline::{self, Baseline};

pub struct Demand<'a> {
    cluster: &'a ClusterState,
    /// The UIDs of the workloads whose hash matches the baseline's.
    add_ons: HashSet<&'a Name>,
    has_baseline: bool,
    /// What keeps us from telling. With any, no node is idle.
    pub doubts: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdleReport {
    pub demand: bool,
    /// All that the demand consists of, whether or not it is on a node.
    pub demanded_by: BTreeSet<ObjectRef>,
    pub baseline: bool,
    pub doubts: Vec<String>,
    pub nodes: Vec<IdleNode>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdleNode {
    pub name: Name,
    pub idle: bool,
    pub cordoned: bool,
    pub held_by: BTreeSet<ObjectRef>,
}

impl<'a> Demand<'a> {
    pub const KINDS: [Kind; 6] =
        [Kind::Node, Kind::Pod, Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::Job];

    pub fn in_cluster(cluster: &'a ClusterState) -> Self {
        Self::new(cluster, Baseline::in_cluster(cluster))
    }

    pub fn new(cluster: &'a ClusterState, baseline: Result<Option<Baseline>, String>) -> Self {
        let unread = Self::KINDS.into_iter().filter(|kind| !cluster.coverage.has(*kind, &Scope::All));
        let doubts = unread
            .map(|kind| format!("{kind} could not be read"))
            .chain(baseline.as_ref().err().cloned())
            .collect();
        let baseline = baseline.ok().flatten();
        let hashes = baseline.as_ref().map(Baseline::hashes).unwrap_or_default();
        let matching = baseline::present(cluster)
            .filter(|(entry, _)| hashes.get(&entry.reference()) == Some(&&entry.spec_hash));
        Self {
            cluster,
            add_ons: matching.map(|(_, meta)| &meta.uid).collect(),
            has_baseline: baseline.is_some(),
            doubts,
        }
    }

    /// What makes this pod demand: its workload, or itself if it has none.
    pub fn holder(&self, pod: &Pod) -> Option<ObjectRef> {
        if pod.belongs_to_node() || pod.phase == Phase::Finished {
            return None;
        }
        let namespace = &pod.meta.namespace;
        let Some(owner) = self.cluster.top_owner(pod) else { return Some(pod.reference()) };
        let job = self.cluster.get::<Job>(namespace, &owner.name).filter(|job| job.meta.uid == owner.uid);
        let is_at_rest = job.is_some_and(|job| !job.is_running)
            || self.cluster.owner(namespace, owner).is_some_and(|it| it.replicas == Some(0));
        (!is_at_rest && !self.add_ons.contains(&owner.uid)).then(|| owner.reference(namespace))
    }

    pub fn is_idle(&self, node: &Name) -> bool {
        self.doubts.is_empty() && self.cluster.pods_on(node).all(|pod| self.holder(pod).is_none())
    }

    /// `unreconciled` are the custom resources that count.
    pub fn report(self, unreconciled: Vec<ObjectRef>) -> IdleReport {
        let cluster = self.cluster;
        // These want pods, whether or not they have any.
        let wanting =
            baseline::KINDS.into_iter().flat_map(|kind| cluster.objects(kind)).filter(
                |object| match object {
                    Object::Workload(workload) => workload.desired() > 0,
                    Object::Job(job) => job.is_running,
                    _ => false,
                },
            );
        let workloads = wanting
            .filter(|it| !self.add_ons.contains(&it.meta().uid))
            .map(|it| ObjectRef::new(it.kind().name(), it.meta()));
        let demanded_by: BTreeSet<_> = cluster
            .all::<Pod>()
            .filter_map(|pod| self.holder(pod))
            .chain(workloads)
            .chain(unreconciled)
            .collect();
        let node = |node: &Node| {
            let name = node.meta.name.clone();
            IdleNode {
                cordoned: node.cordoned,
                idle: self.is_idle(&name),
                held_by: cluster.pods_on(&name).filter_map(|pod| self.holder(pod)).collect(),
                name,
            }
        };
        let nodes = cluster.all().map(node).collect();
        IdleReport {
            demand: !demanded_by.is_empty() || !self.doubts.is_empty(),
            demanded_by,
            baseline: self.has_baseline,
            doubts: self.doubts,
            nodes,
        }
    }
}

/// Whether a custom resource's operator has nothing left to do for it, by whichever signs the kind has.
pub fn is_reconciled(object: &Value) -> bool {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let ready = status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == "Ready");
    let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let observed = number(&status["observedGeneration"]).or_else(|| number(&ready?["observedGeneration"]));
    metadata["deletionTimestamp"].is_null()
        && (ready.is_some() || observed.is_some())
        && ready.is_none_or(|it| it["status"] == "True")
        && observed.is_none_or(|it| Some(it) >= number(&metadata["generation"]))
}
