//! Draining nodes and restoring them, each as a job that is stepped until it is over.

mod node;
mod restore;
mod run;
mod turn;
mod uninstall;
mod wind_down;

use decant_model::Name;
use decant_model::policy::{Filters, Policy};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;
use serde::Serialize;

pub use self::restore::Restore;
pub use self::run::Drain;
pub use self::uninstall::Uninstall;
use crate::moves::{Memory, Pass};

#[derive(Clone, Debug, PartialEq)]
pub struct DrainOptions {
    pub policy: Policy,
    pub filters: Filters,
    /// How many nodes are emptied at once.
    pub parallel: usize,
    pub max_extra_pods: i32,
    pub exclude_from_load_balancers: bool,
    pub timeout: Option<Period>,
}

/// Work that a driver steps, making the writes it asks for, until it has a conclusion.
pub trait Task {
    fn step(&mut self, view: &ClusterView<'_>) -> Pass;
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
