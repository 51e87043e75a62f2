//! What all the moves of a process have taken between them, including what its view does not show yet.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use decant_model::marks::{Handover, Intent, Surge};
use decant_model::objects::{Key, Object, Pod, Quota, Stored};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::room::arrivals::InFlight;
use decant_rules::view::ClusterView;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::orders::Orders;
use crate::action::{Action, ActionKind, Write};
use crate::fresh_check::FreshCheck;
use crate::write_log::WriteLog;

pub(super) struct Ledger<'a> {
    /// Running or asked for, by any process.
    pub extra_pods: i32,
    /// Pods whose handover has been asked for and does not show yet.
    unseen_handovers: BTreeMap<&'a Name, &'a Pod>,
    /// Pods whose second copy a quota's status may not count yet.
    pub uncounted_by_quota: Vec<&'a Pod>,
    /// The ready pods that some process is about to evict, each with the time of its intent.
    with_intent: HashMap<&'a Name, (Timestamp, &'a Pod)>,
    terminating: OnceCell<Vec<&'a Pod>>,
    /// The workloads and budgets that have had a pod evicted since the last step.
    progressed: HashSet<Key>,
    has_any_progress: bool,
    /// The UIDs of the pods that some controller wants moved.
    requested: HashSet<&'a Name>,
    /// The UIDs of the pods that another tool's drain may evict as soon as their budgets allow.
    evictable_by_others: HashSet<&'a Name>,
    /// The UIDs of the pods with an intent whose nodes' taints announce a deadline.
    under_deadline: HashSet<&'a Name>,
    /// Why the moves that this process has given up failed.
    pub failures: Vec<String>,
    /// The last step had a handover to write, or to decide on. This step may not have reached its workload yet.
    pub expects_handover: bool,
}

/// How long a quota's status may take to show that a pod has come or gone.
pub(super) const QUOTA_LAG: Period = Period::seconds(2);

/// How many extra pods Decant is running, whichever process started them.
pub fn extra_pods(cluster: &ClusterState) -> i32 {
    let extra = |object: &Object| match object {
        Object::Pod(pod) => (pod.is_active() && pod.meta.annotations.has(keys::MOVE)).into(),
        Object::Workload(workload) if !workload.inherits_annotations() => {
            Surge::on(&workload.meta).map_or(0, |surge| surge.extra_pods())
        }
        _ => 0,
    };
    cluster.marked().map(extra).fold(0, i32::saturating_add)
}

impl<'a> Ledger<'a> {
    pub fn open(
        view: &ClusterView<'a>,
        orders: &Orders<'a>,
        writes: &WriteLog,
        made: &[Arc<Action>],
    ) -> Self {
        let cluster = view.cluster;
        let mut ledger = Self {
            extra_pods: extra_pods(cluster),
            unseen_handovers: BTreeMap::new(),
            uncounted_by_quota: Vec::new(),
            with_intent: HashMap::default(),
            terminating: OnceCell::new(),
            progressed: HashSet::default(),
            has_any_progress: false,
            requested: orders.requests.iter().map(|request| &request.pod.meta.uid).collect(),
            evictable_by_others: orders.evictable_by_others.clone(),
            under_deadline: orders.under_deadline.clone(),
            failures: Vec::new(),
            expects_handover: false,
        };
        for pod in cluster.marked().filter_map(Pod::within) {
            if let Some(intent) = Intent::on(pod) {
                ledger.add_intent(pod, intent.since);
            }
            let has_quota = || cluster.all_in::<Quota>(&pod.meta.namespace).next().is_some();
            let is_recent = |mark: Handover| QUOTA_LAG.after(mark.started) > view.now;
            if pod.is_active() && has_quota() && Handover::on(pod).is_some_and(is_recent) {
                ledger.uncounted_by_quota.push(pod);
            }
        }
        for action in writes.pending().filter(|action| !action.is_shown_in(cluster)) {
            ledger.count(cluster, action, view.now);
        }
        for action in made {
            if let Write::Evict { budget, .. } = &action.write {
                ledger.progressed.extend(action.workload.iter().chain(budget).cloned());
                ledger.has_any_progress = true;
            }
        }
        ledger
    }

    /// Counts a write that is being made, and that the view does not show.
    pub fn count(&mut self, cluster: &'a ClusterState, action: &Action, now: Timestamp) {
        let pod = cluster.object(&action.key).and_then(Pod::within);
        let is_expected_to_fail = action.check.as_ref().is_some_and(FreshCheck::expects_refusal);
        match (action.kind, pod) {
            (ActionKind::HandedOver, Some(pod)) => {
                if self.unseen_handovers.insert(&pod.meta.uid, pod).is_none() {
                    self.uncounted_by_quota.push(pod);
                    self.extra_pods = self.extra_pods.saturating_add(1);
                }
            }
            (ActionKind::Declared | ActionKind::Evicted, Some(pod)) if !is_expected_to_fail => {
                self.add_intent(pod, now)
            }
            _ => self.extra_pods = self.extra_pods.saturating_add(action.extra_pods),
        }
    }

    fn add_intent(&mut self, pod: &'a Pod, since: Timestamp) {
        if pod.is_ready() {
            self.with_intent.entry(&pod.meta.uid).or_insert((since, pod));
        }
    }

    pub fn is_being_handed_over(&self, pod: &Pod) -> bool {
        self.unseen_handovers.contains_key(&pod.meta.uid)
    }

    pub fn has_intent(&self, pod: &Pod) -> bool {
        self.with_intent.contains_key(&pod.meta.uid)
    }

    /// Whether `other` has an intent that outranks the pod's. Every process orders intents alike.
    pub fn is_ahead(&self, other: &Pod, pod: &Pod) -> bool {
        self.place_of(other).is_some_and(|theirs| self.place_of(pod).is_none_or(|ours| theirs < ours))
    }

    fn place_of(&self, pod: &Pod) -> Option<(Timestamp, &'a Name)> {
        self.with_intent.get(&pod.meta.uid).map(|&(since, pod)| (since, &pod.meta.name))
    }

    /// In order of UID.
    pub fn with_intent(&self, is_wanted: impl Fn(&Pod) -> bool) -> impl Iterator<Item = &'a Pod> {
        let pods = self.with_intent.values().map(|(_, pod)| *pod);
        pods.filter(|pod| is_wanted(pod)).sorted_by_key(|pod| &pod.meta.uid)
    }

    /// What is under way, with the pods that `goes_first` picks among those with an intent.
    pub fn in_flight(&self, goes_first: impl Fn(&Pod) -> bool) -> InFlight<'a> {
        InFlight {
            evicting: self.with_intent(goes_first).collect(),
            handing_over: self.unseen_handovers.values().copied().collect(),
            failures: self.failures.clone(),
        }
    }

    pub fn terminating(&self, cluster: &'a ClusterState) -> &[&'a Pod] {
        self.terminating.get_or_init(|| cluster.terminating_pods().collect())
    }

    pub fn is_requested(&self, pod: &Pod) -> bool {
        self.requested.contains(&pod.meta.uid)
    }

    pub fn is_evictable_by_others(&self, pod: &Pod) -> bool {
        self.evictable_by_others.contains(&pod.meta.uid)
    }

    pub fn is_under_deadline(&self, pod: &Pod) -> bool {
        self.under_deadline.contains(&pod.meta.uid)
    }

    pub fn has_progressed(&self, key: &Key) -> bool {
        self.progressed.contains(key)
    }

    pub fn has_any_progress(&self) -> bool {
        self.has_any_progress
    }
}
