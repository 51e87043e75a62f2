//! What can go wrong, and what can be taken away from Decant to show that it was needed.

use decant_model::state::ClusterState;
use std::ops::Range;

use clap::ValueEnum;
use decant_model::marks::Intent;
use decant_model::objects::Object;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::maintenance::going_down::Rule;
use decant_sim::cluster::{Reaction, Timing};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A write is made, and its answer is lost.
    LostAnswer,
    /// A write is not made, and nothing says so.
    LostRequest,
    Throttled,
    /// Admission refuses one write.
    Denied,
    /// An eviction spends its budget, and then fails to delete the pod.
    HalfEviction,
    FailedList,
    /// One kind's watch delivers nothing for a while, and does not say so.
    StalledWatch,
    Kill,
    /// A process stands still, as on a laptop that sleeps.
    Suspension,
    Interrupt,
    Rollout,
    PodFailure,
    /// A node is not Ready for a while.
    NodeFailure,
    /// So are half of them.
    MassFailure,
    /// A node is deleted, and may register again.
    NodeDeletion,
    Uncordon,
    /// A pod is bound to a node that is cordoned.
    LatePod,
    /// What `--check` looks at is unwell for a while.
    FailingCheck,
    HookFails,
    HookHangs,
    /// A hook writes far more than may be kept, and much of it steers a terminal.
    HookFloods,
    HookForbidden,
}

impl Fault {
    pub const OF_WRITES: [Self; 5] =
        [Self::LostAnswer, Self::LostRequest, Self::Throttled, Self::Denied, Self::HalfEviction];

    /// Those that strike at a time of their own.
    const TIMED: [Self; 6] =
        [Self::StalledWatch, Self::Kill, Self::Suspension, Self::Interrupt, Self::Rollout, Self::PodFailure];

    /// Those that only a round of several upgrades meets.
    pub const OF_NODES: [Self; 6] = [
        Self::NodeFailure,
        Self::MassFailure,
        Self::NodeDeletion,
        Self::Uncordon,
        Self::LatePod,
        Self::FailingCheck,
    ];

    pub const OF_HOOKS: [Self; 4] = [Self::HookFails, Self::HookHangs, Self::HookFloods, Self::HookForbidden];

    pub fn random_timed(rng: &mut Rng) -> Self {
        // A failing pod is what makes a stale decision wrong, so it gets a larger share.
        if rng.u8(..4) == 0 { Self::PodFailure } else { Self::TIMED[rng.usize(..Self::TIMED.len())] }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::OF_WRITES
            .into_iter()
            .chain([Self::FailedList])
            .chain(Self::TIMED)
            .chain(Self::OF_NODES)
            .chain(Self::OF_HOOKS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Safeguard {
    /// No process sees another's intents to evict.
    Intent,
    /// A list is answered from the process's own view.
    FreshRead,
    /// No process sees Services, so a pod that is Ready is taken to serve.
    ServingCheck,
    /// No process sees Jobs, so any may be retried.
    JobLimits,
    /// No process sees the workloads' hooks.
    Hooks,
    /// No drain restores a spread.
    Rebalancing,
    /// An agent reboots on what it has read, though its write to take the order has failed.
    TakingTheOrder,
    // Each of the rest takes one rule off the list for going down.
    Ours,
    Empty,
    NoSuccessor,
    ClusterReady,
    ControlPlane,
    Limit,
    Group,
    NoneParked,
    NoOutage,
    Room,
    Check,
}

impl Safeguard {
    pub fn rule(self) -> Option<Rule> {
        Some(match self {
            Self::Intent
            | Self::FreshRead
            | Self::ServingCheck
            | Self::JobLimits
            | Self::Hooks
            | Self::TakingTheOrder
            | Self::Rebalancing => {
                return None;
            }
            Self::Ours => Rule::Ours,
            Self::Empty => Rule::Empty,
            Self::NoSuccessor => Rule::NoSuccessor,
            Self::ClusterReady => Rule::ClusterReady,
            Self::ControlPlane => Rule::ControlPlane,
            Self::Limit => Rule::Limit,
            Self::Group => Rule::Group,
            Self::NoneParked => Rule::NoneParked,
            Self::NoOutage => Rule::NoOutage,
            Self::Room => Rule::Room,
            Self::Check => Rule::Check,
        })
    }

    /// The object as a process sees it without this safeguard.
    pub(crate) fn censor(self, mut object: Object, identity: &Name) -> Option<Object> {
        match (self, &object) {
            (Self::ServingCheck, Object::Service(_)) | (Self::JobLimits, Object::Job(_)) => return None,
            (Self::Intent, Object::Pod(pod))
                if Intent::on(pod).is_some_and(|intent| intent.by != *identity) =>
            {
                let meta = object.meta_mut();
                meta.annotations = meta.annotations.with(keys::EVICTING, None);
            }
            (Self::Hooks, Object::Workload(_)) => {
                let meta = object.meta_mut();
                meta.annotations =
                    meta.annotations.with(keys::BEFORE_EVICTION, None).with(keys::HEALTH_CHECK, None);
            }
            _ => {}
        }
        Some(object)
    }
}

/// Components that take their time, each by its own measure.
pub(crate) struct Unsteady {
    pub rng: Rng,
    pub start_millis: Range<u64>,
}

impl Timing for Unsteady {
    fn delay(&mut self, reaction: &Reaction, _: &ClusterState, _: Timestamp) -> Period {
        let millis = match reaction {
            Reaction::Start(_) => self.start_millis.clone(),
            Reaction::Stop(_) | Reaction::Finish(_) | Reaction::Detach(_) => 100..4_000,
            // Often longer than `--settle`, so that being Ready is not enough.
            Reaction::Publish(_) => 10..3_000,
            Reaction::ResyncStatus(_)
            | Reaction::SyncOwner { .. }
            | Reaction::SyncDeployment(_)
            | Reaction::SyncBudget(_)
            | Reaction::Schedule(_) => 5..300,
        };
        Period::millis(self.rng.u64(millis))
    }
}
