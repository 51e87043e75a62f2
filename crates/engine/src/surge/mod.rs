//! The operator's part in a drain that someone else runs: which pods to move, and what to record.

mod consent;
mod controller;
mod flights;
pub mod gate;
mod in_place;
mod protect;
mod scaler;
mod settings;
mod spread;
mod status;

pub use self::consent::SurgeOptions;
pub(crate) use self::consent::is_discovered;
pub use self::controller::SurgeController;
pub use self::flights::{EndedMove, FlightTracker};
pub use self::protect::Protect;
pub use self::status::ScalerStatus;

#[cfg(test)]
mod tests;
