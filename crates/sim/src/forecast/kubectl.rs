//! `kubectl drain`: it asks for every eviction at once, asks again until it is granted, and waits for the pods to go.

use decant_engine::outcome::Refusal;
use decant_model::Name;
use decant_model::objects::{Key, ObjectRef, Pod, Stored};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::roles;

use super::operator::Operator;
use super::operators_budgets;
use super::options::ForecastOptions;
use super::record::Record;
use crate::cluster::SimCluster;

const RETRY: Period = Period::seconds(5);
/// How often it looks whether an evicted pod has gone.
const POLL: Period = Period::seconds(1);

pub(super) struct KubectlDrain {
    /// The pods that were on the node at its cordon, and have not gone.
    pods: Vec<Eviction>,
    started: Timestamp,
    next_try: Timestamp,
    timeout: Timestamp,
    policy: Policy,
}

struct Eviction {
    key: Key,
    uid: Name,
    state: EvictionState,
}

#[derive(PartialEq)]
enum EvictionState {
    Asking,
    Granted,
    /// With an answer other than 429, after which kubectl does not ask again.
    Denied(String),
}

pub(super) enum KubectlState {
    /// It does something again at this time.
    Running(Timestamp),
    Drained,
    /// With each pod that is left, and what holds it.
    Failed(Vec<(ObjectRef, Finding)>),
}

impl KubectlDrain {
    pub fn start(cluster: &mut SimCluster, record: &Record, node: &Name, options: &ForecastOptions) -> Self {
        cluster.edit_node(node, |node| node.cordoned = true);
        let drain = &options.roll.drain;
        let is_taken =
            |pod: &&Pod| record.follows(pod) && drain.filters.pod_selector.matches(&pod.meta.labels);
        let eviction =
            |pod: &Pod| Eviction { key: pod.key(), uid: pod.meta.uid.clone(), state: EvictionState::Asking };
        let now = cluster.now();
        Self {
            pods: cluster.state().pods_on(node).filter(is_taken).map(eviction).collect(),
            started: now,
            next_try: now,
            timeout: options.roll.node_timeout.after(now),
            policy: drain.policy,
        }
    }

    pub fn advance(
        &mut self,
        cluster: &mut SimCluster,
        record: &mut Record,
        operator: Option<&Operator>,
    ) -> KubectlState {
        let now = cluster.now();
        if self.next_try <= now {
            self.ask(cluster, operator);
            self.open_operators_budgets(cluster, record);
            // After a long wait it is asked less often, or a timeout of days would take long to play.
            self.next_try = RETRY.max(Period(Period::between(self.started, now).0 / 20)).after(now);
        }
        self.pods.retain(|eviction| eviction.pod(cluster).is_some());

        let any_is = |state| self.pods.iter().any(|eviction| eviction.state == state);
        let is_asking = any_is(EvictionState::Asking);
        let is_waiting = is_asking || any_is(EvictionState::Granted);
        if self.pods.is_empty() {
            let seen_at = self.next_poll(now);
            if seen_at > now { KubectlState::Running(seen_at) } else { KubectlState::Drained }
        } else if self.timeout <= now || !is_waiting {
            KubectlState::Failed(self.holds(cluster))
        } else if is_asking {
            KubectlState::Running(self.next_try.min(self.timeout))
        } else {
            KubectlState::Running(self.timeout)
        }
    }

    fn ask(&mut self, cluster: &mut SimCluster, operator: Option<&Operator>) {
        cluster.race(&mut self.pods);
        for eviction in self.pods.iter_mut().filter(|eviction| eviction.state == EvictionState::Asking) {
            let Some(pod) = eviction.pod(cluster).cloned() else { continue };
            let answer = if self.policy.disable_eviction {
                Ok(())
            } else if operator.is_some_and(|operator| operator.holds(cluster, &pod)) {
                Err(Refusal::OverBudget)
            } else {
                cluster.spend_budget(&pod)
            };
            match answer {
                Ok(()) => {
                    cluster.delete_pod(&eviction.key);
                    eviction.state = EvictionState::Granted;
                }
                Err(Refusal::Denied(message)) => eviction.state = EvictionState::Denied(message),
                Err(_) => {}
            }
        }
    }

    fn open_operators_budgets(&self, cluster: &mut SimCluster, record: &mut Record) {
        for eviction in self.pods.iter().filter(|eviction| eviction.state == EvictionState::Asking) {
            let view = ClusterView::new(cluster.state(), cluster.now());
            let Some(pod) = eviction.pod(cluster).filter(|pod| roles::has_an_operator(&view, pod)) else {
                continue;
            };
            let workload = WorkloadPods::object_of(view.cluster, pod);
            let blocker = allowance::blocker(&view, pod, &Policy::default(), Extra::None);
            drop(view);
            if let Some(finding) = blocker.filter(|it| it.code == Code::BudgetOperatorManaged) {
                operators_budgets::open(cluster, record, &eviction.key, &workload, &finding);
            }
        }
    }

    fn next_poll(&self, now: Timestamp) -> Timestamp {
        let polls = Period::between(self.started, now).0.as_millis().div_ceil(POLL.0.as_millis());
        Period(POLL.0.saturating_mul(polls.try_into().unwrap_or(u32::MAX))).after(self.started)
    }

    fn holds(&self, cluster: &SimCluster) -> Vec<(ObjectRef, Finding)> {
        let view = ClusterView::new(cluster.state(), cluster.now());
        let hold = |eviction: &Eviction| {
            let pod = eviction.pod(cluster)?;
            let cause = match eviction.state {
                EvictionState::Granted => advice::stuck_terminating(&view, pod),
                _ => allowance::blocker(&view, pod, &Policy::default(), Extra::None),
            };
            let (code, message) = match &eviction.state {
                EvictionState::Denied(message) => (Code::EvictionRefused, message.as_str()),
                _ => (Code::TimedOut, "it would not have left within --node-timeout"),
            };
            let unexplained = || Finding::about(code, Severity::Blocking, pod.reference(), message);
            Some((pod.reference(), cause.unwrap_or_else(unexplained).at(Severity::Blocking)))
        };
        self.pods.iter().filter_map(hold).collect()
    }
}

impl Eviction {
    fn pod<'c>(&self, cluster: &'c SimCluster) -> Option<&'c Pod> {
        cluster.state().object(&self.key).and_then(Pod::within).filter(|pod| pod.meta.uid == self.uid)
    }
}
