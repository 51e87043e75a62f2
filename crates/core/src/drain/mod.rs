//! Draining nodes and restoring them, each as a job that is stepped until it is over.

mod node;
mod restore;
mod run;
mod turn;
mod uninstall;
mod wind_down;

pub use self::restore::Restore;
pub use self::run::Drain;
pub use self::uninstall::Uninstall;
use serde::Serialize;

use crate::Name;
use crate::finding::Finding;
use crate::moves::{Memory, Pass};
use crate::policy::{Filters, Policy};
use crate::survey::Survey;
use crate::time::{Period, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub policy: Policy,
    pub filters: Filters,
    /// How many nodes are emptied at once.
    pub parallel: usize,
    pub max_extra_pods: i32,
    pub exclude_from_load_balancers: bool,
    pub timeout: Option<Period>,
}

/// Work that a driver steps, making the writes it asks for, until it has a conclusion.
pub trait Job {
    fn step(&mut self, survey: &Survey<'_>) -> Pass;
    /// Where the driver records what came of the writes.
    fn memory(&mut self) -> &mut Memory;
    /// Starts nothing more, and winds down what is in flight.
    fn interrupt(&mut self, now: Timestamp);
    fn nodes(&self) -> Vec<NodeState>;
    fn conclusion(&self) -> Option<Conclusion>;
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeState {
    pub name: Name,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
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
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub result: Ended,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ended {
    Done,
    Blocked,
    Interrupted,
}
