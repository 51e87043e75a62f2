//! One try of a pod's hooks: what runs where, and the record of how it ends.

use decant_model::keys;
use decant_model::marks::{self, Cause, HookRun, HookStage, Requested};
use decant_model::objects::{Pod, Stored};
use decant_model::text::printable;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::hooks::{self, Hooks};
use decant_rules::remedy::Remedy;

use super::successor;
use crate::action::{Action, ActionKind, Patch};
use crate::fresh_check::{FreshCheck, Precondition};
use crate::hook::{HookCall, HookEnd, HookKind};
use crate::moves::decision::{Decision, Next};
use crate::moves::orders::MoveRequest;
use crate::moves::pass::WorkloadPass;
use crate::moves::progress::MoveState;
use crate::moves::{intent, switchover};

const MOST_CHECKS_AT_ONCE: usize = 8;
/// In characters. The failure is stored on the pod, and shown in Events and statuses.
const LONGEST_FAILURE: usize = 600;

pub(super) struct Attempt<'p, 'a> {
    pub pass: &'p WorkloadPass<'p, 'a>,
    pub pod: &'a Pod,
    pub request: &'p MoveRequest<'a>,
    pub hooks: Hooks,
    /// The pod's record, if this process wrote it.
    earlier: Option<HookRun>,
}

/// The rule for a pod whose own hook is running. It is not cut off for what it may itself bring about, such as a
/// budget that closes.
pub(in crate::moves) fn see_through<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    HookRun::on(pod).filter(|run| run.stage == HookStage::Running && pod.is_active())?;
    let attempt = Attempt::new(pass, pod, Hooks::of(pass.view.cluster, pod).ok()??)?;
    let decision = attempt.run_own_hook(attempt.under_way()?)?;
    Some(attempt.with_intent(decision))
}

impl<'p, 'a> Attempt<'p, 'a> {
    /// `None` unless whoever asks for the pod allows its hooks.
    pub fn new(pass: &'p WorkloadPass<'p, 'a>, pod: &'a Pod, hooks: Hooks) -> Option<Self> {
        let request =
            pass.orders.request_for(pod).filter(|it| it.filters.runs_hooks_of(&pass.replicas.object))?;
        let earlier = HookRun::on(pod).filter(|run| run.by == *pass.identity);
        Some(Self { pass, pod, request, hooks, earlier })
    }

    /// The record of a try that has had our intent throughout.
    fn under_way(&self) -> Option<&HookRun> {
        let intent = self.pass.own_intent(self.pod)?;
        self.earlier.as_ref().filter(|run| run.is_under_way() && intent.since <= run.at)
    }

    /// The finding blocks once there is no patience left, or no permission.
    pub fn last_failure(&self) -> Option<(HookRun, Finding)> {
        let run = self.earlier.clone().filter(|run| !run.failure.is_empty())?;
        let object = self.pass.replicas.object.clone();
        let (severity, remedy) = if run.stage == HookStage::Forbidden {
            let advice = "grant get and create on pods/exec, which the chart does in hooks.namespaces";
            (Severity::Blocking, Remedy::advice(advice))
        } else if self.patience_ends(&run) <= self.pass.now {
            (Severity::Blocking, Remedy::describe(&object))
        } else {
            (Severity::Waiting, Remedy::describe(&object))
        };
        let finding = Finding::new(Code::HookFailed, severity, object, &run.failure, remedy);
        Some((run, finding))
    }

    fn patience_ends(&self, run: &HookRun) -> Timestamp {
        let own = self.request.policy.ready_timeout.after(run.since);
        match Requested::on(self.pod).filter(|_| self.request.cause == Cause::Eviction) {
            Some(requested) => requested.deadline,
            None => self.request.last_resort_at.map_or(own, |time| time.min(own)),
        }
    }

    /// When a command that is still running counts as hung.
    fn cut_off_at(&self, run: &HookRun) -> Timestamp {
        match self.patience_ends(run) {
            time if time > run.at => time,
            _ => self.request.policy.ready_timeout.after(run.at),
        }
    }

    /// Takes the try as far as the start of the pod's own hook, which `check` must clear.
    pub fn advance(&self, check: impl FnOnce() -> FreshCheck) -> Decision {
        let decision = match (&self.hooks.health_check, self.under_way()) {
            (Some(command), Some(run)) => self.check_members(run, command, check),
            (Some(_), None) => self.record(self.entering(HookStage::Checking), None),
            (None, _) => self.after_checks(check),
        };
        self.with_intent(decision)
    }

    /// A pod that already needs a person goes on saying so while it is tried again.
    fn with_intent(&self, mut decision: Decision) -> Decision {
        if let Some((_, finding)) = self.last_failure().filter(|(_, finding)| finding.blocks()) {
            let actions = if let Next::Write { actions, .. } = decision.next { actions } else { Vec::new() };
            decision.next = Next::StuckButRetrying { actions, finding };
        }
        intent::holding(self.pass, self.pod, self.request.patience(), decision)
            .noting(switchover::note(self.pass, self.pod))
    }

