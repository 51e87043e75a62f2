//! Whether a workload meets its topology spread constraints, and which pod's handover would restore them.
//!
//! During a handover the old pod still counts for its domain, so the replacement can land in any. Once the old pod
//! has gone, the constraint steers the next replacement to the domain that is short.

mod counts;
mod restoring;

pub use self::counts::{Counts, breach, constraints, excess};
pub use self::restoring::{Mover, obstacle, pod_to_move};

#[cfg(test)]
mod tests;
