//! The records that Decant keeps on objects, so that any process can finish what another began.
//!
//! These are stored formats: every field has a default, and unknown fields are ignored.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::objects::{Meta, Owner, Pod};
use crate::policy::Policy;
use crate::time::{Period, Timestamp};
use crate::{Name, keys};

pub fn is_marked(meta: &Meta) -> bool {
    [keys::MOVE, keys::RETRY_AFTER, keys::SCALE, keys::FLOOR, keys::EVICTION_REQUESTED]
        .iter()
        .any(|key| meta.annotations.has(key))
}

/// Why a pod is being moved. The move is given up when that no longer holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// Decant is draining its node.
    #[default]
    Drain,
    /// Someone else is, as this taint or cordon shows.
    Marker(Name),
    /// Someone asked to evict it, and the gate is holding that request.
    Eviction,
}

/// The value of [`keys::MOVE`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handover {
    pub cause: Cause,
    pub started: Timestamp,
    pub deadline: Timestamp,
    pub policy: Policy,
    /// The controller reference that the pod had.
    pub replica_set: Owner,
    #[serde(rename = "elders")]
    pub preexisting: PreexistingPods,
    pub added_safe_to_evict: bool,
    /// Attempts that failed before this one.
    pub failures: u32,
    /// Set once the pod is back with its ReplicaSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returned: Option<Returned>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Returned {
    /// The pod's own deletion cost, to put back.
    pub deletion_cost: Option<Name>,
}

impl Handover {
    /// A mark that cannot be read counts as one long past its deadline, so the pod is still looked after.
    pub fn on(pod: &Pod) -> Option<Self> {
        decode(&pod.meta, keys::MOVE)
    }
}

/// Tells the pods that existed at a handover from those made since, by the API server's clock alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreexistingPods {
    until: Timestamp,
    /// Those created in that last second, since creation times are no finer.
    youngest: Vec<Name>,
}

impl PreexistingPods {
    pub fn among(pods: &[&Pod]) -> Self {
        let until = pods.iter().map(|pod| pod.meta.created).max().unwrap_or_default();
        let youngest =
            pods.iter().filter(|pod| pod.meta.created == until).map(|pod| pod.meta.name.clone()).collect();
        Self { until, youngest }
    }

    pub fn include(&self, pod: &Pod) -> bool {
        pod.meta.created < self.until
            || pod.meta.created == self.until && self.youngest.contains(&pod.meta.name)
    }
}

/// The value of [`keys::SCALE`], on a workload whose count has been raised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Surge {
    pub cause: Cause,
    pub started: Timestamp,
    pub deadline: Timestamp,
    pub policy: Policy,
    pub node: Name,
    /// The UIDs of the pods that are still to leave.
    pub pods: Vec<Name>,
    pub original: i32,
    pub raised: i32,
    /// How often the count has been raised.
    pub attempts: u32,
    /// When the pods were taken off the list before they had left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Timestamp>,
}

impl Surge {
    pub fn on(meta: &Meta) -> Option<Self> {
        decode(meta, keys::SCALE)
    }

    pub fn extra_pods(&self) -> i32 {
        self.raised.saturating_sub(self.original).max(0)
    }
}

/// The value of [`keys::FLOOR`], on an autoscaler whose minimum has been raised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Floor {
    pub original: Option<i32>,
    pub raised: i32,
    pub since: Timestamp,
}

impl Floor {
    pub fn on(meta: &Meta) -> Option<Self> {
        decode(meta, keys::FLOOR)
    }
}

/// The value of [`keys::RETRY_AFTER`], left by a failed attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RetryAfter {
    pub time: Timestamp,
    pub failures: u32,
}

impl RetryAfter {
    pub fn on(meta: &Meta) -> Option<Self> {
        decode(meta, keys::RETRY_AFTER)
    }

    pub fn following(earlier_failures: u32, now: Timestamp) -> Self {
        let failures = earlier_failures.saturating_add(1);
        Self {
            time: Period::seconds(600).backed_off(failures, Period::seconds(6 * 3600)).after(now),
            failures,
        }
    }
}

/// The value of [`keys::EVICTION_REQUESTED`], on a pod whose eviction the gate has refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requested {
    /// From then on, its eviction is let through.
    pub deadline: Timestamp,
    /// What the request asked for.
    pub grace_period: Option<i64>,
}

impl Requested {
    pub fn on(pod: &Pod) -> Option<Self> {
        decode(&pod.meta, keys::EVICTION_REQUESTED)
    }

    /// It outlasts its deadline, so that a drain that is still retrying is not held all over again.
    pub fn forgotten_at(self) -> Timestamp {
        Period::seconds(600).after(self.deadline)
    }
}

/// The mark under this key. One that cannot be read has every default.
pub fn decode<T: DeserializeOwned + Default>(meta: &Meta, key: &str) -> Option<T> {
    Some(serde_json::from_str(meta.annotations.get(key)?).unwrap_or_default())
}

/// A mark as the text of an annotation.
pub fn encode(mark: &impl Serialize) -> String {
    serde_json::json!(mark).to_string()
}
