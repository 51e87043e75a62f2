//! Emptying one node, the writes to nodes, and their undoing.

mod losses;
mod moved;
pub(crate) mod node_writes;
mod outages;
mod recreated;
mod restore;
mod run;
mod task;
pub(crate) mod wind_down;
mod withholding;

pub use self::losses::refusals;
pub use self::node_writes::{lifts_cordon, plain_cordon, uncordon};
pub(crate) use self::outages::Outages;
pub use self::outages::SeenOutage;
pub use self::restore::Restore;
pub(crate) use self::run::{Drain, DrainState, Terms};
pub use self::task::{Conclusion, DrainOptions, DrainPhase, Ended, NodeState, Task};
pub(crate) use self::withholding::Moves;
