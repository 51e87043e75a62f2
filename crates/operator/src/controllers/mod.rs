//! The controllers by name: what each reads, and how it is started.

mod surge;

use decant_engine::action::Outcome;
use decant_engine::controller::Controller;
use decant_engine::disruption::Disruption;
use decant_engine::idle::Idle;
use decant_engine::moves::{Batch, Pass};
use decant_engine::node_drain::Drains;
use decant_engine::surge::Protect;
use decant_engine::volumes::Volumes;
use decant_model::objects::Object;
use decant_model::time::Timestamp;
use decant_rules::view::ClusterView;

use self::surge::Surge;
use crate::metrics::Metrics;
use crate::role::Role;
use crate::settings::Settings;

impl Role {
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
    fn look(&mut self, view: &ClusterView<'_>, changed: &[Object]) -> Pass {
        let Self(volumes, metrics) = self;
        let pass = volumes.look(view, changed);
        metrics.set_stranded(volumes.stranded);
        pass
    }

    fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        self.0.record(batch, outcomes, now);
    }
}
