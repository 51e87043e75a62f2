//! The fields of Kubernetes objects that decisions read, and no others.
//!
//! Equality is what the mirror uses to tell whether an update matters.

mod autoscaler;
mod budget;
mod footprint;
mod job;
mod kind;
mod maintenance_policy;
mod meta;
mod node;
mod node_drain;
mod object;
mod pod;
mod scheduling;
mod security;
mod service;
mod storage;
mod webhook;
mod workload;

pub use self::autoscaler::*;
pub use self::budget::*;
pub use self::footprint::*;
pub use self::job::*;
pub use self::kind::*;
pub use self::maintenance_policy::*;
pub use self::meta::*;
pub use self::node::*;
pub use self::node_drain::*;
pub use self::object::*;
pub use self::pod::*;
pub use self::scheduling::*;
pub use self::security::*;
pub use self::service::*;
pub use self::storage::*;
pub use self::webhook::*;
pub use self::workload::*;
