//! A node's lifecycle, which `drain`, `roll`, NodeDrains, the forecast and the rehearsal all run.
//!
//! ```text
//! Queued → Draining → Drained → Down → Returning → Recovering → Checking → Done
//!              └──────────┴→ given back, and queued again          any → halted
//! ```
//!
//! Its users supply [`Settings`], which say what the maintenance is and what to do when a node is blocked, and
//! a `Store`, which keeps each node's [`Turn`](decant_model::marks::Turn). Without a maintenance, a node ends at `Drained`.
//!
//! Start at `step`, the one function that takes a node to its next step. `clearance`, `emptying`, `maintenance`,
//! `recovery` and `giving_back` hold those steps, and `node` their state. `queue` says which node starts, `slot`
//! declares it to other processes, and `run` and `ending` take the whole from its first node to its last mark.

mod aftermath;
mod check;
mod clearance;
mod cordon;
mod emptying;
mod ending;
mod giving_back;
mod maintenance;
mod node;
mod queue;
mod recovery;
mod run;
mod settings;
mod slot;
mod spread;
mod step;
mod surroundings;

pub(crate) use self::cordon::reason_to_leave_out;
pub use self::node::Help;
pub(crate) use self::node::NodeTurn;
pub(crate) use self::queue::Limits;
pub(crate) use self::run::Lifecycle;
pub use self::settings::NODE_TIMEOUT;
pub(crate) use self::settings::{Maintenance, Settings, Store, WhenBlocked, Work};
