//! The `surge` controller: moves for other people's drains, and the record of them.

use std::collections::{HashMap, HashSet};

use decant_core::action::Outcome;
use decant_core::assist::{self, Eviction, Flight, Record};
use decant_core::backlog::{Backlog, Next};
use decant_core::cluster::Cluster;
use decant_core::controller::Controller;
use decant_core::finding::Finding;
use decant_core::model::{Key, Kind, Object, ObjectRef, Pod};
use decant_core::moves::{self, Batch, Memory, Pass, Stage};
use decant_core::notice::Notice;
use decant_core::survey::Survey;
use decant_core::time::{Period, Timestamp, to_the_second};

use crate::Metrics;

pub struct Surge<'c> {
    options: &'c assist::Options,
    metrics: &'c Metrics,
    memory: Memory,
    /// Budgets whose EvictionAutoScaler may be out of date.
    scalers: Backlog,
    /// Objects on which a user may have made a setting.
    settings: Backlog,
    flights: HashMap<Key, Flight>,
    /// By budget, until its EvictionAutoScaler shows it.
    evictions: HashMap<Key, Eviction>,
    /// Since when each pod has needed a person, and why.
    blocked: HashMap<ObjectRef, (Timestamp, Vec<Finding>)>,
}

impl Controller for Surge<'_> {
    fn look(&mut self, survey: &Survey<'_>, changed: &[Object]) -> Pass {
        let cluster = survey.cluster;
        self.scalers.extend(changed.iter().flat_map(|object| assist::affected_budgets(cluster, object)));
        self.settings
            .extend(changed.iter().filter(|object| assist::bad_setting(object).is_some()).map(Object::key));
        let mut pass = assist::pass(survey, self.options, &mut self.memory);
        self.track_flights(survey);
        self.track_blocked(survey, &mut pass);

        self.settings.work(&mut pass, survey.now, |key| {
            let finding = cluster.object(key).and_then(assist::bad_setting);
            Next {
                notices: Vec::from_iter(finding.and_then(|it| Notice::of_finding(cluster, &it))),
                ..Next::default()
            }
        });
        let standings = std::mem::take(&mut pass.standings);
        self.scalers.work(&mut pass, survey.now, |budget| {
            let record = Record { standings: &standings, last_eviction: self.evictions.get(budget) };
            let action = assist::reconcile(survey, self.options, budget, &record);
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
    pub fn new(options: &'c assist::Options, metrics: &'c Metrics) -> Self {
        let (memory, scalers, settings, flights, evictions, blocked) = Default::default();
        Self { options, metrics, memory, scalers, settings, flights, evictions, blocked }
    }

    /// Counts moves by how they are seen to end, since the eviction is often someone else's.
    fn track_flights(&mut self, survey: &Survey<'_>) {
        let flights = assist::flights(survey.cluster);
        for (key, flight) in
            self.flights.extract_if(|key, flight| flights.get(key).is_none_or(|it| it.uid != flight.uid))
        {
            let pod = survey.cluster.get::<Pod>(&key.namespace, &key.name);
            let has_left = pod.is_none_or(|pod| pod.meta.uid != flight.uid || !pod.is_active());
            self.metrics
                .count_move(flight.method, has_left.then(|| Period::between(flight.started, survey.now)));
            for name in flight.budgets.into_iter().filter(|_| has_left) {
                let budget = Key { kind: Kind::Budget, namespace: key.namespace.clone(), name };
                self.evictions.insert(
                    budget.clone(),
                    Eviction { pod: key.name.to_string(), time: to_the_second(survey.now) },
                );
                self.scalers.extend([budget]);
            }
        }
        self.flights = flights;
    }

    fn track_blocked(&mut self, survey: &Survey<'_>, pass: &mut Pass) {
        let cluster = survey.cluster;
        let mut earlier = std::mem::take(&mut self.blocked);
        let mut told: HashSet<_> = earlier.values().flat_map(|(_, findings)| findings.clone()).collect();
        for standing in pass.standings.iter().filter(|standing| standing.stage <= Stage::Blocked) {
            let (since, known) = earlier.remove(&standing.pod).unwrap_or((survey.now, Vec::new()));
            if known != standing.findings {
                self.scalers.extend(budgets_of(cluster, &standing.pod));
                let news = standing
                    .findings
                    .iter()
                    .filter(|finding| finding.blocks() && told.insert((*finding).clone()));
                pass.notices.extend(news.filter_map(|finding| Notice::of_finding(cluster, finding)));
            }
            self.blocked.insert(standing.pod.clone(), (since, standing.findings.clone()));
        }
        self.scalers.extend(earlier.keys().flat_map(|pod| budgets_of(cluster, pod)));
        let since = self.blocked.values().map(|(since, _)| *since).min();
        self.metrics.set_load(moves::extra_pods(cluster), self.blocked.len(), since);
    }
}

fn budgets_of(cluster: &Cluster, pod: &ObjectRef) -> Vec<Key> {
    let key = Key { kind: Kind::Pod, namespace: pod.namespace.clone(), name: pod.name.clone() };
    cluster.object(&key).map(|pod| assist::affected_budgets(cluster, pod)).unwrap_or_default()
}
