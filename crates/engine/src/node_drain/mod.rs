//! The `drains` controller: runs the lifecycle for each NodeDrain, with each node's turn stored in its status.

mod admission;
mod checks;
pub(crate) mod conditions;
mod consent;
mod controller;
mod downtime;
pub(crate) mod finalizer;
mod of_policy;
mod phases;
mod progress;
mod run;
mod spec;
mod status;
mod stored;
mod turns;
mod undo;

pub(crate) use self::admission::{Hold, check_spec, unavailable};
pub use self::controller::NodeDrains;
pub(crate) use self::phases::is_draining;
pub use self::phases::reader_for;
pub use self::spec::options;

#[cfg(test)]
mod tests;
