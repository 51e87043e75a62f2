//! Runs a workload's hooks once a pod's turn has come: the health check in the other members, and then the pod's own.
//!
//! Each try holds an intent, so that no sibling leaves meanwhile, and is on record on the pod. A process that
//! finds another's try unfinished makes it again, so a hook runs at least once.

mod attempt;
mod states;
mod successor;

pub(super) use self::attempt::see_through;
pub(super) use self::states::{Clearance, before_the_budget, decide, reason_to_keep};
