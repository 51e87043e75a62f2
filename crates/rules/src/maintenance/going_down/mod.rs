//! May this node go down now? Every roll and NodeDrain asks here: before a node's drain, so that none is
//! emptied in vain, and again on a fresh read just before its maintenance begins.
//!
//! `list` has the rules in order, `down` says which other nodes are down, and `pods` has the rules about pods.

mod candidate;
mod down;
mod list;
mod pods;
mod question;

pub use self::candidate::{Candidate, Moment, Objection, Rule};
pub use self::down::{DownNodes, left_down};
pub use self::list::objection;
pub use self::pods::{awaited_successor, staying_replicas};

#[cfg(test)]
mod tests;
