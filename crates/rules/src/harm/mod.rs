//! What would an eviction cost, and has anyone accepted that?

pub mod consent;
pub mod jobs;
pub mod losses;
pub mod outage;
pub mod refusal;
