//! Moves pods off their nodes, whoever asked and whichever process began the move.
//!
//! Each step works a move's state out afresh from the cluster and its marks, and gives a
//! [`decision::Decision`] for it. What is only remembered is timers and failures, whose loss
//! makes Decant wait longer and loses no move.
//!
//! Start at `rules`, the one list that decides for each pod. A pod that no reason in `queued` holds back is started
//! by `start`, and goes by `handover`, `scale` or `plain`. All three end in `eviction`, which waits for `hooks` and `withdrawal`.
//! `resolution` weighs a decision against earlier failures, and `workload` applies it.

mod comeback;
mod comeback_check;
mod decision;
mod eviction;
mod exit;
mod fallback;
mod handover;
mod harm;
mod hooks;
mod intent;
mod last_resort;
mod ledger;
mod min_replicas;
mod mover;
mod notes;
mod orders;
mod out_of_time;
mod pass;
mod plain;
mod preparation;
mod progress;
mod queued;
mod release;
mod resolution;
mod rules;
mod scale;
mod siblings;
mod side_effects;
mod start;
mod switchover;
mod tidy;
mod timers;
mod waits;
mod withdrawal;
mod workload;
mod workload_orders;

pub use self::ledger::extra_pods;
pub(crate) use self::mover::Mover;
pub use self::orders::{MoveRequest, Orders};
pub use self::progress::{MoveMethod, MoveProgress, MoveState, Stage};

#[cfg(test)]
mod tests;
