//! Replacing the claims that are stranded on a lost node's disk.

mod controller;
mod job;
mod recovery;

pub use self::controller::Volumes;
pub(crate) use self::controller::flag;
pub use self::job::Recover;

#[cfg(test)]
mod tests;
