//! A live copy of the parts of a cluster that have been asked for.

mod feed;
mod handle;
mod shared;
mod state;

pub use self::handle::Mirror;
pub use self::state::State;
