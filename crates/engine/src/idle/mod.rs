//! Releasing the nodes that hold only add-ons.

mod controller;

pub use self::controller::{Idle, IdleOptions};

#[cfg(test)]
mod tests;
