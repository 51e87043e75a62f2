//! The `surge` controller: moves for other people's drains, and the record of them.

use std::collections::{HashMap, HashSet};

use decant_engine::action::Outcome;
use decant_engine::controller::Controller;
use decant_engine::event::Event;
use decant_engine::moves::{self, Batch, Memory, Pass, Stage};
use decant_engine::surge::{self, Eviction, Flight, Record, SurgeOptions};
use decant_engine::work_queue::{Next, WorkQueue};
use decant_model::objects::{Key, Kind, Object, ObjectRef, Pod};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;

use crate::metrics::Metrics;

pub struct Surge<'c> {
    options: &'c SurgeOptions,
    metrics: &'c Metrics,
    memory: Memory,
    /// Budgets whose EvictionAutoScaler may be out of date.
    scalers: WorkQueue,
    /// Objects on which a user may have made a setting.
    settings: WorkQueue,
    flights: HashMap<Key, Flight>,
    /// By budget, until its EvictionAutoScaler shows it.
    evictions: HashMap<Key, Eviction>,
    /// Since when each pod has needed a person, and why.
    blocked: HashMap<ObjectRef, (Timestamp, Vec<Finding>)>,
}

impl Controller for Surge<'_> {
    fn look(&mut self, view: &ClusterView<'_>, changed: &[Object]) -> Pass {
        let cluster = view.cluster;
        self.scalers.extend(changed.iter().flat_map(|object| surge::affected_budgets(cluster, object)));
        self.settings
            .extend(changed.iter().filter(|object| surge::bad_setting(object).is_some()).map(Object::key));
        let mut pass = surge::pass(view, self.options, &mut self.memory);
        self.track_flights(view);
        self.track_blocked(view, &mut pass);

        self.settings.work(&mut pass, view.now, |key| {
            let finding = cluster.object(key).and_then(surge::bad_setting);
            Next {
                events: Vec::from_iter(finding.and_then(|it| Event::of_finding(cluster, &it))),
                ..Next::default()
            }
        });
        let standings = std::mem::take(&mut pass.standings);
        self.scalers.work(&mut pass, view.now, |budget| {
            let record = Record { standings: &standings, last_eviction: self.evictions.get(budget) };
            let action = surge::reconcile(view, self.options, budget, &record);
            if action.is_none() {
                self.evictions.remove(budget);
            }
            action.into()
        });
        pass
    }

    fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        if !self.scalers.record(batch, outcomes, now) {
            self.memory.record(batch, outcomes, now);
        }
    }
}

impl<'c> Surge<'c> {
    pub fn new(options: &'c SurgeOptions, metrics: &'c Metrics) -> Self {
        let (memory, scalers, settings, flights, evictions, blocked) = Default::default();
        Self { options, metrics, memory, scalers, settings, flights, evictions, blocked }
    }

    /// Counts moves by how they are seen to end, since the eviction is often someone else's.
    fn track_flights(&mut self, view: &ClusterView<'_>) {
        let flights = surge::flights(view.cluster);
        for (key, flight) in
            self.flights.extract_if(|key, flight| flights.get(key).is_none_or(|it| it.uid != flight.uid))
        {
            let pod = view.cluster.get::<Pod>(&key.namespace, &key.name);
            let has_left = pod.is_none_or(|pod| pod.meta.uid != flight.uid || !pod.is_active());
            self.metrics
                .count_move(flight.method, has_left.then(|| Period::between(flight.started, view.now)));
            for name in flight.budgets.into_iter().filter(|_| has_left) {
                let budget = Key { kind: Kind::Budget, namespace: key.namespace.clone(), name };
                self.evictions.insert(
                    budget.clone(),
                    Eviction { pod: key.name.to_string(), time: to_the_second(view.now) },
                );
                self.scalers.extend([budget]);
            }
        }
        self.flights = flights;
    }

    fn track_blocked(&mut self, view: &ClusterView<'_>, pass: &mut Pass) {
        let cluster = view.cluster;
        let mut earlier = std::mem::take(&mut self.blocked);
        let mut told: HashSet<_> = earlier.values().flat_map(|(_, findings)| findings.clone()).collect();
        for standing in pass.standings.iter().filter(|standing| standing.stage <= Stage::Blocked) {
            let (since, known) = earlier.remove(&standing.pod).unwrap_or((view.now, Vec::new()));
            if known != standing.findings {
                self.scalers.extend(budgets_of(cluster, &standing.pod));
                let news = standing
                    .findings
                    .iter()
                    .filter(|finding| finding.blocks() && told.insert((*finding).clone()));
                pass.events.extend(news.filter_map(|finding| Event::of_finding(cluster, finding)));
            }
            self.blocked.insert(standing.pod.clone(), (since, standing.findings.clone()));
        }
        self.scalers.extend(earlier.keys().flat_map(|pod| budgets_of(cluster, pod)));
        let since = self.blocked.values().map(|(since, _)| *since).min();
        self.metrics.set_load(moves::extra_pods(cluster), self.blocked.len(), since);
    }
}

fn budgets_of(cluster: &ClusterState, pod: &ObjectRef) -> Vec<Key> {
    let key = Key { kind: Kind::Pod, namespace: pod.namespace.clone(), name: pod.name.clone() };
    cluster.object(&key).map(|pod| surge::affected_budgets(cluster, pod)).unwrap_or_default()
}
