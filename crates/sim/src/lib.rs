//! A modelled cluster on a virtual clock, and `decant plan`, which drains it with the real engine.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod cluster;
pub mod forecast;
mod node_copy;
pub mod plan;
pub mod rehearsal;
pub mod simulation;
pub mod status;
mod verdict;
