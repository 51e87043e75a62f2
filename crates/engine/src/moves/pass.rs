//! All that a decision about one workload's pods may read.

use decant_model::Name;
use decant_model::marks::{Cause, Intent, Requested};
use decant_model::objects::{Meta, Node, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_model::time::Timestamp;
use decant_rules::finding::advice;
use decant_rules::harm::consent::Consent;
use decant_rules::room::arrivals::InFlight;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;

use super::ledger::Ledger;
use super::notes::WorkloadNotes;
use super::timers::{Timer, TimerKind, Timers};
use super::workload_orders::WorkloadOrders;
use crate::action::ActionKind;
use crate::failure::Failure;
use crate::hook::{HookCall, HookEnd};
use crate::runs::Runs;
use crate::write_log::WriteLog;

/// A few pods can be scheduled just before the scheduler sees a cordon. More are being bound past it.
const MOST_RETURNED_PODS: usize = 3;

pub(super) struct WorkloadPass<'p, 'a> {
    pub view: &'p ClusterView<'a>,
    pub now: Timestamp,
    pub replicas: &'p WorkloadPods<'a>,
    pub orders: &'p WorkloadOrders<'a>,
    pub notes: &'p WorkloadNotes,
    pub ledger: &'p Ledger<'a>,
    pub writes: &'p WriteLog,
    pub hooks: &'p Runs<HookCall, HookEnd>,
    pub timers: &'p Timers,
    /// This process, as its intents name it.
    pub identity: &'p Name,
    /// The workload's count is raised, or an earlier decision of this step raises it.
    pub is_surging: bool,
}

impl<'a> WorkloadPass<'_, 'a> {
    /// What is under way ahead of this pod's eviction.
    pub fn ahead_of(&self, pod: &Pod) -> InFlight<'a> {
        self.ledger.in_flight(|other| self.ledger.is_ahead(other, pod))
    }

    pub fn consent(&self, pod: &Pod, policy: &Policy) -> Consent {
        match self.orders.request_for(pod) {
            Some(request) => Consent::of(self.view.cluster, pod, policy, &request.filters.accepted),
            None => Consent::standing(self.view.cluster, pod, policy),
        }
    }

    /// Whether the other pod still takes traffic once this one and those ahead of it have gone.
    pub fn stays_up(&self, other: &Pod, pod: &Pod) -> bool {
        other.has_ready_condition()
            && !self.replicas.is_on_deleted_node(other)
            && !self.ledger.is_ahead(other, pod)
    }

    pub fn timer(&self, kind: TimerKind, meta: &Meta) -> Timer {
        self.timers.kept(kind, &meta.uid, self.now).unwrap_or(Timer::starting(kind, self.now))
    }

    pub fn own_intent(&self, pod: &Pod) -> Option<Intent> {
        Intent::on(pod).filter(|intent| intent.by == *self.identity && !pod.is_terminating())
    }

    /// Whether the reason for moving the pod is still there.
    pub fn cause_holds(&self, pod: &Pod, cause: &Cause) -> bool {
        // The marker may be one that only the process that began the move was told about.
        let has_taint = |key| self.view.cluster.node_of(pod).is_some_and(|node| node.has_taint(key));
        match cause {
            Cause::Spread(_) => true,
            Cause::Eviction => Requested::on(pod).is_some(),
            Cause::Marker(marker) if has_taint(marker) => true,
            Cause::Marker(_) | Cause::Drain => self.view.is_on_leaving_node(pod),
        }
    }

    /// Whether the next replacement would get past the cordon of this pod's node too.
    pub fn would_land_again(&self, pod: &'a Pod) -> bool {
        let tolerates_cordon =
            self.view.cluster.node_of(pod).is_some_and(|node| pod.needs.tolerates_taints_of(node));
        tolerates_cordon
            || advice::bound_by_template(self.view, pod).is_some()
            || self.notes.returned_pods() > MOST_RETURNED_PODS
    }

    /// No unattended controller starts anything on a node that Decant cordoned, so none needs telling to wait.
    pub fn needs_retry_mark(&self, pod: &Pod) -> bool {
        !self.view.cluster.node_of(pod).is_some_and(Node::has_our_cordon)
    }

    pub fn failure_on(&self, pod: &Pod, kind: ActionKind) -> Option<&Failure> {
        self.writes.failure_on(pod.key(), &pod.meta, kind)
    }

    /// Whether a handover of the workload is under way that its own deadline will end.
    pub fn has_timely_handovers(&self) -> bool {
        self.replicas.handovers().iter().any(|(_, mark)| mark.deadline > self.now)
    }

    /// How long neither the workload nor the pod's budget has had a pod leave.
    ///
    /// `None` while one is stopping within its grace period, which is progress however long it takes.
    pub fn stall_timer(&self, meta: &Meta, pod: Option<&Pod>) -> Option<Timer> {
        let cluster = self.view.cluster;
        let budgets = pod.map(|pod| cluster.budgets_of(pod)).unwrap_or_default();
        let is_covered = |other: &&Pod| {
            other.meta.namespace == meta.namespace
                && budgets.iter().any(|budget| budget.selects(&other.meta.labels))
        };
        let covered = self.ledger.terminating(cluster).iter().copied().filter(is_covered);
        if self.replicas.pods.iter().copied().chain(covered).any(|other| self.is_stopping(other)) {
            return None;
        }
        let mut keys =
            budgets.iter().map(|budget| budget.key()).chain(self.replicas.workload.map(Workload::key));
        Some(self.stall_timer_unless(keys.any(|key| self.ledger.has_progressed(&key)), meta))
    }

    /// How long no pod at all has left. It suits a wait for what all moves share.
    pub fn shared_stall_timer(&self, pod: &Pod) -> Timer {
        self.stall_timer_unless(self.ledger.has_any_progress(), &pod.meta)
    }

    fn stall_timer_unless(&self, has_progressed: bool, meta: &Meta) -> Timer {
        if has_progressed {
            Timer::starting(TimerKind::Stalled, self.now)
        } else {
            self.timer(TimerKind::Stalled, meta)
        }
    }

    fn is_stopping(&self, pod: &Pod) -> bool {
        pod.is_terminating()
            && self.view.is_on_leaving_node(pod)
            && advice::stuck_terminating(self.view, pod).is_none()
    }
}
