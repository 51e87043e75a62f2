//! Reconciles one workload: asks for each pod's decision, and turns it into writes, timers and progress.

use decant_model::Name;
use decant_model::marks::Surge;
use decant_model::objects::{Kind, Pod, Workload};
use decant_model::state::Scope;
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::view::{ClusterView, Decided};
use decant_rules::workload::{WorkloadPods, leaders};
use itertools::{Itertools, chain};

use super::decision::Decision;
use super::ledger::Ledger;
use super::notes::WorkloadNotes;
use super::pass::WorkloadPass;
use super::progress::{MoveProgress, MoveState, Stage};
use super::resolution::{self, Resolution, Subject};
use super::timers::{Timer, TimerKind, Timers};
use super::workload_orders::WorkloadOrders;
use super::{handover, rules, scale};
use crate::action::{Action, ActionKind};
use crate::batch::Lane;
use crate::outbox::Outbox;

/// A batch is written in order, so a long one would act on an old decision.
const LONGEST_BATCH: usize = 8;

/// What the workloads of one step add to in turn.
pub(super) struct StepTotals<'a> {
    pub ledger: Ledger<'a>,
    /// Those to keep for the next step.
    pub timers: Timers,
    pub progress: Vec<MoveProgress>,
    /// A handover is being written, or one may be as soon as more has been read.
    pub expects_handover: bool,
}

/// Applies decisions. The decisions themselves see only a [`WorkloadPass`], which cannot change anything.
pub(super) struct WorkloadReconciler<'s, 'a> {
    pub view: &'s ClusterView<'a>,
    pub replicas: &'s WorkloadPods<'a>,
    pub orders: &'s WorkloadOrders<'a>,
    pub identity: &'s Name,
    /// Those that the last step kept.
    pub timers: &'s Timers,
    pub notes: &'s mut WorkloadNotes,
    pub outbox: &'s mut Outbox,
    pub totals: &'s mut StepTotals<'a>,
    pub lane: Lane,
    pub actions: Vec<Action>,
    pub is_surging: bool,
}

