//! Weighs a decision against earlier failures and the time without progress: is it tried now, later, or no more?

use decant_model::Name;
use decant_model::objects::{Meta, ObjectRef, Pod, Stored};
use decant_model::time::{Period, Timestamp};
use decant_rules::budget;
use decant_rules::finding::{Code, Finding, Severity, ranked};

use super::decision::{Decision, Next};
use super::out_of_time;
use super::pass::WorkloadPass;
use super::progress::{MoveState, Stage};
use super::tidy::{self, Undoing};
use super::timers::Timer;
use crate::action::{Action, ActionKind};
use crate::failure::Failure;
use crate::outbox::LONGEST_RETRY;
use crate::outcome::{Outcome, Refusal};

/// How soon to ask again for an eviction whose budget has opened since it was refused.
const REOPENED_RETRY: Period = Period::millis(100);

/// What a decision is about: a pod, or a workload's surge.
pub(super) struct Subject<'a> {
    pub object: ObjectRef,
    pub meta: &'a Meta,
    pub node: Name,
    pub pod: Option<&'a Pod>,
}

impl<'a> Subject<'a> {
    pub fn pod(pod: &'a Pod) -> Self {
        Self { object: pod.reference(), meta: &pod.meta, node: pod.node_name(), pod: Some(pod) }
    }
}

pub(super) struct Resolution {
    pub stage: Stage,
    pub reason: String,
    pub findings: Vec<Finding>,
    /// The writes that are due now.
    pub actions: Vec<Action>,
    /// Writes that only the lag of our own view has put off. They keep their turn.
    pub put_off: Vec<Action>,
    pub stall_timer: Option<Timer>,
    pub wake_at: Vec<Timestamp>,
}

/// The latest failure of a decision's writes.
struct Setback {
    /// What to tell the user, unless it is likely to clear at the next try.
    finding: Option<Finding>,
    retry_at: Timestamp,
    /// Our view was behind, which says nothing against the write.
    is_own_lag: bool,
    is_forbidden: bool,
}

/// How long the subject has made no progress, against how long it may.
struct Stall {
    timer: Option<Timer>,
    deadline: Option<Timestamp>,
    has_run_out: bool,
}

impl Stall {
    fn of(pass: &WorkloadPass<'_, '_>, subject: &Subject<'_>, patience: Period) -> Self {
        let timer = pass.stall_timer(subject.meta, subject.pod);
        let deadline = timer.map(|timer| timer.reaches(patience));
        Self { timer, deadline, has_run_out: deadline.is_some_and(|time| time <= pass.now) }
    }
}

/// `None` if there is nothing to do or to say.
pub(super) fn resolve<'a>(
    pass: &WorkloadPass<'_, 'a>,
    subject: &Subject<'a>,
    decision: Decision,
) -> Option<Resolution> {
    let Decision { keeps_intent, keeps_withdrawal, .. } = decision;
    let mut resolution = weigh(pass, subject, decision);
    let Some(pod) = subject.pod else { return resolution };

    let is_stuck = resolution.as_ref().is_some_and(|it| it.stage == Stage::Stuck);
    let needs_intent = (keeps_intent || pass.writes.was_evicted(pod)) && !is_stuck;
    if !needs_intent && let Some(removal) = tidy::remove_intent(pass, pod) {
        resolution = Resolution::undoing(resolution, removal, "removing Decant's annotations");
    }
    // This comes before any other write to the pod. A ReplicaSet that was handed an unready pod would delete it.
    if !keeps_withdrawal && let Some(rejoin) = tidy::rejoin(pass, pod) {
        resolution = Resolution::undoing(resolution, rejoin, "giving it its readiness back");
    }
    let has_time_left =
        pod.is_active() && out_of_time::leave_at(pass, pod).is_some_and(|time| time > pass.now);
    if has_time_left { resolution.map(Resolution::until_out_of_time) } else { resolution }
}

fn weigh(pass: &WorkloadPass<'_, '_>, subject: &Subject<'_>, decision: Decision) -> Option<Resolution> {
    let state = decision.state;
    Some(match decision.next {
        Next::Nothing => return None,
        Next::WaitForDeadline(reason) => Resolution::paused(state, reason),
        Next::Stuck(findings) => Resolution::stuck(findings),
        Next::WaitUntilStalled { findings, patience } => {
            let stall = Stall::of(pass, subject, patience);
            let resolution =
                if stall.has_run_out { Resolution::stuck(findings) } else { Resolution::waiting(findings) };
            resolution.timed_by(&stall)
        }
        Next::StuckButRetrying { actions, finding } => {
            let setback = last_setback(pass, subject, state, &actions);
            // With an intent declared, a try is under way, and its drain waits to see how that ends.
            let stage = if decision.keeps_intent { Stage::BlockedButRetrying } else { Stage::Stuck };
            Resolution { stage, ..Resolution::stuck(vec![finding]) }.sending(
                actions,
                setback.as_ref(),
                pass.now,
            )
        }
        Next::Write { actions, reason, findings, patience } => {
            let setback = last_setback(pass, subject, state, &actions);
            let findings = with_refusal(findings, setback.as_ref());
            let stall = Stall::of(pass, subject, patience);
            let resolution = if findings.is_empty() {
                Resolution::moving(reason).sending(actions, setback.as_ref(), pass.now)
            } else if stall.has_run_out && setback.is_some() {
                Resolution::stuck(findings)
            } else {
                Resolution::waiting(findings).sending(actions, setback.as_ref(), pass.now)
            };
            resolution.timed_by(&stall)
        }
    })
}

