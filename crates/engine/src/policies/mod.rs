//! The `policies` controller: makes NodeDrains for the nodes that a MaintenancePolicy finds due, and deletes them again.
//!
//! A `Reboot` policy has one NodeDrain at a time, for all the nodes that are due as it is made. Those that come due
//! meanwhile are in the next one. A `Drain` policy has one for each node, which it keeps until the condition clears.

mod as_roll;
mod controller;
mod names;
mod node_drains;
mod node_marks;
mod status;
mod survey;

pub use self::as_roll::{PolicyRoll, as_roll};
pub use self::controller::Policies;
pub(crate) use self::node_marks::unmark;
