//! What the operator exposes to Prometheus. Labels come from fixed sets, never from the cluster's text.

use std::sync::{Mutex, PoisonError};

use decant_model::time::{Period, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    moves: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    writes: Family<Labels<1>, Counter>,
    steps: Counter,
    events: Family<[(&'static str, String); 1], Counter>,
    extra_pods: Gauge,
    stranded_claims: Gauge,
    blocked_pods: Gauge,
    longest_blocked: Gauge,
    blocked_since: Mutex<Option<Timestamp>>,
    events_seen: Counter,
    events_ignored: Counter,
    leader: Gauge,
    gate_answers: Family<Labels<1>, Counter>,
    gate_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("decant");
        macro_rules! register {
            ($name:literal, $help:literal) => {
                register!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                registered(&mut registry, $name, $help, $metric)
            };
        }
        let buckets = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(1.0, 2.0, 11))) as fn() -> Histogram,
        );
        let metrics = Self {
            moves: register!(
                "moves",
                "Moves that ended, by method (handover, scale) and outcome (moved, given_up)"
            ),
            durations: register!(
                "move_duration_seconds",
                "From a move's first write until its pod left, by method",
                buckets
            ),
            writes: register!("writes", "Writes asked for by decisions, by result (done, refused)"),
            steps: register!("decision_passes", "Times that the controllers were woken to decide"),
            events: register!("events", "Kubernetes Events told, by reason"),
            extra_pods: register!("extra_pods", "Extra pods running now"),
            stranded_claims: register!("stranded_claims", "Claims stranded on a lost node's disk"),
            blocked_pods: register!("blocked_pods", "Pods on leaving nodes that need a person"),
            longest_blocked: register!(
                "longest_blocked_seconds",
                "How long the longest blocked of them has been"
            ),
            blocked_since: Mutex::default(),
            events_seen: register!("watch_events", "Watch events received"),
            events_ignored: register!(
                "watch_events_ignored",
                "Watch events that changed nothing a decision reads"
            ),
            gate_answers: register!(
                "gate_answers",
                "Requests to the gate, by answer (admitted, held, rejected)"
            ),
            gate_seconds: register!(
                "gate_answer_seconds",
                "From a request's arrival at the gate until its answer",
                Histogram::new(exponential_buckets(0.000_125, 2.0, 12))
            ),
            leader: register!("leader", "1 while this replica leads"),
            registry,
        };
        // A series that appears already at 1 shows no increase.
        for reason in ["AnotherDisruptionController", "ClaimDeleted"] {
            drop(metrics.events.get_or_create(&[("reason", reason.to_owned())]));
        }
        for method in ["handover", "scale"] {
            for outcome in ["moved", "given_up"] {
                drop(metrics.moves.get_or_create(&[("method", method), ("outcome", outcome)]));
            }
            drop(metrics.durations.get_or_create(&[("method", method)]));
        }
        ["admitted", "held", "rejected"]
            .into_iter()
            .for_each(|answer| drop(metrics.gate_answers.get_or_create(&[("answer", answer)])));
        ["done", "refused"]
            .into_iter()
            .for_each(|result| drop(metrics.writes.get_or_create(&[("result", result)])));
        metrics
    }
}

fn registered<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn encode(&self) -> String {
        // Worked out when asked, since nothing wakes the operator while pods merely stay blocked.
        let since = *self.blocked_since.lock().unwrap_or_else(PoisonError::into_inner);
        let seconds = since.map_or(0, |since| Period::between(since, Timestamp::now()).0.as_secs());
        self.longest_blocked.set(seconds.try_into().unwrap_or(i64::MAX));
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub(crate) fn set_leading(&self, is_leading: bool) {
        self.leader.set(is_leading.into());
        self.set_load(0, 0, None);
        self.set_stranded(0);
    }

    pub(crate) fn set_stranded(&self, claims: usize) {
        self.stranded_claims.set(claims.try_into().unwrap_or(i64::MAX));
    }

    pub(crate) fn set_load(&self, extra_pods: i32, blocked_pods: usize, blocked_since: Option<Timestamp>) {
        self.extra_pods.set(extra_pods.into());
        self.blocked_pods.set(blocked_pods.try_into().unwrap_or(i64::MAX));
        *self.blocked_since.lock().unwrap_or_else(PoisonError::into_inner) = blocked_since;
    }

    /// `duration` is `None` for a move that was given up.
    pub(crate) fn count_move(&self, method: &'static str, duration: Option<Period>) {
        let outcome = if duration.is_some() { "moved" } else { "given_up" };
        self.moves.get_or_create(&[("method", method), ("outcome", outcome)]).inc();
        if let Some(duration) = duration {
            self.durations.get_or_create(&[("method", method)]).observe(duration.0.as_secs_f64());
        }
    }

    pub(crate) fn count_write(&self, is_done: bool) {
        self.writes.get_or_create(&[("result", if is_done { "done" } else { "refused" })]).inc();
    }

    pub(crate) fn count_answer(&self, answer: &'static str, took: std::time::Duration) {
        self.gate_answers.get_or_create(&[("answer", answer)]).inc();
        self.gate_seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn count_step(&self) {
        self.steps.inc();
    }

    pub(crate) fn count_event(&self, reason: &str) {
        self.events.get_or_create(&[("reason", reason.to_owned())]).inc();
    }

    pub(crate) fn count_watch_events(&self, seen: u64, ignored: u64) {
        for (counter, total) in [(&self.events_seen, seen), (&self.events_ignored, ignored)] {
            counter.inc_by(total.saturating_sub(counter.get()));
        }
    }
}
