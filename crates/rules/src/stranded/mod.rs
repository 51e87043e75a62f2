//! Claims stranded on a lost node's disk: finding them, and what guards them from deletion.

mod claims;
mod guards;
pub mod progress;
mod records;
mod report;

pub use self::claims::{Stranded, claim_owner, stranded_claims};
pub use self::guards::{Authority, Limits, guards, is_alive, may_delete, missing_since, next_change};
pub use self::records::{HOUR, Leadership, Missing, Recovery, recent};
pub use self::report::VolumeReport;
