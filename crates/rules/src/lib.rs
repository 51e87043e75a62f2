//! Questions about a cluster that need no memory: what a budget allows, where a pod fits, how it should
//! leave its node, and what stands in the way.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod budget;
pub mod comeback;
pub mod finding;
pub mod fit;
pub mod harm;
pub mod leaving;
pub mod lint;
pub mod maintenance;
pub mod remedy;
pub mod room;
pub mod spread;
pub mod stranded;
pub mod view;
pub mod workload;
