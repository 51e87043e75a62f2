//! The `surge` controller: steps the core's decisions, makes their writes, and tells what came of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use decant_cluster::mirror::Mirror;
use decant_cluster::write;
use decant_core::Name;
use decant_core::action::Outcome;
use decant_core::assist::{self, Eviction, Flight, Record};
use decant_core::cluster::Cluster;
use decant_core::finding::Finding;
use decant_core::model::{Key, Kind, Object, ObjectRef, Pod};
use decant_core::moves::{self, Batch, Memory, Pass, Stage};
use decant_core::survey::Survey;
use decant_core::time::{Period, Timestamp, to_the_second};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use crate::events::Event;
use crate::{Metrics, Settings};

/// Lets a burst of changes be decided on once.
const BREATH: Duration = Duration::from_millis(10);
/// Bookkeeping waits while this many writes are under way; moves never do.
const MOST_WRITES: usize = 16;

/// A budget's namespace and name.
type BudgetId = (Name, Name);

struct Controller<'c> {
    settings: &'c Settings,
    metrics: &'c Metrics,
    memory: Memory,
    /// Budgets whose EvictionAutoScaler may be out of date.
    dirty: BTreeSet<BudgetId>,
    flights: HashMap<Key, Flight>,
    evictions: HashMap<BudgetId, Eviction>,
    /// Since when each pod has needed a person, and why.
    blocked: HashMap<ObjectRef, (Timestamp, Vec<Finding>)>,
    bad_settings: HashMap<Key, Finding>,
    events: Vec<Event>,
}

/// Runs until it is dropped, which also ends its writes.
pub async fn run(mirror: &Mirror, settings: &Settings, metrics: &Metrics) {
    let (memory, dirty, flights, evictions, blocked, bad_settings, events) = Default::default();
    let mut controller =
        Controller { settings, metrics, memory, dirty, flights, evictions, blocked, bad_settings, events };
    let (mut changes, mut writes, mut telling) = (mirror.changes(), JoinSet::new(), JoinSet::new());
    let journal = mirror.journal();
    // A new leader has missed everything.
    let everything = |cluster: &Cluster| {
        Kind::ALL
            .iter()
            .filter(|kind| **kind != Kind::Pod)
            .flat_map(|kind| cluster.objects(*kind))
            .cloned()
            .collect()
    };
    let mut changed: Vec<Object> = mirror.read(|state| everything(&state.cluster));
    loop {
        changes.mark_unchanged();
        let next_look = Instant::now() + BREATH;
        changed.extend(journal.take());
        let (pass, lacking) = mirror.read(|state| {
            let survey =
                Survey::new(&state.cluster, Timestamp::now()).with_leaving_taints(&settings.leaving_taints);
            changed.drain(..).for_each(|object| controller.note_change(&state.cluster, &object));
            (controller.look(&survey, MOST_WRITES.saturating_sub(writes.len())), survey.lacking())
        });
        mirror.follow(lacking);
        for batch in pass.batches {
            // Worded now, while the objects are still there to be named.
            let events: Vec<_> = mirror.read(|state| {
                batch.actions.iter().map(|action| Event::of_action(&state.cluster, action)).collect()
            });
            let mirror = mirror.clone();
            writes.spawn(async move { (write::perform(&mirror, &batch).await, batch, events) });
        }
        controller.events.drain(..).for_each(|event| _ = telling.spawn(event.publish(mirror.api().clone())));

        let rest = pass.wake_at.map_or(Period::FOREVER, |time| Period::between(Timestamp::now(), time));
        let mut answered = None;
        tokio::select! {
            Some(result) = writes.join_next() => answered = Some(result),
            _ = changes.changed() => {}
            () = sleep(rest.0) => {}
        }
        sleep_until(next_look).await;
        for (outcomes, batch, events) in
            answered.into_iter().chain(std::iter::from_fn(|| writes.try_join_next())).flatten()
        {
            mirror.read(|state| controller.note_answers(&state.cluster, &batch, &outcomes, events));
        }
        while telling.try_join_next().is_some() {}
    }
}

