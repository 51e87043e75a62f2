//! Reconciles one workload: asks for each pod's decision, and turns it into writes, timers and progress.

use decant_model::Name;
use decant_model::marks::{Intent, Surge};
use decant_model::objects::{Kind, Meta, ObjectRef, Pod, Stored, Workload};
use decant_model::state::Scope;
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::WorkloadPods;
use decant_rules::{advice, budget};

use super::agenda::Agenda;
use super::decision::{Decision, Next};
use super::ledger::Ledger;
use super::notes::WorkloadNotes;
use super::pass::WorkloadPass;
use super::progress::{MoveProgress, MoveState, Stage};
use super::timers::Timers;
use super::{eviction, pod, scale};
use crate::action::{Action, ActionKind};
use crate::batch::Lane;
use crate::outbox::{LONGEST_RETRY, Outbox};
use crate::outcome::{Outcome, Refusal};
use crate::write_log::Failure;

/// A batch is written in order, so a long one would act on an old decision.
const LONGEST_BATCH: usize = 8;
/// How soon to ask again for an eviction whose budget has opened since it was refused.
const REOPENED_RETRY: Period = Period::millis(100);

/// What the workloads of one step add to in turn.
pub(super) struct StepTotals<'a> {
    pub ledger: Ledger<'a>,
    /// Those to keep for the next step.
    pub timers: Timers,
    pub progress: Vec<MoveProgress>,
}

pub(super) struct WorkloadStep<'s, 'a> {
    pub view: &'s ClusterView<'a>,
    pub replicas: &'s WorkloadPods<'a>,
    pub agenda: &'s Agenda<'a>,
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

/// What a decision is about: a pod, or a workload's surge.
struct Subject<'a> {
    object: ObjectRef,
    meta: &'a Meta,
    node: Name,
    pod: Option<&'a Pod>,
}

/// A decision, once failures and deadlines have had their say.
struct Resolved {
    stage: Stage,
    reason: String,
    findings: Vec<Finding>,
    /// The writes that are due now.
    actions: Vec<Action>,
}

