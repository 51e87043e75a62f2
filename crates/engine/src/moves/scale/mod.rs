//! A scale surge from first write to last: raise the count, let the pods go, and put the count back.
//!
//! The record on the workload is written first and removed last. Between them each write to the count
//! holds only if the count is still what we left, so a user's own change is kept, and only if the record
//! is the one that it was decided on, so a process with an old view undoes no later surge.

mod scale_back;
mod states;
mod writes;

pub(super) use self::states::{decide, evict_next, next_to_evict};
pub(super) use self::writes::begin;
