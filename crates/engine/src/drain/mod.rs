//! Draining nodes and restoring them.

mod aftermath;
mod losses;
mod moved;
mod node_run;
pub(crate) mod node_writes;
pub(crate) mod preparation;
mod recreated;
mod restore;
mod run;
mod task;
mod uninstall;
pub(crate) mod wind_down;
mod withholding;

pub use self::losses::refusals;
pub(crate) use self::moved::MovedWorkloads;
pub use self::node_writes::{lifts_cordon, plain_cordon, uncordon};
pub use self::restore::Restore;
pub use self::run::Drain;
pub use self::task::{Conclusion, DrainOptions, DrainPhase, Ended, NodeState, Task};
pub use self::uninstall::Uninstall;

#[cfg(test)]
mod tests;
