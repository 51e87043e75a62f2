//! Moves pods off their nodes, whoever asked and whichever process began the move.
//!
//! Each step works a move's state out afresh from the cluster and its marks, and one `match` gives the
//! [`decision::Decision`] for that state. What is only remembered is timers and failures, whose loss
//! makes Decant wait longer and loses no move.
//!
//! Start at `pod`, which picks the state machine for a pod: `queued` for one that is not moving yet, then
//! `handover`, `scale` or `plain`. All three end in `eviction`, which waits for `withdrawal`. A move first
//! asks `side_effects` what its replacement costs others, and `plain` asks `comeback` whether that can start.
//! `ladder` says what becomes of a method that fails, and `out_of_time` of a pod whose node is about to be gone.
//! `resolution` then weighs a decision against earlier failures, and `workload` applies it.

mod agenda;
mod comeback;
mod comeback_check;
mod decision;
mod eviction;
mod handover;
mod harm;
mod ladder;
mod last_rung;
mod ledger;
mod min_replicas;
mod mover;
mod notes;
mod orders;
mod out_of_time;
mod own_intent;
mod pass;
mod plain;
mod pod;
mod progress;
mod queued;
mod rejoin;
mod resolution;
mod scale;
mod siblings;
mod side_effects;
mod start;
mod switchover;
mod timers;
mod waits;
mod withdrawal;
mod workload;

pub use self::ledger::extra_pods;
pub(crate) use self::mover::Mover;
pub use self::orders::{MoveRequest, Orders};
pub use self::progress::{MoveMethod, MoveProgress, MoveState, Stage};

#[cfg(test)]
mod tests;
