//! Plays seeded drains, rolls and NodeDrains under faults on the simulated cluster, and checks Decant's promises.
//!
//! A round is a function of its seed alone, so any failure can be replayed.

pub mod apps;
mod comebacks;
pub mod consolidation;
pub mod faults;
mod going_down;
mod harm;
pub mod hindrance;
mod hooks;
pub mod jobs;
mod machines;
pub mod occurrence;
pub mod placement;
pub mod primary;
mod process;
pub mod promises;
mod proxy;
pub mod round;
pub mod scenario;
pub mod tally;
pub mod upgrade;
mod watches;
