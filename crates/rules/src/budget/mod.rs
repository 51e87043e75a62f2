//! PodDisruptionBudgets: their arithmetic, what the Eviction API makes of it, and their faults.

mod eviction;
pub mod faults;
mod status;
mod view;

pub use self::eviction::{Answer, predict};
pub use self::status::{Computed, DISRUPTION_TIMEOUT, SyncFailure, compute};
pub use self::view::{BudgetView, affected_by};
pub(crate) use self::view::{covers_replacement, named_members};

#[cfg(test)]
mod tests;
