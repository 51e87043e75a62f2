//! A node's lifecycle, which `drain`, `roll`, NodeDrains, the forecast and the rehearsal all run.
//!
//! ```text
//! Queued → Draining → Drained → Down → Returning → Recovering → Checking → Done
//!    └→ without a slot ⇅   └→ given back, and queued again         any → halted
//! ```
//!
//! Its users supply [`Settings`], which say what the maintenance is and what to do when a node is blocked, and
//! a `Store`, which keeps each node's [`Turn`](decant_model::marks::Turn). Without a maintenance, a node ends at `Drained`.
//!
//! Start at `step`, the one function that takes a node to its next step. `clearance`, `emptying`, `maintenance`,
//! `reboot`, `recovery`, `without_slot`, `before`, `giving_back` and `leaving_out` hold those steps, and `node` their state. `queue` says when a
//! node starts, `ramp` how many, `choice` which, and `passing` when one that was blocked has another try. `slot` declares
//! a node to other processes, and `run` and `ending` take the whole from its first node to its last mark.

mod before;
mod check;
mod choice;
mod clearance;
mod cordon;
mod emptying;
mod ending;
mod failed_search;
mod final_wait;
mod giving_back;
mod leaving_out;
mod maintenance;
mod node;
mod passing;
mod queue;
mod ramp;
mod reboot;
mod recovery;
mod run;
mod settings;
mod slot;
mod spread;
mod step;
mod surroundings;
mod trouble;
mod without_slot;

pub(crate) use self::cordon::reason_to_leave_out;
pub use self::node::Help;
pub(crate) use self::node::NodeTurn;
pub(crate) use self::run::Lifecycle;
pub(crate) use self::settings::{Maintenance, Order, Settings, Store, WhenBlocked, Work};
pub use self::settings::{NODE_TIMEOUT, Pacing};
