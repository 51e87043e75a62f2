//! Telling add-ons from demand, and releasing the nodes that hold none.

pub mod baseline;
mod controller;
mod demand;

pub use self::controller::{Idle, Options};
pub use self::demand::{Demand, IdleNode, IdleReport, is_reconciled};

#[cfg(test)]
mod tests;
