//! A plan, as it is printed.

use std::collections::BTreeSet;

use decant_engine::moves::MoveMethod;
use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_model::state::ClusterState;
use decant_rules::finding;
use decant_rules::finding::Finding;
use decant_rules::leaving::hooks::Hooks;
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::remedy::Reader;
use rayon::prelude::*;
use serde::Serialize;

use crate::verdict::{Unread, Verdict};

#[derive(Debug, Serialize)]
pub struct Plan {
    pub verdict: Verdict,
    /// The resources that the plan needed and could not read.
    pub unchecked: BTreeSet<String>,
    pub nodes: Vec<NodePlan>,
}

#[derive(Debug, Serialize)]
pub struct NodePlan {
    pub name: Name,
    pub verdict: Verdict,
    /// What keeps node autoscalers from ever picking this node: budgets at 0, and pods that opt out.
    #[serde(rename = "pinnedBy")]
    pub pinned_by: BTreeSet<ObjectRef>,
    /// About the node itself, or about pods that are not on it yet.
    pub findings: Vec<Finding>,
    /// The workloads that would have an outage, however short.
    pub outages: BTreeSet<ObjectRef>,
    /// The workloads that would still be short of pods once the drain is over.
    #[serde(rename = "notBack")]
    pub not_back: Vec<NotBack>,
    /// How many pods would leave, and have no replacement that starts.
    #[serde(rename = "podsWithNowhereToGo")]
    pub pods_with_nowhere_to_go: i32,
    /// How often a leader on it would be evicted, or switch over.
    pub elections: usize,
    pub pods: Vec<PodPlan>,
}

#[derive(Debug, Serialize)]
pub struct PodPlan {
    pub namespace: Name,
    pub name: Name,
    pub workload: ObjectRef,
    pub action: PodAction,
    #[serde(rename = "leader", skip_serializing_if = "std::ops::Not::not")]
    pub is_leader: bool,
    /// Those that would run before it leaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Box<Hooks>>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PodAction {
    Handover,
    Scale,
    Evict,
    Skip,
    Blocked,
}

impl From<MoveMethod> for PodAction {
    fn from(method: MoveMethod) -> Self {
        match method {
            MoveMethod::Handover => Self::Handover,
            MoveMethod::Scale => Self::Scale,
            MoveMethod::Evict => Self::Evict,
        }
    }
}

impl Plan {
    /// Spells every remedy for this reader.
    pub fn address(&mut self, reader: &Reader, cluster: &ClusterState) {
        self.nodes.par_iter_mut().for_each(|node| {
            let of_pods = node.pods.iter_mut().flat_map(|pod| &mut pod.findings);
            let of_workloads = node.not_back.iter_mut().flat_map(|workload| &mut workload.findings);
            finding::address(of_pods.chain(of_workloads).chain(&mut node.findings), reader, cluster);
        });
    }

    pub(super) fn of(mut nodes: Vec<NodePlan>, unread: &Unread) -> Self {
        if unread.is_blinding() {
            for node in &mut nodes {
                node.verdict = node.verdict.max(Verdict::Unknown);
            }
        }
        let verdict = nodes.iter().map(|node| node.verdict).max().unwrap_or(Verdict::Ready);
        Self { verdict, unchecked: unread.names(), nodes }
    }
}