impl Controller<'_> {
    fn note_change(&mut self, cluster: &Cluster, object: &Object) {
        self.dirty.extend(assist::affected_budgets(cluster, object));
        let key = object.key();
        match cluster.object(&key).and_then(assist::bad_setting) {
            None => _ = self.bad_settings.remove(&key),
            Some(finding) if self.bad_settings.get(&key) == Some(&finding) => {}
            Some(finding) => {
                self.events.extend(Event::of_finding(cluster, &finding));
                self.bad_settings.insert(key, finding);
            }
        }
    }

    fn note_answers(
        &mut self,
        cluster: &Cluster,
        batch: &Batch,
        outcomes: &[Outcome],
        events: Vec<Option<Event>>,
    ) {
        self.memory.record(batch, outcomes, Timestamp::now());
        for ((action, outcome), event) in batch.actions.iter().zip(outcomes).zip(events) {
            match outcome {
                Outcome::Skipped | Outcome::Stale => continue,
                Outcome::Done => {
                    self.events.extend(event);
                    self.events.extend(
                        action.warnings.iter().filter_map(|finding| Event::of_finding(cluster, finding)),
                    );
                }
                Outcome::Failed(error) => {
                    warn!(object = %action.object, deed = ?action.deed, error, "a write failed")
                }
                Outcome::OverBudget => {}
            }
            self.metrics.count_write(*outcome == Outcome::Done);
        }
    }

    fn look(&mut self, survey: &Survey<'_>, mut spare_writes: usize) -> Pass {
        let mut pass = assist::pass(survey, &self.settings.options, &mut self.memory);
        self.track_flights(survey);
        self.track_blocked(survey, &pass);

        let standings = std::mem::take(&mut pass.standings);
        self.dirty.retain(|id| {
            if spare_writes == 0 {
                return true;
            }
            let record = Record { standings: &standings, last_eviction: self.evictions.get(id) };
            let Some(action) = assist::reconcile(survey, &self.settings.options, id, &record) else {
                self.evictions.remove(id);
                return false;
            };
            let asked = pass.batches.len();
            moves::insist(&mut self.memory, &mut pass, action, survey.now);
            spare_writes -= pass.batches.len() - asked;
            true
        });
        pass
    }

    /// Counts moves by how they are seen to end, since the eviction is often someone else's.
    fn track_flights(&mut self, survey: &Survey<'_>) {
        let flights = assist::flights(survey.cluster);
        for (key, flight) in
            self.flights.extract_if(|key, flight| flights.get(key).is_none_or(|it| it.uid != flight.uid))
        {
            let has_left = survey
                .cluster
                .get::<Pod>(&key.namespace, &key.name)
                .is_none_or(|pod| pod.meta.uid != flight.uid || !pod.is_active());
            self.metrics
                .count_move(flight.method, has_left.then(|| Period::between(flight.started, survey.now)));
            for budget in flight.budgets.into_iter().filter(|_| has_left) {
                let id = (key.namespace.clone(), budget);
                self.evictions.insert(
                    id.clone(),
                    Eviction { pod: key.name.to_string(), time: to_the_second(survey.now) },
                );
                self.dirty.insert(id);
            }
        }
        self.flights = flights;
    }

    fn track_blocked(&mut self, survey: &Survey<'_>, pass: &Pass) {
        let cluster = survey.cluster;
        let mut earlier = std::mem::take(&mut self.blocked);
        let mut told: HashSet<_> = earlier.values().flat_map(|(_, findings)| findings.clone()).collect();
        let mut changed = Vec::new();
        for standing in pass.standings.iter().filter(|standing| standing.stage <= Stage::Blocked) {
            let (since, known) = earlier.remove(&standing.pod).unwrap_or((survey.now, Vec::new()));
            if known != standing.findings {
                changed.push(standing.pod.clone());
                let news = standing
                    .findings
                    .iter()
                    .filter(|finding| finding.blocks() && told.insert((*finding).clone()));
                self.events.extend(news.filter_map(|finding| Event::of_finding(cluster, finding)));
            }
            self.blocked.insert(standing.pod.clone(), (since, standing.findings.clone()));
        }
        for pod in changed.into_iter().chain(earlier.into_keys()) {
            let object = cluster.object(&Key { kind: Kind::Pod, namespace: pod.namespace, name: pod.name });
            self.dirty.extend(object.into_iter().flat_map(|pod| assist::affected_budgets(cluster, pod)));
        }
        let since = self.blocked.values().map(|(since, _)| *since).min();
        self.metrics.set_load(moves::extra_pods(cluster), self.blocked.len(), since);
    }
}
