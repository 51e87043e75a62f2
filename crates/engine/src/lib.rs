//! The state machines that decide Decant's writes.
//!
//! Nothing here does I/O or reads a clock: a view of the cluster goes in, and actions come out.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod action;
pub mod controller;
pub mod disruption;
pub mod drain;
pub mod event;
pub mod idle;
pub mod moves;
pub mod node_drain;
pub mod plan;
pub mod surge;
pub mod volumes;
pub mod work_queue;
