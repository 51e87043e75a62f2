//! A rehearsal, as it is printed.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_rules::finding::Finding;
use serde::Serialize;

use crate::verdict::Verdict;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rehearsal {
    pub verdict: Verdict,
    /// It finishes only if nodes are added, and the rest of the report takes that for granted.
    pub needs_room: bool,
    /// The resources that it needed and could not read.
    pub unchecked: BTreeSet<String>,
    /// In the order of their turns.
    pub nodes: Vec<RehearsedNode>,
    /// The workloads that would have an outage, however short.
    pub outages: BTreeSet<ObjectRef>,
    /// How often a leader would be evicted, or switch over.
    pub elections: usize,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct RehearsedNode {
    pub name: Name,
    pub result: NodeResult,
    /// Those of pods that come to it earlier in the roll too.
    pub evictions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeResult {
    /// An earlier run has rolled it.
    Skipped,
    /// Someone else has cordoned it, or it is marked to be skipped.
    LeftOut,
    Rolled,
    Blocked,
    NotReached,
}