/// Puts what refused the last try before what we expect to refuse it.
fn with_refusal(expected: Vec<Finding>, setback: Option<&Setback>) -> Vec<Finding> {
    let needs_a_person =
        setback.is_some_and(|setback| setback.is_forbidden) && !expected.iter().any(Finding::blocks);
    match setback.and_then(|setback| setback.finding.clone()) {
        None => expected,
        // Our own findings say more about a budget than its refusal does.
        Some(refusal) if refusal.code == Code::BudgetExhausted && !expected.is_empty() => expected,
        Some(refusal) if needs_a_person => [vec![refusal.at(Severity::Blocking)], expected].concat(),
        Some(refusal) => [vec![refusal], expected].concat(),
    }
}

/// The latest failure of one of these writes, or of the eviction that they lead up to.
fn last_setback(
    pass: &WorkloadPass<'_, '_>,
    subject: &Subject<'_>,
    state: MoveState,
    actions: &[Action],
) -> Option<Setback> {
    let mut failures = Vec::new();
    for action in actions {
        failures.extend(pass.writes.failure_of(action).map(|failure| (failure, action.kind, &action.object)));
    }
    let leads_to_eviction = matches!(
        state,
        MoveState::Declaring | MoveState::Withdrawing | MoveState::Evicting | MoveState::Held
    );
    if let Some(pod) = subject.pod.filter(|_| leads_to_eviction) {
        let failure = pass.failure_on(pod, ActionKind::Evicted);
        failures.extend(failure.map(|failure| (failure, ActionKind::Evicted, &subject.object)));
    }
    let (failure, kind, object) = failures.into_iter().max_by_key(|(failure, ..)| failure.at)?;
    Some(Setback {
        finding: failure.finding(kind, object),
        retry_at: retry_at(pass, subject, failure),
        is_forbidden: failure.is_forbidden(),
        is_own_lag: matches!(failure.outcome, Outcome::Refused(Refusal::ViewBehind(_))),
    })
}

fn retry_at(pass: &WorkloadPass<'_, '_>, subject: &Subject<'_>, failure: &Failure) -> Timestamp {
    let has_reopened = failure.outcome == Outcome::Refused(Refusal::OverBudget)
        && subject.pod.is_some_and(|pod| budget::predict(pass.view.cluster, pod).is_granted());
    // A prediction that is always wrong must not become a flood.
    if has_reopened && !failure.is_persistent() {
        REOPENED_RETRY.after(failure.at)
    } else {
        failure.retry_at(LONGEST_RETRY)
    }
}

impl Resolution {
    fn new(stage: Stage, reason: String, findings: Vec<Finding>) -> Self {
        Self {
            stage,
            reason,
            findings,
            actions: Vec::new(),
            put_off: Vec::new(),
            stall_timer: None,
            wake_at: Vec::new(),
        }
    }

    fn moving(reason: &str) -> Self {
        Self::new(Stage::Moving, reason.to_owned(), Vec::new())
    }

    fn paused(state: MoveState, reason: String) -> Self {
        let stage = match state {
            MoveState::Queued => Stage::Waiting,
            MoveState::Terminating => Stage::Terminating,
            _ => Stage::Moving,
        };
        Self::new(stage, reason, Vec::new())
    }

    fn waiting(findings: Vec<Finding>) -> Self {
        let findings = ranked(&findings);
        let mut reason =
            findings.first().map(|it| format!("{}: {}", it.object, it.message)).unwrap_or_default();
        // A webhook's own words are news, whatever else is wrong.
        if let Some(refusal) = findings.iter().skip(1).find(|finding| finding.code == Code::EvictionRefused) {
            reason += &format!("; {}", refusal.message);
        }
        let stage =
            if findings.iter().any(Finding::blocks) { Stage::BlockedButRetrying } else { Stage::Waiting };
        Self::new(stage, reason, findings)
    }

    /// What should have cleared by itself, and has not, now needs a person.
    fn stuck(mut findings: Vec<Finding>) -> Self {
        for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Waiting) {
            finding.severity = Severity::Blocking;
        }
        Self { stage: Stage::Stuck, ..Self::waiting(findings) }
    }

    /// Puts this write in place of a resolution's own. Until it is made, the move is not reported as stuck.
    fn undoing(resolution: Option<Self>, undoing: Undoing, reason: &str) -> Option<Self> {
        let (actions, wake_at) = match undoing {
            Undoing::Due(action) => (vec![*action], None),
            Undoing::NotBefore(time) => (Vec::new(), Some(time)),
            Undoing::Failed(finding) => {
                let Some(mut resolution) = resolution else { return Some(Self::stuck(vec![finding])) };
                resolution.findings.push(finding);
                return Some(resolution);
            }
        };
        let mut resolution = Self { actions, ..resolution.unwrap_or_else(|| Self::moving(reason)) };
        resolution.wake_at.extend(wake_at);
        if resolution.stage == Stage::Stuck {
            resolution.stage = Stage::BlockedButRetrying;
        }
        Some(resolution)
    }

    /// The pod will leave when its time runs out, so until then nothing that holds it needs a person.
    fn until_out_of_time(mut self) -> Self {
        if self.stage.needs_a_person() {
            self.stage = Stage::Waiting;
        }
        for finding in &mut self.findings {
            finding.severity = finding.severity.min(Severity::Waiting);
        }
        self
    }

    /// Sends the writes, unless their last failure was too recent.
    fn sending(mut self, actions: Vec<Action>, setback: Option<&Setback>, now: Timestamp) -> Self {
        match setback {
            Some(setback) if setback.retry_at > now => {
                self.wake_at.push(setback.retry_at);
                if setback.is_own_lag {
                    self.put_off = actions;
                }
            }
            _ => self.actions = actions,
        }
        self
    }

    fn timed_by(mut self, stall: &Stall) -> Self {
        self.stall_timer = stall.timer;
        self.wake_at.extend(stall.deadline);
        self
    }
}