impl<'a> WorkloadReconciler<'_, 'a> {
    pub fn run(mut self) {
        // A surge's copies on ReplicaSets can go only once the original has.
        if let Some(&workload) = self.orders.surging.iter().min_by_key(|it| it.inherits_annotations()) {
            let node = Surge::on(&workload.meta).map(|surge| surge.node).unwrap_or_default();
            let subject = Subject { object: workload.reference(), meta: &workload.meta, node, pod: None };
            self.reconcile(subject, |pass| scale::decide(pass, workload));
        }
        for pod in self.pods_to_decide() {
            self.reconcile(Subject::pod(pod), |pass| rules::decide(pass, pod));
        }
        // Nothing in the cluster changes when a pod becomes available, or outlives its grace period.
        for pod in &self.replicas.pods {
            if let Some(time) = self.replicas.available_at(pod).or_else(|| advice::overdue_at(pod)) {
                self.outbox.wake_if_due_later(time);
            }
        }
        self.outbox.send(self.lane, self.actions);
    }

    /// Moves in flight come before new ones, and followers before their leader.
    fn pods_to_decide(&self) -> Vec<&'a Pod> {
        let pass = self.pass();
        let next_in_surge = scale::next_to_evict(&pass).map(|(pod, _)| pod);
        let misplaced = handover::misplaced_replacement(&pass).map(|(pod, _)| pod);
        let marked = self.orders.marked.iter().copied();
        let requested = self.orders.requests.iter().map(|request| request.pod);
        let mut pods =
            chain!(next_in_surge, marked, misplaced, requested).unique_by(|pod| &pod.meta.uid).collect_vec();
        pods.sort_by_cached_key(|pod| leaders::is_leader(self.view, pod));
        pods
    }

    fn pass(&self) -> WorkloadPass<'_, 'a> {
        WorkloadPass {
            view: self.view,
            now: self.view.now,
            replicas: self.replicas,
            orders: self.orders,
            notes: self.notes,
            ledger: &self.totals.ledger,
            writes: &self.outbox.writes,
            hooks: &self.outbox.hooks,
            timers: self.timers,
            identity: self.identity,
            is_surging: self.is_surging,
        }
    }

    fn reconcile(&mut self, subject: Subject<'a>, decide: impl FnOnce(&WorkloadPass<'_, 'a>) -> Decision) {
        let mut decision = match self.view.deciding(|| self.decide_if_readable(&subject, decide)) {
            Decided::Final(decision) => decision,
            Decided::Provisional(provisional) => {
                self.totals.expects_handover |= subject.pod.is_some_and(is_ready_in_replica_set);
                self.pause_to_read(&subject, provisional)
            }
        };
        for timer in &decision.timers {
            self.totals.timers.keep(&subject.meta.uid, *timer);
        }
        for time in &decision.wake_at {
            self.outbox.wake_if_due_later(*time);
        }
        for call in &decision.hooks {
            self.outbox.hooks.keep(call);
        }
        for note in std::mem::take(&mut decision.notes) {
            self.notes.take(note);
        }

        let Decision { state, method, .. } = decision;
        let hands_over = decision.writes(ActionKind::HandedOver);
        let Some(Resolution { mut stage, reason, findings, actions, put_off, stall_timer, wake_at }) =
            resolution::resolve(&self.pass(), &subject, decision)
        else {
            return;
        };
        if let Some(timer) = stall_timer {
            self.totals.timers.keep(&subject.meta.uid, timer);
        }
        for time in wake_at {
            self.outbox.wake_if_due_later(time);
        }
        self.totals.expects_handover |= hands_over && stage == Stage::Moving;
        self.queue(&subject, actions);
        // Otherwise timing would decide which pod goes first, and a plan could not tell.
        for action in &put_off {
            self.count(action);
        }
        // An answer that is still to come may change everything.
        if stage == Stage::Stuck && self.outbox.writes.is_busy(&self.lane) {
            stage = Stage::BlockedButRetrying;
        }
        let has_our_intent = subject.pod.is_some_and(|pod| self.pass().own_intent(pod).is_some());
        let Subject { object, node, .. } = subject;
        let workload = self.replicas.object.clone();
        self.totals.progress.push(MoveProgress {
            object,
            node,
            workload,
            method,
            state,
            stage,
            reason,
            findings,
            has_our_intent,
        });
    }

    /// The pod is stuck if something that its move depends on could not be read. That is provisional until the read ends.
    fn decide_if_readable(
        &self,
        subject: &Subject<'a>,
        decide: impl FnOnce(&WorkloadPass<'_, 'a>) -> Decision,
    ) -> Decision {
        let view = self.view;
        view.need(Kind::Pod, Scope::namespace(&subject.object.namespace));
        let any_pod = subject.pod.or(self.replicas.pods.first().copied());
        let Some((kind, scope)) = any_pod.and_then(|pod| view.need_for(pod)) else {
            return decide(&self.pass());
        };
        let message = view.cluster.coverage.failure(kind, &scope).unwrap_or_default();
        let remedy = Remedy::advice(format!("grant list and watch on {kind}"));
        let finding =
            Finding::new(Code::Unreadable, Severity::Blocking, subject.object.clone(), message, remedy);
        Decision::stuck(MoveState::Queued, finding)
    }

    /// Starts no timer, and keeps the running ones that the provisional decision wants. Otherwise the pod would wait
    /// anew, and lose its turn to a sibling. Any other timer starts again.
    fn pause_to_read(&self, subject: &Subject<'_>, provisional: Decision) -> Decision {
        let goes_on = |timer: &Timer| match timer.kind() {
            // The pause undoes a withdrawal.
            TimerKind::Withdrawn | TimerKind::Unlisted => false,
            kind => self.timers.kept(kind, &subject.meta.uid, self.view.now).is_some(),
        };
        Decision::pause(MoveState::Queued, "reading what its move depends on")
            .keeping(provisional.timers.into_iter().filter(goes_on))
    }

    /// Adds writes to the workload's batch.
    ///
    /// If the batch is full or the lane busy, they are dropped: the answer brings a step that decides again.
    fn queue(&mut self, subject: &Subject<'_>, actions: Vec<Action>) {
        if self.actions.len() >= LONGEST_BATCH || self.outbox.writes.is_busy(&self.lane) {
            return;
        }
        for (position, mut action) in actions.into_iter().enumerate() {
            action.follows = position > 0;
            action.workload = self.replicas.workload.map(Workload::key);
            self.count(&action);
            if matches!(action.kind, ActionKind::HandedOver | ActionKind::Evicted) {
                self.notes.note_departure(self.replicas, &subject.node);
            }
            self.actions.push(action);
        }
    }

    /// Counts a write against what later decisions may take.
    fn count(&mut self, action: &Action) {
        self.totals.ledger.count(self.view.cluster, action, self.view.now);
        self.is_surging |= action.kind == ActionKind::ScaledUp;
    }
}

/// Only such a pod can be handed over.
fn is_ready_in_replica_set(pod: &Pod) -> bool {
    pod.is_ready() && pod.meta.controller.as_ref().is_some_and(|owner| owner.is("apps", "ReplicaSet"))
}
