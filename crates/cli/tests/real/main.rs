//! The built program and its image against real nodes. Each test has a cluster of its own.

mod databases;
mod enclosure;
mod operator;
mod requests;
mod roll;
#[path = "../cluster/running.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod running;
mod support;
mod unattended;