impl<'a> WorkloadStep<'_, 'a> {
    pub fn run(mut self) {
        // A surge's copies on ReplicaSets can go only once the original has.
        if let Some(&workload) = self.agenda.surging.iter().min_by_key(|it| it.inherits_annotations()) {
            let node = Surge::on(&workload.meta).map(|surge| surge.node).unwrap_or_default();
            let subject = Subject { object: workload.reference(), meta: &workload.meta, node, pod: None };
            self.reconcile(subject, |pass| scale::decide(pass, workload));
        }
        for pod in pod::to_reconcile(&self.pass()) {
            let subject =
                Subject { object: pod.reference(), meta: &pod.meta, node: pod.node_name(), pod: Some(pod) };
            self.reconcile(subject, |pass| pod::decide(pass, pod));
        }
        // Nothing in the cluster changes when a pod becomes available, or outlives its grace period.
        for pod in &self.replicas.pods {
            if let Some(time) = self.replicas.available_at(pod).or_else(|| advice::overdue_at(pod)) {
                self.outbox.wake_if_due_later(time);
            }
        }
        self.outbox.send(self.lane, self.actions);
    }

    fn pass(&self) -> WorkloadPass<'_, 'a> {
        WorkloadPass {
            view: self.view,
            now: self.view.now,
            replicas: self.replicas,
            agenda: self.agenda,
            notes: self.notes,
            ledger: &self.totals.ledger,
            writes: &self.outbox.writes,
            lane: &self.lane,
            timers: self.timers,
            identity: self.identity,
            is_surging: self.is_surging,
        }
    }

    fn reconcile(&mut self, subject: Subject<'a>, decide: impl FnOnce(&WorkloadPass<'_, 'a>) -> Decision) {
        let Decision { state, method, next, timers, wake_at, notes, keeps_intent } =
            self.decide_once_read(&subject, decide);
        for timer in timers {
            self.totals.timers.keep(&subject.meta.uid, timer);
        }
        for time in wake_at {
            self.outbox.wake_if_due_later(time);
        }
        for note in notes {
            self.notes.take(note);
        }

        let mut resolved = self.resolve(&subject, state, next);
        if let Some(pod) = subject.pod {
            resolved = self.tidy_intent(pod, resolved, keeps_intent);
        }
        let Some(Resolved { mut stage, reason, findings, actions }) = resolved else { return };
        self.queue(&subject, actions);
        // An answer that is still to come may change everything.
        if stage == Stage::Stuck && self.outbox.writes.is_busy(&self.lane) {
            stage = Stage::Blocked;
        }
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
        });
    }

    /// What has not been read is unknown, so no decision stands that asked for something still unread.
    fn decide_once_read(
        &self,
        subject: &Subject<'a>,
        decide: impl FnOnce(&WorkloadPass<'_, 'a>) -> Decision,
    ) -> Decision {
        let view = self.view;
        let decision = view.when_read(|| {
            view.need(Kind::Pod, Scope::namespace(&subject.object.namespace));
            let any_pod = subject.pod.or(self.replicas.pods.first().copied());
            match any_pod.and_then(|pod| view.need_for(pod)) {
                None => decide(&self.pass()),
                Some((kind, scope)) => {
                    let message = view.cluster.coverage.failure(kind, &scope).unwrap_or_default();
                    let remedy = Remedy::advice(format!("grant list and watch on {kind}"));
                    let finding = Finding::new(
                        Code::Unreadable,
                        Severity::Blocking,
                        subject.object.clone(),
                        message,
                        remedy,
                    );
                    Decision::stuck(MoveState::Queued, finding)
                }
            }
        });
        decision.unwrap_or_else(|| Decision::pause(MoveState::Queued, "reading what its move depends on"))
    }

    fn resolve(&mut self, subject: &Subject<'_>, state: MoveState, next: Next) -> Option<Resolved> {
        Some(match next {
            Next::Nothing => return None,
            Next::Pause(reason) => Resolved::paused(state, reason),
            Next::Stuck(findings) => Resolved::stuck(findings),
            Next::Wait { findings, patience } if self.has_stalled(subject, patience) => {
                Resolved::stuck(findings)
            }
            Next::Wait { findings, .. } => Resolved::waiting(findings),
            Next::Hold { actions, finding } => {
                let actions = self.if_due(subject, state, actions);
                Resolved { actions, ..Resolved::stuck(vec![finding]) }
            }
            Next::Write { actions, reason, mut findings, patience } => {
                let failure = self.last_failure(subject, state, &actions);
                let has_failed = failure.is_some();
                let refusal = failure.and_then(|(kind, object, failure)| failure.finding(kind, object));
                // Our own findings say more about a budget than its refusal does.
                findings.splice(
                    0..0,
                    refusal.filter(|it| it.code != Code::BudgetExhausted || findings.is_empty()),
                );
                let has_stalled = self.has_stalled(subject, patience);
                if findings.is_empty() {
                    Resolved { actions: self.if_due(subject, state, actions), ..Resolved::moving(reason) }
                } else if has_stalled && has_failed {
                    Resolved::stuck(findings)
                } else {
                    Resolved { actions: self.if_due(subject, state, actions), ..Resolved::waiting(findings) }
                }
            }
        })
    }

    /// Runs the subject's stall timer, and tells whether it has reached `patience`.
    fn has_stalled(&mut self, subject: &Subject<'_>, patience: Period) -> bool {
        let Some(timer) = self.pass().stall_timer(subject.meta, subject.pod) else { return false };
        self.totals.timers.keep(&subject.meta.uid, timer);
        self.outbox.wake_if_due_later(timer.reaches(patience));
        timer.reaches(patience) <= self.view.now
    }

    /// The latest failure of one of these writes, or of the eviction that they lead up to.
    fn last_failure<'f>(
        &'f self,
        subject: &'f Subject<'_>,
        state: MoveState,
        actions: &'f [Action],
    ) -> Option<(ActionKind, &'f ObjectRef, &'f Failure)> {
        let writes = &self.outbox.writes;
        let own = actions
            .iter()
            .filter_map(|action| Some((action.kind, &action.object, writes.failure_of(action)?)));
        let evicted_pod = subject.pod.filter(|_| matches!(state, MoveState::Declaring | MoveState::Evicting));
        let eviction =
            evicted_pod.and_then(|pod| writes.failure_on(pod.key(), &pod.meta, ActionKind::Evicted));
        let eviction = eviction.map(|failure| (ActionKind::Evicted, &subject.object, failure));
        own.chain(eviction).max_by_key(|(_, _, failure)| failure.at)
    }

    /// The actions, or none if their last failure was too recent.
    fn if_due(&mut self, subject: &Subject<'_>, state: MoveState, actions: Vec<Action>) -> Vec<Action> {
        let Some((_, _, failure)) = self.last_failure(subject, state, &actions) else { return actions };
        let has_reopened = failure.outcome == Outcome::Refused(Refusal::OverBudget)
            && subject.pod.is_some_and(|pod| budget::predict(self.view.cluster, pod).is_granted());
        // A prediction that is always wrong must not become a flood.
        let due = if has_reopened && !failure.is_persistent() {
            REOPENED_RETRY.after(failure.at)
        } else {
            failure.retry_at(LONGEST_RETRY)
        };
        self.outbox.wake_if_due_later(due);
        if due <= self.view.now { actions } else { Vec::new() }
    }

    /// Removes our intent from a pod that is not about to be evicted after all, before any other write to it.
    fn tidy_intent(&mut self, pod: &Pod, resolved: Option<Resolved>, is_kept: bool) -> Option<Resolved> {
        let Some(intent) =
            Intent::on(pod).filter(|intent| intent.by == *self.identity && !pod.is_terminating())
        else {
            return resolved;
        };
        let writes = &self.outbox.writes;
        if writes.was_evicted(&self.lane, pod) {
            return resolved;
        }
        let mut resolved = resolved.unwrap_or_else(|| Resolved::moving("removing our marks"));
        let has_given_up = resolved.stage == Stage::Stuck;
        if has_given_up {
            // Its drain must not end while the intent is still there.
            resolved.stage = Stage::Blocked;
        } else if is_kept {
            return Some(resolved);
        }
        let removal = eviction::undeclare(pod);
        // An eviction whose answer was lost may yet arrive, and others must go on counting the pod as gone.
        let not_before = if writes.may_be_evicted(&self.lane, pod) {
            Some(intent.expires)
        } else {
            writes.failure_of(&removal).map(|failure| failure.retry_at(LONGEST_RETRY))
        };
        resolved.actions.clear();
        match not_before.filter(|time| *time > self.view.now) {
            Some(time) => self.outbox.wake_by(time),
            None => resolved.actions.push(removal),
        }
        Some(resolved)
    }

    /// Adds writes to the workload's batch, and counts them against what later decisions may take.
    fn queue(&mut self, subject: &Subject<'_>, actions: Vec<Action>) {
        if self.actions.len() >= LONGEST_BATCH || self.outbox.writes.is_busy(&self.lane) {
            return;
        }
        for (position, mut action) in actions.into_iter().enumerate() {
            action.follows = position > 0;
            action.workload = self.replicas.workload.map(Workload::key);
            self.totals.ledger.count(self.view.cluster, &action, self.view.now);
            self.is_surging |= action.kind == ActionKind::ScaledUp;
            if matches!(action.kind, ActionKind::HandedOver | ActionKind::Evicted) {
                self.notes.note_departure(self.replicas, &subject.node);
            }
            self.actions.push(action);
        }
    }
}

