//! Reads a cluster or a dump into Decant's model, and makes the writes that its decisions ask for.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod access;
mod answer;
pub mod api;
pub mod baseline;
pub mod connect;
pub mod customs;
pub mod dump;
pub mod event_writer;
pub mod events;
mod hooks;
pub mod mirror;
mod owners;
pub mod read;
mod rivals;
pub mod run_loop;
pub mod scope;
mod surge;
pub mod tasks;
pub mod wire;
pub mod write;
