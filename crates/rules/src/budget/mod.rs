//! PodDisruptionBudgets: their arithmetic, what the Eviction API makes of it, and their faults.

pub mod allowance;
mod eviction;
pub mod faults;
pub mod report;
pub mod stand_aside;
mod status;
mod view;

pub use self::eviction::{Answer, predict};
pub use self::status::{Computed, DISRUPTION_TIMEOUT, SyncFailure, compute};
pub use self::view::{BudgetView, affected_by};
pub(crate) use self::view::{covers_replacement, named_members};

#[cfg(test)]
mod tests;
