//! The controllers by name: what each reads, and how it is started.

mod surge;

use decant_cluster::read;
use decant_core::action::Outcome;
use decant_core::assist::Protect;
use decant_core::controller::Controller;
use decant_core::disruption::Disruption;
use decant_core::idle::Idle;
use decant_core::model::{Kind, Object};
use decant_core::moves::{Batch, Pass};
use decant_core::pool::Drains;
use decant_core::survey::Survey;
use decant_core::time::Timestamp;
use decant_core::volumes::Volumes;

use self::surge::Surge;

use crate::{Metrics, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Role {
    Surge,
    Drains,
    Volumes,
    Idle,
    Gate,
    Protect,
    Disruption,
}

impl Role {
    /// It, and the controller through which it acts.
    pub fn with_helper(self) -> impl Iterator<Item = Self> {
        let helper = match self {
            Self::Idle => Some(Self::Drains),
            Self::Gate | Self::Protect => Some(Self::Surge),
            _ => None,
        };
        std::iter::once(self).chain(helper)
    }

    /// The kinds without which it must decide nothing.
    pub(crate) fn essentials(self) -> &'static [Kind] {
        use Kind::*;
        match self {
            Self::Surge => &[Node, Namespace, Pod, Deployment, ReplicaSet, Budget, Scaler],
            Self::Drains => &[Node, Pod, Deployment, ReplicaSet, Budget, NodeDrain],
            Self::Idle => &[Node, NodeDrain],
            Self::Gate | Self::Protect => &[],
            Self::Volumes => &[Pod, StatefulSet, Claim],
            Self::Disruption => &[Pod, Budget, Deployment, ReplicaSet, StatefulSet, ReplicationController],
        }
    }

    /// Every kind that it reads from the start.
    pub(crate) fn kinds(self) -> impl Iterator<Item = Kind> {
        let others: &[Kind] = match self {
            Self::Surge | Self::Drains => &read::PLANNED,
            Self::Idle => &[Kind::Job, Kind::ConfigMap],
            Self::Gate | Self::Protect => &[],
            Self::Volumes => &[Kind::Node, Kind::Namespace, Kind::Volume, Kind::StorageClass],
            Self::Disruption => &[Kind::CustomOwner],
        };
        self.essentials().iter().chain(others).copied()
    }

    /// What it runs while this process leads.
    pub(crate) fn start<'c>(
        self,
        settings: &'c Settings,
        metrics: &'c Metrics,
    ) -> Option<Box<dyn Controller + 'c>> {
        Some(match self {
            // Every replica answers, and the leader's surge controller does the rest.
            Self::Gate => return None,
            Self::Protect => Box::new(Protect::new(settings.options.clone())),
            Self::Surge => Box::new(Surge::new(&settings.options, metrics)),
            Self::Volumes => Box::new(Gauged(
                Volumes::new(settings.volumes, settings.options.policy.ready_timeout),
                metrics,
            )),
            Self::Drains => Box::new(Drains::new(settings.drains.clone())),
            Self::Idle => Box::new(Idle::new(settings.idle.clone())),
            Self::Disruption => Box::new(Disruption::default()),
        })
    }
}

/// The `volumes` controller, with its gauge.
struct Gauged<'c>(Volumes, &'c Metrics);

impl Controller for Gauged<'_> {
    fn look(&mut self, survey: &Survey<'_>, changed: &[Object]) -> Pass {
        let Self(volumes, metrics) = self;
        let pass = volumes.look(survey, changed);
        metrics.set_stranded(volumes.stranded);
        pass
    }

    fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        self.0.record(batch, outcomes, now);
    }
}
