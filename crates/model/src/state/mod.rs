//! The indexed state of a cluster: what a mirror keeps current, or a dump fills once.

mod coverage;
mod folding;
mod index;
mod listed;
mod load;
mod queries;
mod sharing;
mod store;
mod table;

pub use self::coverage::{Coverage, Scope, Source};
pub use self::folding::Folding;
pub use self::load::NodeLoad;
pub use self::store::{Applied, ClusterState};
