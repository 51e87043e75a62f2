//! One family's share of a pass: turns each pod's step into a write, a deadline and a standing.

use std::rc::Rc;

use decant_model::Name;
use decant_model::marks::Handover;
use decant_model::objects::{Kind, ObjectRef, Pod, Stored, Workload};
use decant_model::state::Scope;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::WorkloadPods;
use decant_rules::{budget, settled};

use super::memory::{Clock, FamilyNotes, Memory};
use super::step::Step;
use super::{MoveProgress, Pass, Stage};
use crate::action::{Action, Outcome};

/// A batch is written in order, so a long one would act on an old decision.
const LONGEST_BATCH: usize = 8;

/// What the families before this one have used up in the same pass.
pub(super) struct Ledger<'a> {
    pub spare_extra_pods: i32,
    /// Pods whose second copy a quota's status may not count yet.
    pub copied: Vec<&'a Pod>,
    /// Ready pods that are being evicted, and whose replacements will need room.
    pub displaced: Vec<&'a Pod>,
}

/// What a step is about: a pod, or a workload's surge.
struct Subject<'a> {
    object: ObjectRef,
    uid: &'a Name,
    node: Name,
    pod: Option<&'a Pod>,
    /// Its stage while it pauses.
    paused: Stage,
}

pub(super) struct Turn<'t, 'a> {
    pub view: &'t ClusterView<'a>,
    pub replicas: Rc<WorkloadPods<'a>>,
    pub ledger: &'t mut Ledger<'a>,
    pub memory: &'t mut Memory,
    /// The family's active pods that are out of their ReplicaSet's hands, oldest move first.
    pub handed_over: Vec<(&'a Pod, Handover)>,
    /// Handovers that this turn starts.
    pub starting: i32,
    /// Its count is raised, or this turn raises it.
    pub is_surging: bool,
    /// Ready pods that this turn evicts.
    pub evicting: i32,
    /// How long the pod at hand may make no progress.
    pub patience: Period,
    pass: &'t mut Pass,
    actions: Vec<Action>,
    budgets: Vec<Name>,
}

impl<'t, 'a> Turn<'t, 'a> {
    pub fn new(
        view: &'t ClusterView<'a>,
        memory: &'t mut Memory,
        pass: &'t mut Pass,
        ledger: &'t mut Ledger<'a>,
        replicas: Rc<WorkloadPods<'a>>,
    ) -> Self {
        let handed_over = super::ending::handed_over(&replicas);
        let (actions, budgets, patience) = (Vec::new(), Vec::new(), Period::ZERO);
        Self {
            view,
            replicas,
            ledger,
            memory,
            handed_over,
            starting: 0,
            is_surging: false,
            evicting: 0,
            patience,
            pass,
            actions,
            budgets,
        }
    }

    pub fn notes(&mut self) -> &mut FamilyNotes {
        self.memory.families.entry(self.replicas.id.clone()).or_default()
    }

    /// Whether the time has come. If not, the next pass comes no later.
    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        let has_reached = time <= self.view.now;
        if !has_reached {
            self.pass.wake_by(time);
        }
        has_reached
    }

    /// Whether this has been true of the pod, in every pass, for so long.
    pub fn has_lasted(&mut self, clock: Clock, pod: &Pod, period: Period) -> bool {
        let since = self.memory.since(clock, &pod.meta.uid, self.view.now);
        self.has_reached(period.after(since))
    }

    /// Decides about one pod. Returns whether there was anything to do or say.
    pub fn take(&mut self, pod: &'a Pod, decide: impl FnOnce(&mut Self) -> Step) -> bool {
        let paused = if pod.is_terminating() {
            Stage::Terminating
        } else if Handover::on(pod).is_some() {
            Stage::Moving
        } else {
            Stage::Waiting
        };
        let node = pod.node.clone().unwrap_or_default();
        self.settle(
            Subject { object: pod.reference(), uid: &pod.meta.uid, node, pod: Some(pod), paused },
            decide,
        )
    }

    /// Decides about a workload's surge, which outlasts the pods that it moves.
    pub fn take_surge(
        &mut self,
        workload: &'a Workload,
        node: &Name,
        decide: impl FnOnce(&mut Self) -> Step,
    ) {
        let (object, uid) = (workload.reference(), &workload.meta.uid);
        self.settle(Subject { object, uid, node: node.clone(), pod: None, paused: Stage::Moving }, decide);
    }

