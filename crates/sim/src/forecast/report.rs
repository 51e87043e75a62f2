//! A forecast, as it is printed. Times are seconds from the start of the upgrade.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_rules::finding::Finding;
use decant_rules::leaving::hooks::Hooks;
use serde::Serialize;

use super::options::{Drainer, Strategy};
use super::timeline::Phase;
use crate::verdict::Verdict;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// Of the whole upgrade, whichever workloads are listed.
    pub verdict: Verdict,
    pub drainer: Drainer,
    pub strategy: Strategy,
    pub seconds: u64,
    pub peak_extra_pods: i32,
    pub shortfall: Vec<Shortfall>,
    /// Those that the upgrade touches: outages first, then blockers.
    pub workloads: Vec<WorkloadForecast>,
    /// Those that go down, and that Decant would refuse to take down without `--downtime brief`.
    pub without_consent: Vec<ObjectRef>,
    /// The only one whose workloads are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    /// How many more go down or block, outside that namespace.
    pub troubled_elsewhere: usize,
    /// Those that are about no workload.
    pub findings: Vec<Finding>,
    /// In the order of their turns.
    pub nodes: Vec<NodeForecast>,
    /// The same upgrade under each drainer. It is empty unless the drainer is kubectl.
    pub comparison: Vec<Comparison>,
    pub assumptions: Vec<Assumption>,
    /// The resources that it needed and could not read.
    pub unchecked: BTreeSet<String>,
}

/// Add this many nodes like this one.
#[derive(Debug, PartialEq, Serialize)]
pub struct Shortfall {
    /// Empty if the node has no zone.
    pub zone: Name,
    pub nodes: usize,
    pub like: Name,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadForecast {
    #[serde(flatten)]
    pub workload: ObjectRef,
    pub owner: Name,
    /// How often one of its pods is evicted.
    pub moves: usize,
    /// The pod that leads it now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<Name>,
    /// How often its leader is evicted, or switches over.
    pub elections: usize,
    /// Those that would run before each of its pods leaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Hooks>,
    /// How many of its pods are ready now.
    pub ready: i32,
    pub lowest_ready: i32,
    #[serde(flatten)]
    pub fate: Fate,
    pub start_seconds: u64,
    /// Those of the play that the timeline shows.
    pub outages: Vec<Span>,
    pub findings: Vec<Finding>,
}

/// What becomes of a workload in its worst play.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fate {
    pub blocks: bool,
    pub times_down: usize,
    /// How long it is down, in all. An outage that does not end counts until the upgrade's end.
    pub down_seconds: u64,
    pub stays_down: bool,
    /// Its only pod is replaced first, and has no readiness probe to say when the new one really serves.
    pub cannot_tell: bool,
    /// It goes down or blocks in some plays, and not in others.
    pub depends_on_placement: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

#[derive(Debug, Serialize)]
pub struct NodeForecast {
    pub name: Name,
    pub zone: Name,
    pub phases: Vec<PhaseSpan>,
}

#[derive(Debug, Serialize)]
pub struct PhaseSpan {
    pub phase: Phase,
    #[serde(flatten)]
    pub span: Span,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub drainer: Drainer,
    pub seconds: u64,
    /// Only those that go down or block, or may.
    pub workloads: Vec<ComparedWorkload>,
    /// Those that are about no workload.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct ComparedWorkload {
    #[serde(flatten)]
    pub workload: ObjectRef,
    #[serde(flatten)]
    pub fate: Fate,
}

#[derive(Debug, Serialize)]
pub struct Assumption {
    /// The flags that set it, with the values in force.
    pub flags: String,
    pub meaning: String,
}

impl Fate {
    pub fn goes_down(&self) -> bool {
        self.down_seconds > 0
    }

    pub fn is_troubled(&self) -> bool {
        self.goes_down() || self.blocks
    }

    /// Whether it is known to stay up and block nothing.
    pub fn is_well(&self) -> bool {
        !self.is_troubled() && !self.cannot_tell
    }
}

impl Forecast {
    pub fn all_findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        let compared = self.comparison.iter_mut().flat_map(|it| &mut it.findings);
        self.workloads.iter_mut().flat_map(|it| &mut it.findings).chain(&mut self.findings).chain(compared)
    }
}

impl Comparison {
    pub fn fate_of(&self, workload: &ObjectRef) -> Fate {
        self.workloads.iter().find(|it| it.workload == *workload).map(|it| it.fate).unwrap_or_default()
    }
}
