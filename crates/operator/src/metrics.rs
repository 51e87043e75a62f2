//! What the operator exposes to Prometheus. Labels come from fixed sets, except those of `blockages`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use decant_engine::moves::extra_pods;
use decant_model::condition::is_true;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::blockages::{self, BlockedPods, Series};

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge>;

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
    blocked_pods_by_cause: Gauges<3>,
    blocked_nodes: Gauges<3>,
    blocked_node_drains: Gauge,
    nodes: Gauges<2>,
    policy_due: Gauges<2>,
    policy_longest_due: Gauges<2>,
    policy_blocked: Gauges<2>,
    notifications: Family<Labels<1>, Counter>,
    blocked: Mutex<BlockedPods>,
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
            blocked_pods: register!(
                "blocked_pods",
                "Pods on leaving nodes that need a person, in any drain that the operator runs or helps"
            ),
            longest_blocked: register!(
                "longest_blocked_seconds",
                "How long the longest blocked of them has been"
            ),
            blocked_pods_by_cause: register!(
                "blocked_pods_by_cause",
                "The same pods, by namespace, node and code; past 100 series, the rest are (others)"
            ),
            blocked_nodes: register!(
                "blocked_nodes",
                "Nodes at which a NodeDrain is blocked or a roll has stopped, by drainer (nodedrain, roll), node and code; bounded alike"
            ),
            blocked_node_drains: register!(
                "blocked_nodedrains",
                "NodeDrains whose Blocked condition is true"
            ),
            nodes: register!(
                "nodes",
                "The nodes of NodeDrains and of a roll, by drainer and turn (queued, out, done)"
            ),
            policy_due: register!(
                "policy_due_nodes",
                "Nodes that are due or in their turn, by policy and action"
            ),
            policy_longest_due: register!(
                "policy_longest_due_seconds",
                "How long the longest due of them has been"
            ),
            policy_blocked: register!(
                "policy_blocked",
                "1 while a policy has stopped and needs a person, by policy and action"
            ),
            notifications: register!("notifications", "Notifications, by result (sent, lost)"),
            blocked: Mutex::default(),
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
        for result in ["sent", "lost"] {
            drop(metrics.notifications.get_or_create(&[("result", result)]));
        }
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

fn gauged(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn replace<const N: usize>(family: &Gauges<N>, series: Series<N>) {
    family.clear();
    for (labels, value) in series {
        family.get_or_create(&labels).set(gauged(value));
    }
}

impl Metrics {
    /// The help and the type of every metric, even of those that have no series while nothing is blocked.
    pub fn catalogue() -> String {
        let metrics = Self::default();
        let unnamed =
            |labels: [&'static str; 3]| Series::from([(labels.map(|name| (name, String::new())), 0)]);
        metrics.survey(&ClusterState::default(), Timestamp::MIN);
        replace(&metrics.blocked_pods_by_cause, unnamed(["namespace", "node", "code"]));
        replace(&metrics.blocked_nodes, unnamed(["drainer", "node", "code"]));
        for family in [&metrics.policy_due, &metrics.policy_longest_due, &metrics.policy_blocked] {
            replace(family, Series::from([(["policy", "action"].map(|name| (name, String::new())), 0)]));
        }
        metrics.encode()
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// Works out, for a scrape, what changes with no step: times, and what others have written.
    pub(crate) fn survey(&self, cluster: &ClusterState, now: Timestamp) {
        let blocked = self.blocked();
        self.blocked_pods.set(gauged(blocked.count()));
        self.longest_blocked.set(gauged(blocked.longest(now).0.as_secs()));
        replace(&self.blocked_pods_by_cause, blocked.by_cause());

        // Only the leader reports, so that a sum over the replicas is right.
        let nothing = ClusterState::default();
        let cluster = if self.leader.get() == 1 { cluster } else { &nothing };
        self.extra_pods.set(extra_pods(cluster).into());
        self.blocked_node_drains.set(gauged(blockages::blocked_node_drains(cluster)));
        replace(&self.blocked_nodes, blockages::blocked_nodes(cluster, now));
        replace(&self.nodes, blockages::nodes_by_turn(cluster));
        replace(&self.policy_due, blockages::by_policy(cluster, |status| status.due.unsigned_abs() as usize));
        replace(
            &self.policy_longest_due,
            blockages::by_policy(cluster, |status| blockages::longest_due(status, now)),
        );
        replace(
            &self.policy_blocked,
            blockages::by_policy(cluster, |status| is_true(&status.conditions, "Blocked").into()),
        );
    }

    pub(crate) fn blocked(&self) -> MutexGuard<'_, BlockedPods> {
        self.blocked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn set_leading(&self, is_leading: bool) {
        self.leader.set(is_leading.into());
        *self.blocked() = BlockedPods::default();
        self.set_stranded(0);
    }

    pub(crate) fn set_stranded(&self, claims: usize) {
        self.stranded_claims.set(gauged(claims));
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

    pub(crate) fn count_notification(&self, is_sent: bool) {
        self.notifications.get_or_create(&[("result", if is_sent { "sent" } else { "lost" })]).inc();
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