    fn settle(&mut self, subject: Subject<'a>, decide: impl FnOnce(&mut Self) -> Step) -> bool {
        let view = self.view;
        let sample = subject.pod.or(self.replicas.pods.first().copied());
        let missing = || {
            view.need(Kind::Pod, Scope::namespace(&subject.object.namespace));
            view.need_for(sample?)
        };
        let step = match view.when_read(missing) {
            Some(None) => view.when_read(|| decide(self)),
            Some(Some((kind, scope))) => {
                let message = view.cluster.coverage.failure(kind, &scope).unwrap_or_default();
                let (object, remedy) = (subject.object.clone(), format!("# grant list and watch on {kind}"));
                Some(Step::Stuck(vec![Finding::new(
                    Code::Unreadable,
                    Severity::Blocking,
                    object,
                    message,
                    remedy,
                )]))
            }
            None => None,
        };
        let (stage, reason, findings) = match step {
            None => (Stage::Waiting, "reading what its move depends on".to_owned(), Vec::new()),
            Some(Step::Idle) => return false,
            Some(Step::Pause(reason)) => (subject.paused, reason, Vec::new()),
            Some(Step::Stuck(findings)) => describe(findings, true),
            Some(Step::Held { action, finding }) => {
                self.patience = Period::FOREVER;
                self.attempt(&subject, vec![*action], String::new(), Vec::new());
                describe(vec![finding], true)
            }
            Some(Step::Wait(findings)) => describe(findings, self.has_stalled(&subject)),
            Some(Step::Write { action, reason, findings }) => {
                self.attempt(&subject, vec![*action], reason, findings)
            }
            Some(Step::Sequence(actions, reason)) => self.attempt(&subject, actions, reason, Vec::new()),
        };
        // An answer still to come may change everything.
        let stage = if stage == Stage::Stuck && self.is_busy() { Stage::Blocked } else { stage };
        let (Subject { object: pod, node, .. }, workload) = (subject, self.replicas.object.clone());
        self.pass.standings.push(MoveProgress { pod, node, workload, reason, findings, stage });
        true
    }

    pub fn is_busy(&self) -> bool {
        self.memory.is_busy(&self.replicas.id)
    }

    fn attempt(
        &mut self,
        subject: &Subject<'_>,
        mut actions: Vec<Action>,
        reason: String,
        mut findings: Vec<Finding>,
    ) -> (Stage, String, Vec<Finding>) {
        let mut due = Timestamp::MIN;
        let refusals = actions.iter().filter_map(|action| Some((action, self.memory.refusal(action)?)));
        let refusal = refusals.max_by_key(|(_, refusal)| refusal.at);
        let was_refused = refusal.is_some();
        if let Some((action, refusal)) = refusal {
            let is_over_budget = refusal.outcome == Outcome::OverBudget;
            let has_opened = is_over_budget
                && subject.pod.is_some_and(|pod| budget::predict(self.view.cluster, pod).is_granted());
            // Sooner than usual, but a prediction that is always wrong must not become a flood.
            due = if has_opened && !refusal.is_persistent() {
                Period::millis(100).after(refusal.at)
            } else {
                refusal.retry_at()
            };
            // Our own findings say more about a budget than its refusal does.
            findings.splice(0..0, refusal.finding(action).filter(|_| !is_over_budget || findings.is_empty()));
        }
        let standing = match findings.is_empty() {
            true => (Stage::Moving, reason, findings),
            false => describe(findings, self.has_stalled(subject) && was_refused),
        };
        if standing.0 != Stage::Stuck && self.has_reached(due) && self.actions.len() < LONGEST_BATCH {
            self.budgets.extend(self.budgets_of(subject));
            actions.iter_mut().skip(1).for_each(|action| action.follows = true);
            self.actions.extend(actions);
        }
        standing
    }

    fn budgets_of(&self, subject: &Subject<'_>) -> Vec<Name> {
        let budgets = subject.pod.into_iter().flat_map(|pod| self.view.cluster.budgets_of(pod));
        budgets.map(|budget| budget.meta.uid.clone()).collect()
    }

    /// Whether neither the pod, its family nor its budget has made progress for too long.
    fn has_stalled(&mut self, subject: &Subject<'_>) -> bool {
        let budgets = self.budgets_of(subject);
        let progress =
            budgets.iter().chain([&self.replicas.id]).filter_map(|uid| self.memory.progress_of(uid)).max();
        self.has_stalled_since(subject.uid, progress)
    }

    pub fn has_stalled_since(&mut self, uid: &Name, progress: Option<Timestamp>) -> bool {
        let waiting = self.memory.since(Clock::Waiting, uid, self.view.now);
        self.has_reached(self.patience.after(progress.map_or(waiting, |progress| progress.max(waiting))))
    }

    pub fn end(mut self) {
        // Nothing in the cluster changes when a pod comes of age, so the clock must wake us.
        let replicas = Rc::clone(&self.replicas);
        for pod in &replicas.pods {
            let impatient_at =
                (pod.is_active() && !pod.is_ready()).then(|| settled::gives_up_on(pod, self.patience));
            if let Some(time) = pod.available_at(replicas.min_ready()).or(impatient_at) {
                self.has_reached(time);
            }
        }
        if !self.actions.is_empty() && !self.is_busy() {
            self.pass.batches.push(self.memory.send(replicas.id.clone(), self.actions, &self.budgets));
        }
    }
}

fn describe(findings: Vec<Finding>, is_final: bool) -> (Stage, String, Vec<Finding>) {
    let escalate = |finding: Finding| match finding.severity {
        Severity::Waiting if is_final => finding.at(Severity::Blocking),
        _ => finding,
    };
    let findings = ranked(&findings.into_iter().map(escalate).collect::<Vec<_>>());
    let mut reason = findings.first().map(|it| format!("{}: {}", it.object, it.message)).unwrap_or_default();
    // A webhook's own words are news, whatever else is wrong.
    if let Some(refusal) = findings.iter().skip(1).find(|it| it.code == Code::EvictionRefused) {
        reason += &format!("; {}", refusal.message);
    }
    let stage = match findings.iter().any(Finding::blocks) {
        _ if is_final => Stage::Stuck,
        true => Stage::Blocked,
        false => Stage::Waiting,
    };
    (stage, reason, findings)
}
