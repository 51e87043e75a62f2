//! The `drains` controller: runs the command line's drain for each NodeDrain.

mod admission;
pub(crate) mod conditions;
mod consent;
mod controller;
pub(crate) mod finalizer;
mod maintenance;
mod phases;
mod run;
mod spec;
mod start;
mod status;
mod stored;
mod undo;
mod window;

pub(crate) use self::admission::unavailable;
pub use self::controller::NodeDrains;
pub(crate) use self::phases::is_draining;
pub use self::phases::reader_for;

#[cfg(test)]
mod tests;