    fn check_members(
        &self,
        run: &HookRun,
        command: &[String],
        check: impl FnOnce() -> FreshCheck,
    ) -> Decision {
        let members = hooks::to_check(self.pass.view, self.pod).into_iter();
        let (mut calls, unfinished): (Vec<_>, Vec<_>) = members
            .map(|member| self.call(HookKind::HealthCheck, member, command, run))
            .partition(|call| self.pass.hooks.end_of(call).is_some());
        calls.extend(unfinished.into_iter().take(MOST_CHECKS_AT_ONCE));
        self.await_calls(run, &calls).unwrap_or_else(|| self.after_checks(check)).running(calls)
    }

    fn after_checks(&self, check: impl FnOnce() -> FreshCheck) -> Decision {
        let checked_until = hooks::last_ready(self.pass.view, self.pod);
        if self.hooks.before_eviction.is_none() {
            return self.record(HookRun { checked_until, ..self.entering(HookStage::Succeeded) }, None);
        }
        let mut check = check();
        check.preconditions.extend(self.pass.own_intent(self.pod).map(Precondition::Declared));
        let role = successor::role_of(self.pass, self.pod);
        self.record(HookRun { checked_until, role, ..self.entering(HookStage::Running) }, Some(check))
    }

    fn run_own_hook(&self, run: &HookRun) -> Option<Decision> {
        let command = self.hooks.before_eviction.as_ref()?;
        let calls = vec![self.call(HookKind::BeforeEviction, self.pod, command, run)];
        let succeed = || {
            let HookRun { checked_until, role, .. } = run.clone();
            self.record(HookRun { checked_until, role, ..self.entering(HookStage::Succeeded) }, None)
        };
        Some(self.await_calls(run, &calls).unwrap_or_else(succeed).running(calls))
    }

    /// `None` once they have all succeeded.
    fn await_calls(&self, run: &HookRun, calls: &[HookCall]) -> Option<Decision> {
        let end_of = |call| self.pass.hooks.end_of(call);
        let failed = calls.iter().find_map(|call| match end_of(call)? {
            HookEnd::Succeeded => None,
            HookEnd::Failed(how) => Some(self.fail(HookStage::Failed, call, how)),
            HookEnd::Forbidden(why) => {
                Some(self.fail(HookStage::Forbidden, call, &format!("was forbidden: {why}")))
            }
        });
        if failed.is_some() {
            return failed;
        }
        let awaited = calls.iter().find(|call| end_of(call).is_none())?;
        let cut_off_at = self.cut_off_at(run);
        if cut_off_at > self.pass.now {
            let reason = format!("running {} in pod {}", awaited.kind.name(), awaited.pod.name);
            return Some(Decision::pause(MoveState::RunningHooks, reason).waking_at([cut_off_at]));
        }
        // A try that had only a moment says less than the one before it.
        if !run.failure.is_empty() && run.at < self.patience_ends(run) {
            return Some(self.record(self.entering(HookStage::Failed), None));
        }
        Some(self.fail(HookStage::Failed, awaited, "did not end within --ready-timeout"))
    }

    fn call(&self, kind: HookKind, pod: &Pod, command: &[String], run: &HookRun) -> HookCall {
        HookCall {
            kind,
            pod: pod.key(),
            uid: pod.meta.uid.clone(),
            container: self.hooks.container.clone(),
            command: command.to_vec(),
            // A member that restarts is checked again.
            started: run
                .at
                .max(pod.ready_since.filter(|_| kind == HookKind::HealthCheck).unwrap_or_default()),
        }
    }

    fn fail(&self, stage: HookStage, call: &HookCall, how: &str) -> Decision {
        let failure = format!("{} in pod {} {how}", call.kind.name(), call.pod.name);
        let failure = printable(&failure).chars().take(LONGEST_FAILURE).collect();
        let run = self.entering(stage);
        self.record(HookRun { failure, failures: run.failures.saturating_add(1), ..run }, None)
    }

    fn entering(&self, stage: HookStage) -> HookRun {
        let now = self.pass.now;
        let first = || HookRun { by: self.pass.identity.clone(), since: now, ..HookRun::default() };
        let run = HookRun {
            stage,
            at: now,
            checked_until: None,
            role: None,
            ..self.earlier.clone().unwrap_or_else(first)
        };
        if stage == HookStage::Succeeded {
            HookRun { failures: 0, failure: String::new(), ..run }
        } else {
            run
        }
    }

    fn record(&self, run: HookRun, check: Option<FreshCheck>) -> Decision {
        let (kind, message) = match run.stage {
            HookStage::Succeeded => (ActionKind::HooksSucceeded, "its hooks have succeeded"),
            _ => (ActionKind::HooksNoted, "recording the result of its hooks"),
        };
        let patch = Patch::default().annotate(keys::HOOKS, marks::encode(&run));
        let action = Action { check, ..Action::on_pod(kind, self.pod, patch).with_message(message) };
        Decision::write(MoveState::RunningHooks, vec![action], "running its hooks", self.request.patience())
    }
}
