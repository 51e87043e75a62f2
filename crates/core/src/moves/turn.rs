//! One family's share of a pass: turns each pod's step into a write, a deadline and a standing.

use std::rc::Rc;

use super::memory::{Clock, FamilyNotes};
use super::{Memory, Pass, Stage, Standing, Step};
use crate::Name;
use crate::action::{Action, Outcome};
use crate::budget;
use crate::family::Family;
use crate::finding::{Code, Finding, Severity, ranked};
use crate::marks::Handover;
use crate::model::{Pod, Stored};
use crate::survey::Survey;
use crate::time::{Period, Timestamp};

/// A batch is written in order, so a long one would act on an old decision.
const LONGEST_BATCH: usize = 8;

/// What the families before this one have used up in the same pass.
pub(super) struct Ledger<'a> {
    pub spare_extra_pods: i32,
    /// Pods whose second copy a quota's status may not count yet.
    pub copied: Vec<&'a Pod>,
}

pub(super) struct Turn<'t, 'a> {
    pub survey: &'t Survey<'a>,
    pub family: Rc<Family<'a>>,
    pub ledger: &'t mut Ledger<'a>,
    pub memory: &'t mut Memory,
    /// The family's active pods that are out of their ReplicaSet's hands, oldest move first.
    pub handed_over: Vec<(&'a Pod, Handover)>,
    /// Handovers that this turn starts.
    pub starting: i32,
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
        survey: &'t Survey<'a>,
        memory: &'t mut Memory,
        pass: &'t mut Pass,
        ledger: &'t mut Ledger<'a>,
        family: Rc<Family<'a>>,
    ) -> Self {
        let handed_over = super::ending::handed_over(&family);
        let (actions, budgets, patience) = (Vec::new(), Vec::new(), Period::ZERO);
        Self {
            survey,
            family,
            ledger,
            memory,
            handed_over,
            starting: 0,
            evicting: 0,
            patience,
            pass,
            actions,
            budgets,
        }
    }

    pub fn notes(&mut self) -> &mut FamilyNotes {
        self.memory.families.entry(self.family.id.clone()).or_default()
    }

    /// Whether the time has come. If not, the next pass comes no later.
    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        let has_reached = time <= self.survey.now;
        if !has_reached {
            self.pass.wake_by(time);
        }
        has_reached
    }

    /// Whether this has been true of the pod, in every pass, for so long.
    pub fn has_lasted(&mut self, clock: Clock, pod: &Pod, period: Period) -> bool {
        let since = self.memory.since(clock, &pod.meta.uid, self.survey.now);
        self.has_reached(period.after(since))
    }

    /// Decides about one pod. Returns whether there was anything to do or say.
    pub fn take(&mut self, pod: &'a Pod, decide: impl FnOnce(&mut Self) -> Step) -> bool {
        let survey = self.survey;
        let step = match survey.when_read(|| survey.need_for(pod)) {
            Some(None) => survey.when_read(|| decide(self)),
            Some(Some((kind, scope))) => {
                let message = survey.cluster.coverage.failure(kind, &scope).unwrap_or_default();
                let remedy = format!("# grant list and watch on {kind}");
                Some(Step::Stuck(vec![Finding::new(
                    Code::Unreadable,
                    Severity::Blocking,
                    pod.reference(),
                    message,
                    remedy,
                )]))
            }
            None => None,
        };
        let (stage, reason, findings) = match step {
            None => (Stage::Waiting, "reading what its move depends on".to_owned(), Vec::new()),
            Some(Step::Idle) => return false,
            Some(Step::Pause(reason)) if pod.is_terminating() => (Stage::Terminating, reason, Vec::new()),
            Some(Step::Pause(reason)) if Handover::on(pod).is_some() => (Stage::Moving, reason, Vec::new()),
            Some(Step::Pause(reason)) => (Stage::Waiting, reason, Vec::new()),
            Some(Step::Stuck(findings)) => describe(findings, true),
            Some(Step::Held { action, finding }) => {
                self.patience = Period::FOREVER;
                self.attempt(pod, *action, String::new(), Vec::new());
                describe(vec![finding], true)
            }
            Some(Step::Wait(findings)) => describe(findings, self.has_stalled(pod)),
            Some(Step::Write { action, reason, findings }) => self.attempt(pod, *action, reason, findings),
        };
        // An answer still to come may change everything.
        let stage = if stage == Stage::Stuck && self.is_busy() { Stage::Blocked } else { stage };
        self.pass.standings.push(Standing::of(survey, pod, stage, &reason, findings));
        true
    }

    pub fn is_busy(&self) -> bool {
        self.memory.is_busy(&self.family.id)
    }

    fn attempt(
        &mut self,
        pod: &Pod,
        action: Action,
        reason: String,
        mut findings: Vec<Finding>,
    ) -> (Stage, String, Vec<Finding>) {
        let mut due = Timestamp::MIN;
        let refusal = self.memory.refusal(&action);
        let was_refused = refusal.is_some();
        if let Some(refusal) = refusal {
            let is_over_budget = refusal.outcome == Outcome::OverBudget;
            let has_opened = is_over_budget && budget::predict(self.survey.cluster, pod).is_granted();
            due = if has_opened { Period::millis(100).after(refusal.at) } else { refusal.retry_at() };
            // Our own findings say more about a budget than its refusal does.
            findings
                .splice(0..0, refusal.finding(&action).filter(|_| !is_over_budget || findings.is_empty()));
        }
        let standing = match findings.is_empty() {
            true => (Stage::Moving, reason, findings),
            false => describe(findings, self.has_stalled(pod) && was_refused),
        };
        if standing.0 != Stage::Stuck && self.has_reached(due) && self.actions.len() < LONGEST_BATCH {
            self.budgets
                .extend(self.survey.cluster.budgets_of(pod).iter().map(|budget| budget.meta.uid.clone()));
            self.actions.push(action);
        }
        standing
    }

    /// Whether neither the pod, its family nor its budget has made progress for too long.
    fn has_stalled(&mut self, pod: &Pod) -> bool {
        let budgets = self.survey.cluster.budgets_of(pod);
        let uids = budgets.iter().map(|budget| &budget.meta.uid).chain([&self.family.id]);
        let progress = uids.filter_map(|uid| self.memory.progress_of(uid)).max();
        self.has_stalled_since(pod, progress)
    }

    pub fn has_stalled_since(&mut self, pod: &Pod, progress: Option<Timestamp>) -> bool {
        let waiting = self.memory.since(Clock::Waiting, &pod.meta.uid, self.survey.now);
        self.has_reached(self.patience.after(progress.map_or(waiting, |progress| progress.max(waiting))))
    }

    pub fn end(mut self) {
        // Nothing in the cluster changes when a pod comes of age, so the clock must wake us.
        let family = Rc::clone(&self.family);
        for pod in &family.pods {
            let impatient_at = (pod.is_active() && !pod.is_ready())
                .then(|| crate::rules::settled::gives_up_on(pod, self.patience));
            if let Some(time) = pod.available_at(family.min_ready()).or(impatient_at) {
                self.has_reached(time);
            }
        }
        if !self.actions.is_empty() && !self.is_busy() {
            self.pass.batches.push(self.memory.send(family.id.clone(), self.actions, &self.budgets));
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
