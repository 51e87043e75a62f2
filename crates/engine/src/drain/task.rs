//! What a drain is given, and what it and the other commands report.

use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::marks::DrainedBy;
use decant_model::policy::{OnDeadline, Policy};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Finding;
use decant_rules::leaving::deadline::Deadline;
use decant_rules::maintenance::not_back::NotBack;
use serde::Serialize;

use super::outages::SeenOutage;
use crate::controller::Controller;
use crate::moves::MoveProgress;

#[derive(Clone, Debug, PartialEq)]
pub struct DrainOptions {
    pub policy: Policy,
    pub filters: Filters,
    /// How many nodes are emptied at once.
    pub parallel: usize,
    pub max_extra_pods: i32,
    pub exclude_from_load_balancers: bool,
    pub timeout: Option<Period>,
    /// How long a pod that is to finish by itself is waited for, if not `--ready-timeout`.
    pub wait_timeout: Option<Period>,
    /// How long after its label a node may still get traffic from its load balancers.
    pub load_balancer_delay: Period,
    /// How long after the drain's start its nodes will be gone.
    pub deadline: Option<Period>,
    pub on_deadline: OnDeadline,
    /// What is left on each node. A NodeDrain is its own record, and has none.
    pub drained_by: Option<DrainedBy>,
}

impl DrainOptions {
    /// Under `--downtime any` a drain must finish wherever kubectl's would, so it waits for only half of its time.
    pub(crate) fn last_resort_at(&self, started: Timestamp) -> Option<Timestamp> {
        let timeout = self.timeout.filter(|_| self.policy.permits().last_resort)?;
        Some(Period(timeout.0 / 2).after(started))
    }

    /// For a report, which tells what comes after the consent. A drain that needs none goes without the hooks.
    pub fn presuming_hooks(mut self) -> Self {
        self.filters.hooks |= !self.policy.permits().last_resort && self.deadline.is_none();
        self
    }

    pub(crate) fn deadline_from(&self, started: Timestamp) -> Option<Deadline> {
        Some(Deadline { at: self.deadline?.after(started), action: self.on_deadline })
    }
}

impl Default for DrainOptions {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            filters: Filters::default(),
            parallel: 1,
            max_extra_pods: 100,
            exclude_from_load_balancers: false,
            timeout: None,
            wait_timeout: None,
            load_balancer_delay: Period::ZERO,
            deadline: None,
            on_deadline: OnDeadline::Evict,
            drained_by: None,
        }
    }
}

/// A controller whose work comes to an end, as a command's does.
pub trait Task: Controller {
    fn nodes(&self) -> Vec<NodeState>;
    /// What it was waiting for at the last step.
    fn progress(&self) -> &[MoveProgress];
    fn conclusion(&self) -> Option<Conclusion>;
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeState {
    pub name: Name,
    pub phase: DrainPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DrainPhase {
    Queued,
    Draining,
    /// Its pods have left, and its volumes are being detached.
    Detaching,
    Drained,
    Blocked,
    /// The drain ended before this node was empty.
    Stopped,
    Restoring,
    Restored,
    // Only in a roll.
    /// It is being emptied before it has a slot.
    Ahead,
    /// It has given up its slot until the pods that are left to finish have.
    Awaiting,
    /// Its command is running.
    Acting,
    /// It has yet to reboot, or to be Ready.
    Returning,
    /// It is back, and its pods and workloads are awaited.
    Recovering,
    Checking,
    Rolled,
    /// It has had no turn, and a finding says why.
    #[serde(rename = "left-out")]
    LeftOut,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub result: Ended,
    pub findings: Vec<Finding>,
    /// The workloads that have fewer ready pods than before they were moved.
    pub not_back: Vec<NotBack>,
    /// In the order in which they began.
    pub outages: Vec<SeenOutage>,
}

impl Conclusion {
    pub fn new(result: Ended, findings: Vec<Finding>) -> Self {
        Self { result, findings, not_back: Vec::new(), outages: Vec::new() }
    }

    pub fn interrupted() -> Self {
        Self::new(Ended::Interrupted, Vec::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ended {
    Done,
    Blocked,
    Interrupted,
}
