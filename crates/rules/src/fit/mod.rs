//! Whether displaced pods would find a node, by the scheduler's hard rules.

mod changes;
mod filter;
mod neighbours;
mod node;
mod placement;
mod preemption;
mod spread;

pub use self::placement::{Old, Placement, Room, SOME_NODE};

#[cfg(test)]
mod tests;
