//! Can it come back? What would keep a pod's replacement from starting once the pod is gone.
//!
//! It is asked about the pod that will be created, and by `plan` and every drain alike.

pub mod admission;
mod claims;
mod limits;
mod obstacle;
mod order;
pub mod parking;
pub mod pod_security;
mod rules;
mod webhooks;

pub use self::claims::unusable as unusable_claim;
pub use self::obstacle::{Obstacle, Outlook};
pub use self::rules::{obstacle, obstacle_besides_parking, obstacle_besides_room, parked_by};
pub use self::webhooks::{
    covering as webhooks_covering, on_eviction as webhooks_on_eviction, service_of as webhook_service,
};

#[cfg(test)]
mod tests;
