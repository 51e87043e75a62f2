//! Claims stranded on a lost node's disk: finding them, guarding them, and replacing them.

mod controller;
mod guards;
mod job;
mod marks;
mod recovery;

use serde::Serialize;

pub use self::controller::Volumes;
pub(crate) use self::controller::flag;
pub use self::guards::{Authority, Limits, guards, may_delete};
pub use self::job::Recover;
pub use self::marks::Recovery;
use crate::cluster::Cluster;
use crate::finding::{Code, Finding, Severity, ranked};
use crate::model::{Claim, Kind, Node, Pod, Stored, Volume, Workload};
use crate::text::{join, shell_word};
use crate::time::Timestamp;
use crate::{Name, keys};

/// A claim whose pod waits for a node that no longer exists.
pub struct Stranded<'a> {
    pub claim: &'a Claim,
    /// `None` for a claim that was still to be provisioned there.
    pub volume: Option<&'a Volume>,
    pub pod: &'a Pod,
    /// The lost node, as the volume or the claim knows it.
    pub node: String,
    /// How many nodes with stranded claims are lost, this one included.
    lost_nodes: usize,
}

/// Every stranded claim. Without the nodes and the volumes there is no telling, and so there are none.
pub fn stranded(cluster: &Cluster) -> Vec<Stranded<'_>> {
    if !cluster.coverage.is_current(Kind::Node) || !cluster.coverage.is_current(Kind::Volume) {
        return Vec::new();
    }
    let claims = cluster.unscheduled_pods().flat_map(|pod| pod.claims.iter().map(move |claim| (pod, claim)));
    let known = claims.filter(|(pod, _)| cluster.knows(Kind::Claim, &pod.meta.namespace));
    let mut all: Vec<_> = known
        .filter_map(|(pod, claim)| Stranded::of(cluster, pod, cluster.get(&pod.meta.namespace, claim)?))
        .collect();
    // Where another pod waits for a member's claim too, the member is the one that counts.
    all.sort_by_cached_key(|it| (it.claim.key(), it.stateful_set(cluster).is_none()));
    all.dedup_by(|a, b| a.claim.meta.uid == b.claim.meta.uid);
    let lost_nodes = all.iter().map(|it| &it.node).collect::<std::collections::HashSet<_>>().len();
    all.into_iter().map(|it| Stranded { lost_nodes, ..it }).collect()
}

impl<'a> Stranded<'a> {
    fn of(cluster: &'a Cluster, pod: &'a Pod, claim: &'a Claim) -> Option<Self> {
        let Some(name) = &claim.volume else {
            let node = claim
                .meta
                .annotations
                .get(keys::SELECTED_NODE)
                .filter(|node| cluster.node(node).is_none())?;
            return Some(Self { claim, volume: None, pod, node: node.to_string(), lost_nodes: 1 });
        };
        let volume = cluster.get::<Volume>("", name).filter(|volume| volume.node_local)?;
        let affinity = volume.affinity.as_ref()?;
        let terms = affinity.node_selector_terms.iter().map(|term| join(&term.match_expressions, ","));
        let node = affinity.only_node().map_or_else(|| join(terms, " or "), ToString::to_string);
        let is_reachable = cluster.all::<Node>().any(|node| volume.reaches(node));
        (!is_reachable).then_some(Self { claim, volume: Some(volume), pod, node, lost_nodes: 1 })
    }

    /// The StatefulSet that would recreate the claim from one of its templates.
    pub fn stateful_set(&self, cluster: &'a Cluster) -> Option<&'a Workload> {
        maker(cluster, self.pod, &self.claim.meta.name)
    }

    /// What replacing the claim gives up.
    pub fn loss(&self) -> String {
        match self.volume {
            Some(volume) => format!("the data in volume {} on the lost node {}", volume.meta.name, self.node),
            None => format!("no data, since it was never provisioned on the lost node {}", self.node),
        }
    }

    fn command(&self, flags: &str) -> String {
        let meta = &self.claim.meta;
        format!("decant volumes recover -n {} {}{flags}", shell_word(&meta.namespace), shell_word(&meta.name))
    }

    pub fn finding(&self) -> Finding {
        let message = format!(
            "pod {} cannot be scheduled, since its node ({}) no longer exists",
            self.pod.meta.name, self.node
        );
        let remedy = format!("{}  # abandons {}, once its guards allow", self.command(""), self.loss());
        Finding::new(Code::VolumeStranded, Severity::Warning, self.claim.reference(), message, remedy)
    }

    pub fn report(&self, cluster: &Cluster, limits: Limits, now: Timestamp) -> VolumeReport {
        let guards = guards(cluster, self, Authority::Unattended(limits), now);
        VolumeReport {
            namespace: self.claim.meta.namespace.clone(),
            claim: self.claim.meta.name.clone(),
            volume: self.volume.map(|volume| volume.meta.name.clone()),
            pod: self.pod.meta.name.clone(),
            node: self.node.clone(),
            recoverable: !guards.iter().any(Finding::blocks),
            findings: ranked(guards.iter().chain([&self.finding()])),
        }
    }
}

fn maker<'a>(cluster: &'a Cluster, pod: &Pod, claim: &str) -> Option<&'a Workload> {
    let template = claim.strip_suffix(pod.meta.name.as_str())?.strip_suffix('-')?;
    let set = cluster.controller_of(&pod.meta).filter(|it| it.kind() == Kind::StatefulSet)?;
    set.claim_templates.iter().any(|it| it == template).then_some(set)
}

#[derive(Debug, Serialize)]
pub struct VolumeReport {
    pub namespace: Name,
    pub claim: Name,
    pub volume: Option<Name>,
    pub pod: Name,
    pub node: String,
    /// The `volumes` controller would replace it, at most after waiting.
    pub recoverable: bool,
    pub findings: Vec<Finding>,
}

#[cfg(test)]
mod tests;
