//! The parts of Kubernetes that a drain depends on: the API server's writes, the workload and disruption
//! controllers, the scheduler and the kubelets.
//!
//! Each change gives those components [`Reaction`]s, which they do when the clock reaches them. Nothing else is
//! looked at, so draining one node of a large cluster costs what that node's pods cost.

mod api;
mod budgets;
mod creations;
mod deployments;
mod endpoints;
mod kubelet;
mod machines;
mod owners;
mod patch;
mod pod_creation;
mod reaction;
mod roles;
mod scheduler;
mod scoring;
mod store;
mod triggers;
mod under_way;

pub(crate) use self::api::DEFAULT_GRACE;
pub use self::creations::Setback;
pub use self::reaction::{Reaction, Timing};
pub use self::store::{Change, Election, SimCluster};
