//! What Decant knows of a cluster: the objects, cut down to the fields that decisions read, their indexed
//! store, and the marks that Decant keeps on them.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod condition;
pub mod filters;
pub mod keys;
pub mod labels;
pub mod marks;
mod multimap;
pub mod objects;
pub mod parallel;
pub mod policy;
pub mod programs;
pub mod quantity;
pub mod state;
pub mod text;
pub mod time;

/// A name, UID, label or other short text. Cloning one never allocates.
pub type Name = smol_str::SmolStr;
