//! What one workload goes through in a play.

use decant_model::objects::{ObjectRef, Pod};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, Severity};
use decant_rules::harm::outage;

#[derive(Clone)]
pub(super) struct History {
    pub object: ObjectRef,
    /// One of the pods that it had at the start.
    pub sample: Pod,
    /// Having no ready pod is an outage. It is not for a Job, for placeholder pods or for a node's own agent.
    pub can_go_down: bool,
    /// A Service takes its pods for ready as soon as they have started.
    pub is_unprobed: bool,
    pub ready_at_start: i32,
    pub ready: i32,
    pub lowest_ready: i32,
    pub moves: usize,
    pub elections: usize,
    pub outages: Vec<Outage>,
    /// The one that it is in, unless that is for want of any ready pod.
    pub short_of: Option<outage::Outage>,
    /// It has blocked a node. From then on its pods are left where they are, as if that had been fixed.
    pub is_set_aside: bool,
    /// At most one of each code.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub start: Timestamp,
    /// `None` if it does not end.
    pub end: Option<Timestamp>,
}

impl History {
    pub fn new(object: ObjectRef, sample: &Pod, can_go_down: bool) -> Self {
        Self {
            object,
            sample: sample.clone(),
            can_go_down,
            is_unprobed: false,
            ready_at_start: 0,
            ready: 0,
            lowest_ready: 0,
            moves: 0,
            elections: 0,
            outages: Vec::new(),
            short_of: None,
            is_set_aside: false,
            findings: Vec::new(),
        }
    }

    pub fn count_ready_at_start(&mut self) {
        self.ready_at_start += 1;
        self.ready += 1;
        self.lowest_ready += 1;
    }

    pub fn lose_ready_pod(&mut self) {
        self.ready -= 1;
        if !self.is_set_aside {
            self.lowest_ready = self.lowest_ready.min(self.ready);
        }
    }

    pub fn is_down(&self) -> bool {
        self.outages.last().is_some_and(|outage| outage.end.is_none())
    }

    pub fn come_back(&mut self, now: Timestamp) {
        self.short_of = None;
        if let Some(outage) = self.outages.last_mut() {
            outage.end.get_or_insert(now);
        }
    }

    /// However many pods share a cause, the first to show it at its gravest stands for all.
    pub fn note(&mut self, finding: Finding) {
        if finding.severity == Severity::Info {
            return;
        }
        match self.findings.iter_mut().find(|known| known.code == finding.code) {
            Some(known) if known.severity < finding.severity => *known = finding,
            Some(_) => {}
            None => self.findings.push(finding),
        }
    }

    pub fn blocks(&self) -> bool {
        self.findings.iter().any(Finding::blocks)
    }

    pub fn goes_down(&self) -> bool {
        !self.outages.is_empty()
    }

    /// An outage that does not end is counted up to `end`.
    pub fn downtime(&self, end: Timestamp) -> Period {
        Period(self.outages.iter().map(|it| Period::between(it.start, it.end.unwrap_or(end)).0).sum())
    }
}
