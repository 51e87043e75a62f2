//! The work of Kubernetes' disruption controller: each budget's status, and pods' stale conditions.

mod controller;
mod status;

pub use self::controller::Disruption;

#[cfg(test)]
mod tests;
