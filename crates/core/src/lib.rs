//! Decant's model of a cluster, and every decision made about it.
//!
//! Nothing here does I/O or reads a clock: objects and the time go in, writes and findings come out.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod action;
pub mod assist;
pub mod backlog;
pub mod budget;
pub mod cluster;
pub mod condition;
pub mod controller;
pub mod disruption;
pub mod drain;
pub mod family;
pub mod finding;
pub mod fit;
pub mod idle;
pub mod keys;
pub mod labels;
pub mod marks;
pub mod model;
pub mod moves;
pub mod notice;
pub mod plan;
pub mod policy;
pub mod pool;
pub mod quantity;
pub mod rules;
pub mod survey;
pub mod text;
pub mod time;
pub mod volumes;

#[cfg(test)]
mod testing;

/// A name, UID, label or other short text. Cloning one never allocates.
pub type Name = smol_str::SmolStr;
