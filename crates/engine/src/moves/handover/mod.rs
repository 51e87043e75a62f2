//! A handover from first write to last.
//!
//! The pod's controller reference is moved from its ReplicaSet to the Deployment. The ReplicaSet then
//! starts a replacement, while the pod goes on serving and counting in its budget.

mod give_up;
mod kept_pod;
mod states;
mod writes;

pub(super) use self::states::{decide, evict_misplaced, misplaced_replacement};
pub(super) use self::writes::begin;
