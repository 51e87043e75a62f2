//! Whether displaced pods would find a node, by the scheduler's hard rules.

mod neighbours;
mod node;
mod placement;
mod spread;

pub use self::placement::{Old, Placement, Room};

#[cfg(test)]
mod tests;
