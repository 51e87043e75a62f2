//! The marks of a move. They are stored formats: a field is never renamed, and unknown fields are ignored.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::codec::{decode, decode_over};
use crate::objects::{Meta, Owner, Pod};
use crate::policy::Policy;
use crate::time::{Period, Timestamp};
use crate::{Name, keys};

/// Whether the object carries a mark that some process must see to its end.
pub fn is_marked(meta: &Meta) -> bool {
    const KEYS: [&str; 7] = [
        keys::MOVE,
        keys::EVICTING,
        keys::RETRY_AFTER,
        keys::SCALE,
        keys::FLOOR,
        keys::EVICTION_REQUESTED,
        keys::HOOKS,
    ];
    meta.annotations.iter().any(|(key, _)| KEYS.contains(&key.as_str()))
}

/// The key of a mark that records what to undo, and that cannot be read well enough to undo it.
pub fn unreadable_key(meta: &Meta) -> Option<&'static str> {
    if meta.annotations.has(keys::SCALE) && Surge::on(meta).is_none() {
        Some(keys::SCALE)
    } else if meta.annotations.has(keys::FLOOR) && Floor::on(meta).is_none() {
        Some(keys::FLOOR)
    } else {
        None
    }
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
    /// Its workload's spread is being restored, after the drain of this node.
    Spread(Name),
}

impl Cause {
    pub fn is_for_spread(&self) -> bool {
        matches!(self, Self::Spread(_))
    }

    /// What an unknown cause is taken for. In someone else's drain, Decant only adds pods.
    fn cautious() -> Self {
        Self::Marker(keys::UNSCHEDULABLE.into())
    }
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
    /// The value that Decant has given [`keys::DO_NOT_DISRUPT`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_do_not_disrupt: Option<Name>,
    /// The pod has data or work whose loss nobody has accepted, so Decant evicts it only once someone asks for that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_pod: bool,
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
    /// Without a deadline that can be read, the move is long overdue, and so is ended with care.
    pub fn on(pod: &Pod) -> Option<Self> {
        let cautious = || Self { cause: Cause::cautious(), ..Self::default() };
        decode_over(&pod.meta, keys::MOVE, cautious, &[])
    }

    /// Whether the pod's [`keys::DO_NOT_DISRUPT`] is the one that Decant set.
    pub fn owns_do_not_disrupt(&self, pod: &Pod) -> bool {
        self.added_do_not_disrupt
            .as_ref()
            .is_some_and(|value| pod.meta.annotations.is(keys::DO_NOT_DISRUPT, value))
    }
}

/// The value of [`keys::EVICTING`]: one process's word that it is about to evict this pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The process. No other may act on the intent, or remove it before it expires.
    pub by: Name,
    /// Of two intents that cannot both be acted on, the later one is dropped.
    pub since: Timestamp,
    pub expires: Timestamp,
}

impl Intent {
    /// Short enough for `restore` to outwait the intent of a process that was killed.
    pub const LIFETIME: Period = Period::seconds(20);
    /// No eviction is sent this close to the end, which leaves time for it to arrive and for clocks to differ.
    const MARGIN: Period = Period::seconds(5);

    pub fn new(by: &Name, now: Timestamp) -> Self {
        Self { by: by.clone(), since: now, expires: Self::LIFETIME.after(now) }
    }

    pub fn on(pod: &Pod) -> Option<Self> {
        let cautious = || Self { expires: Timestamp::MAX, ..Self::default() };
        decode_over(&pod.meta, keys::EVICTING, cautious, &[])
    }

    /// It keeps its place among other intents.
    pub fn renewed(self, now: Timestamp) -> Self {
        Self { expires: Self::LIFETIME.after(now), ..self }
    }

    pub fn usable_until(&self) -> Timestamp {
        Self::MARGIN.before(self.expires)
    }

    pub fn leaves_time_to_evict(&self, now: Timestamp) -> bool {
        now < self.usable_until()
    }
}

/// Tells the pods that existed at a handover from those made since, by the API server's clock alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreexistingPods {
    until: Timestamp,
    /// Those created in that last second, since creation times are no finer.
    youngest: BTreeSet<Name>,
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
#[serde(rename_all = "camelCase")]
pub struct Surge {
    #[serde(default)]
    pub cause: Cause,
    #[serde(default)]
    pub started: Timestamp,
    #[serde(default)]
    pub deadline: Timestamp,
    #[serde(default)]
    pub policy: Policy,
    #[serde(default)]
    pub node: Name,
    /// The UIDs of the pods that are still to leave.
    #[serde(default)]
    pub pods: Vec<Name>,
    pub original: i32,
    pub raised: i32,
    /// How often the count has been raised.
    #[serde(default)]
    pub attempts: u32,
    /// When the pods were taken off the list before they had left.
    #[serde(rename = "withdrawn", skip_serializing_if = "Option::is_none")]
    pub cancelled: Option<Timestamp>,
}

impl Surge {
    /// `None` too if the counts cannot be read.
    pub fn on(meta: &Meta) -> Option<Self> {
        let cautious = || Self { cause: Cause::cautious(), ..Self::default() };
        decode_over(meta, keys::SCALE, cautious, &["original", "raised"])
    }

    pub fn extra_pods(&self) -> i32 {
        self.raised.saturating_sub(self.original).max(0)
    }
}

/// The value of [`keys::FLOOR`], on an autoscaler whose minimum has been raised.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Floor {
    #[serde(deserialize_with = "Option::deserialize")]
    pub original: Option<i32>,
    pub raised: i32,
    #[serde(default)]
    pub since: Timestamp,
}

impl Floor {
    /// `None` too if the minimums cannot be read.
    pub fn on(meta: &Meta) -> Option<Self> {
        decode_over(meta, keys::FLOOR, Self::default, &["original", "raised"])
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
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requested {
    /// From then on, its eviction is let through.
    pub deadline: Timestamp,
    /// What the request asked for.
    pub grace_period: Option<i64>,
    /// The user who asked.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub by: Name,
    /// Its node may be taken away with no further notice, so it must be evicted by then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evict_by: Option<Timestamp>,
    /// Set if no replacement starts first. Decant then only prepares the pod, and whoever asked evicts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preparation: Option<Preparation>,
    /// Its node was leaving when it was asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_for_a_drain: bool,
    /// It has taken the place of an earlier request, which nobody followed up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_second: bool,
}

/// How far a pod is on its way to someone else's eviction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Preparation {
    UnderWay,
    /// Proxies have had their time. It may go until its kubelet gives it its readiness back.
    Withdrawn,
    /// It may go as it is, since this time.
    Released(Timestamp),
}

impl Preparation {
    /// A drain that is still running asks again within this time.
    pub const DRAINER_PATIENCE: Period = Period::seconds(30);
}

impl Requested {
    pub fn on(pod: &Pod) -> Option<Self> {
        decode(&pod.meta, keys::EVICTION_REQUESTED)
    }

    /// Whether the pod is being prepared for a drain that is over.
    pub fn is_called_off(&self, is_node_leaving: bool) -> bool {
        self.preparation.is_some() && self.is_for_a_drain && !is_node_leaving
    }

    /// It outlasts its deadline, so that a drain that is still retrying is not held all over again.
    pub fn forgotten_at(&self) -> Timestamp {
        Period::seconds(600).after(self.deadline)
    }
}
