//! The state machines that decide Decant's writes.
//!
//! Nothing here does I/O or reads a clock: [`Engine::step`] takes a view of the cluster and returns
//! batches of actions, and whoever makes those writes tells the engine what came of them.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod action;
pub mod agent;
pub mod batch;
pub mod command;
pub mod controller;
pub mod disruption;
pub mod drain;
pub mod drain_command;
mod engine;
pub mod event;
mod failure;
pub mod fights;
pub mod fresh_check;
pub mod hook;
pub mod idle;
pub mod lifecycle;
pub mod moves;
pub mod node_drain;
mod observing;
pub mod operator;
pub mod outbox;
pub mod outcome;
pub mod policies;
pub mod rebalance;
mod rebalancer;
pub mod roll;
mod runs;
pub mod surge;
pub mod uninstall;
pub mod volumes;
pub mod window;
mod work_queue;
pub mod write_log;

pub use self::engine::{Engine, Output};

#[cfg(test)]
mod testing;
