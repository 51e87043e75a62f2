//! What this process has seen of a workload that the cluster does not show.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::marks::Surge;
use decant_model::objects::Pod;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::harm::outage::Outage;
use decant_rules::workload::WorkloadPods;
use foldhash::HashSet;

#[derive(Debug, Default)]
pub(super) struct WorkloadNotes {
    /// How many pods must serve again before the plain evictions so far count as made good.
    pub serving_target: i32,
    /// The node off which a move failed, and why. The pod's siblings would fail the same way.
    failure: Option<(Name, Finding)>,
    /// The nodes off which its pods now go with no further wait, and what the drain had waited for in vain.
    last_resort: BTreeMap<Name, Finding>,
    /// The handovers that we saw in flight, by pod: the deadline, and what to report if it passes.
    watched: BTreeMap<Name, (Timestamp, Option<Finding>)>,
    /// For each node that we have taken a pod from, the pods that the workload had at the time.
    departures: BTreeMap<Name, HashSet<Name>>,
    /// The pods that have appeared on those nodes since.
    returned_pods: HashSet<Name>,
    /// The start and the attempt of the surge whose count we know to have been raised.
    raised: Option<(Timestamp, u32)>,
    /// How often we have withdrawn each pod.
    withdrawals: BTreeMap<Name, u32>,
    /// How often we have put each back ourselves.
    rejoins: BTreeMap<Name, u32>,
    /// The pods whose eviction was refused after they had been withdrawn.
    withdrawn_in_vain: HashSet<Name>,
    switchovers: BTreeMap<Name, Switchover>,
}

/// The wait for a Service to follow an operator's switchover, away from this pod.
#[derive(Clone, Debug)]
pub(super) struct Switchover {
    pub pod: Name,
    pub outage: Outage,
    pub since: Timestamp,
    pub followed_at: Option<Timestamp>,
}

/// Something that a decision wants remembered.
pub(super) enum Note {
    ServingTarget(i32),
    AwaitingSwitchover(Switchover),
    Failed {
        node: Name,
        failure: Finding,
    },
    LastResort {
        node: Name,
        cause: Finding,
    },
    /// Any earlier failure is over.
    TryingAgain,
    Watched {
        pod: Name,
        deadline: Timestamp,
        failure: Option<Finding>,
    },
    Raised {
        started: Timestamp,
        attempt: u32,
    },
    Withdrawn {
        pod: Name,
    },
    Rejoined {
        pod: Name,
    },
    WithdrawnInVain {
        pod: Name,
    },
}

impl WorkloadNotes {
    pub fn failure(&self) -> Option<&Finding> {
        self.failure.as_ref().map(|(_, failure)| failure)
    }

    pub fn last_resort_off(&self, node: &Name) -> Option<&Finding> {
        self.last_resort.get(node)
    }

    pub fn awaited_switchover(&self, pod: &Pod) -> Option<&Switchover> {
        self.switchovers.get(&pod.meta.uid)
    }

    pub fn has_watched(&self, pod: &Pod) -> bool {
        self.watched.contains_key(&pod.meta.uid)
    }

    pub fn was_raised(&self, surge: &Surge) -> bool {
        self.raised == Some((surge.started, surge.attempts))
    }

    /// Whether the pod came to its node after we had taken a sibling from there.
    pub fn has_come_back(&self, pod: &Pod) -> bool {
        let present = self.departures.get(&pod.node_name());
        present.is_some_and(|present| !present.contains(&pod.meta.uid))
    }

    pub fn returned_pods(&self) -> usize {
        self.returned_pods.len()
    }

    pub fn withdrawals_of(&self, pod: &Pod) -> u32 {
        self.withdrawals.get(&pod.meta.uid).copied().unwrap_or(0)
    }

    pub fn rejoins_of(&self, pod: &Pod) -> u32 {
        self.rejoins.get(&pod.meta.uid).copied().unwrap_or(0)
    }

    pub fn was_withdrawn_in_vain(&self, pod: &Pod) -> bool {
        self.withdrawn_in_vain.contains(&pod.meta.uid)
    }

    pub fn take(&mut self, note: Note) {
        match note {
            Note::ServingTarget(pods) => self.serving_target = self.serving_target.max(pods),
            Note::AwaitingSwitchover(wait) => drop(self.switchovers.insert(wait.pod.clone(), wait)),
            Note::Failed { node, failure } => self.failure = Some((node, failure)),
            Note::LastResort { node, cause } => drop(self.last_resort.insert(node, cause)),
            Note::TryingAgain => self.forget_failure(),
            Note::Watched { pod, deadline, failure } => drop(self.watched.insert(pod, (deadline, failure))),
            Note::Raised { started, attempt } => self.raised = Some((started, attempt)),
            Note::Withdrawn { pod } => *self.withdrawals.entry(pod).or_default() += 1,
            Note::Rejoined { pod } => *self.rejoins.entry(pod).or_default() += 1,
            Note::WithdrawnInVain { pod } => drop(self.withdrawn_in_vain.insert(pod)),
        }
    }

    pub fn note_departure(&mut self, replicas: &WorkloadPods<'_>, node: &Name) {
        let present = || replicas.pods.iter().map(|pod| pod.meta.uid.clone()).collect();
        self.departures.entry(node.clone()).or_insert_with(present);
    }

    /// Notes what has happened to the workload's pods since the last step.
    pub fn observe(&mut self, replicas: &WorkloadPods<'_>, now: Timestamp) {
        for pod in replicas.pods.iter().filter(|pod| pod.is_active() && !pod.is_handed_over()) {
            if self.has_come_back(pod) {
                self.returned_pods.insert(pod.meta.uid.clone());
            }
            // Another process may have been the one to hand it back at its deadline.
            if let Some((deadline, Some(failure))) = self.watched.remove(&pod.meta.uid)
                && deadline <= now
            {
                self.failure.get_or_insert((pod.node_name(), failure));
            }
        }
    }

    fn forget_failure(&mut self) {
        self.failure = None;
    }

    /// Those whose drains it is about.
    pub fn nodes(&self) -> impl Iterator<Item = &Name> {
        let failed_on = self.failure.iter().map(|(node, _)| node);
        self.departures.keys().chain(self.last_resort.keys()).chain(failed_on)
    }

    /// Forgets what concerned the drains that are over. Returns whether anything is still worth keeping.
    pub fn prune(&mut self, is_leaving: impl Fn(&Name) -> bool, is_retried: impl Fn(&Name) -> bool) -> bool {
        self.departures.retain(|node, _| is_leaving(node));
        if self.departures.is_empty() {
            self.returned_pods.clear();
        }
        if self.failure.as_ref().is_some_and(|(node, _)| !is_leaving(node) || is_retried(node)) {
            self.forget_failure();
        }
        self.last_resort.retain(|node, _| is_leaving(node) && !is_retried(node));
        !self.departures.is_empty() || self.failure.is_some()
    }
}
