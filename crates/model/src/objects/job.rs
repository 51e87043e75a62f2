use super::meta::Meta;
use crate::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub meta: Meta,
    pub spec_hash: Name,
    /// Neither finished nor suspended.
    pub is_running: bool,
    /// `None` in a snapshot that did not keep it.
    pub backoff_limit: Option<i32>,
    pub backoff_limit_per_index: Option<i32>,
    /// How many of its pods have counted as failed.
    pub failed: i32,
    /// What its `podFailurePolicy` makes of a pod that is evicted, and of one that is deleted.
    pub on_eviction: PodFailure,
    pub on_deletion: PodFailure,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodFailure {
    Ignored,
    /// Against the Job's backoff limits.
    #[default]
    Counted,
    /// The Job fails, or the pod's index does.
    Fatal,
}
