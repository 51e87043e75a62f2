//! Runs the controllers while this process leads, and reports what they do.

use std::sync::Arc;

use decant_cluster::events::ApiEvent;
use decant_cluster::mirror::{Mirror, State};
use decant_cluster::run_loop::{self, Observer};
use decant_cluster::tasks::Tasks;
use decant_engine::Output;
use decant_engine::action::{Action, Write};
use decant_engine::command::{Command, CommandEnd};
use decant_engine::disruption::Disruption;
use decant_engine::idle::Idle;
use decant_engine::node_drain::NodeDrains;
use decant_engine::operator::Controllers;
use decant_engine::outcome::{Outcome, Refusal};
use decant_engine::policies::Policies;
use decant_engine::surge::{FlightTracker, Protect, SurgeController};
use decant_engine::volumes::Volumes;
use decant_model::time::Timestamp;
use tracing::warn;

use crate::events::Publisher;
use crate::metrics::Metrics;
use crate::notifier::Notifier;
use crate::prometheus;
use crate::role::Role;
use crate::settings::Settings;

/// Runs until it is dropped, which also ends its writes.
pub async fn run(mirror: &Mirror, settings: &Settings, metrics: &Arc<Metrics>) {
    let notifier = settings.notify_url_file.clone().map(|file| Notifier::start(file, Arc::clone(metrics)));
    let mut reporter = Reporter {
        publisher: Publisher::start(mirror.api().clone(), notifier, metrics),
        queries: Tasks::default(),
        metrics,
        flights: FlightTracker::default(),
    };
    let never = std::future::pending();
    run_loop::run(mirror, controllers(settings), &settings.leaving_taints, &mut reporter, never).await;
}

/// The gate is not among them: every replica answers, and the leader's `surge` controller does the rest.
fn controllers(settings: &Settings) -> Controllers {
    let is_on = |role| settings.roles.contains(&role);
    let options = &settings.options;
    Controllers {
        surge: is_on(Role::Surge).then(|| SurgeController::new(options.clone())),
        drains: is_on(Role::Drains).then(|| NodeDrains::new(settings.drains.clone())),
        volumes: is_on(Role::Volumes).then(|| Volumes::new(settings.volumes, options.policy.ready_timeout)),
        idle: is_on(Role::Idle).then(|| Idle::new(settings.idle.clone(), decant_sim::plan::is_harmless)),
        policies: is_on(Role::Policies).then(|| Policies::new(settings.drains.clone())),
        protect: is_on(Role::Protect).then(|| Protect::new(options.clone())),
        disruption: is_on(Role::Disruption).then(Disruption::default),
        only_observes: settings.only_observes,
    }
}

struct Reporter<'m> {
    publisher: Publisher<'m>,
    metrics: &'m Metrics,
    flights: FlightTracker,
    queries: Tasks<Command, CommandEnd>,
}

impl Observer<Controllers> for Reporter<'_> {
    fn stepped(&mut self, controllers: &mut Controllers, output: &Output, state: &State) {
        let cluster = &state.cluster;
        self.queries.keep_running(&output.commands, prometheus::run);
        self.publisher.tell(output.made.iter().flat_map(|action| ApiEvent::of_action(cluster, action)));
        self.publisher.tell(output.events.iter().filter_map(|event| ApiEvent::of(cluster, event)));

        self.publisher.tell(output.denials.iter().filter_map(|denial| ApiEvent::of_denial(cluster, denial)));
        self.publisher.tell(output.fights.iter().map(|fight| ApiEvent::of_fight(cluster, fight)));
        self.metrics.count_step();
        let now = Timestamp::now();
        for ended in self.flights.observe(cluster, now) {
            self.metrics.count_move(ended.method, ended.duration);
        }
        self.metrics.blocked().update(controllers.blocked_pods(), now);
        if let Some(volumes) = &controllers.volumes {
            self.metrics.set_stranded(volumes.stranded);
        }
    }

    fn next_command_end(&mut self) -> impl Future<Output = (Command, CommandEnd)> {
        self.queries.next_end()
    }

    fn answered(&mut self, action: &Action, outcome: &Outcome) {
        if let Some(error) = outcome.error() {
            warn!(object = %action.object, action = ?action.kind, error, "a write failed");
        }
        // These are decided again at once, and say nothing about the cluster's health.
        let is_routine = matches!(
            outcome,
            Outcome::Refused(Refusal::Conflict | Refusal::Skipped | Refusal::Contradicted(_))
        );
        if !is_routine && action.write != Write::Nothing {
            self.metrics.count_write(*outcome == Outcome::Done);
        }
    }
}
