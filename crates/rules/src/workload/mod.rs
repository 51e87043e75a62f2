//! What is this workload: which of its pods serve, in which roles, and what would its next pod be?

pub mod colocated;
mod endpoints;
pub mod leaders;
pub mod next_pod;
pub mod per_node;
mod pods;
pub mod roles;
pub mod settled;

pub use self::pods::{Quorum, Readiness, WorkloadPods, not_ready_reason};