impl Resolved {
    fn moving(reason: &str) -> Self {
        Self { stage: Stage::Moving, reason: reason.to_owned(), findings: Vec::new(), actions: Vec::new() }
    }

    fn paused(state: MoveState, reason: String) -> Self {
        let stage = match state {
            MoveState::Queued => Stage::Waiting,
            MoveState::Terminating => Stage::Terminating,
            _ => Stage::Moving,
        };
        Self { stage, reason, findings: Vec::new(), actions: Vec::new() }
    }

    fn waiting(findings: Vec<Finding>) -> Self {
        let findings = ranked(&findings);
        let mut reason =
            findings.first().map(|it| format!("{}: {}", it.object, it.message)).unwrap_or_default();
        // A webhook's own words are news, whatever else is wrong.
        if let Some(refusal) = findings.iter().skip(1).find(|finding| finding.code == Code::EvictionRefused) {
            reason += &format!("; {}", refusal.message);
        }
        let stage = if findings.iter().any(Finding::blocks) { Stage::Blocked } else { Stage::Waiting };
        Self { stage, reason, findings, actions: Vec::new() }
    }

    /// What should have cleared by itself, and has not, now needs a person.
    fn stuck(mut findings: Vec<Finding>) -> Self {
        for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Waiting) {
            finding.severity = Severity::Blocking;
        }
        Self { stage: Stage::Stuck, ..Self::waiting(findings) }
    }
}
