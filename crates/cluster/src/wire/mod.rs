//! Kubernetes objects as they arrive, cut down to the fields that decisions read.
//!
//! Every field has a default and unknown ones are skipped, so no valid object fails to decode. A snapshot
//! is these same types written out again: it cannot hold more than decisions need, or less.

mod admission;
mod autoscaler;
mod budget;
mod codec;
mod job;
mod managers;
mod meta;
mod node;
mod pod;
mod pod_needs;
mod pod_security;
mod pod_spec;
mod pool;
mod service;
mod shape;
mod spec_hash;
mod storage;
mod workload;

pub use self::codec::{Codec, Page, PageMetadata};
pub(crate) use self::meta::Metadata;
pub(crate) use self::shape::drop_absent;

#[cfg(test)]
mod tests;
