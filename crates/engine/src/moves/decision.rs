//! What a state machine decides in one step. Deciding changes nothing: all that is to happen is in here.

use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Finding;

use super::notes::Note;
use super::progress::{MoveMethod, MoveState};
use super::timers::Timer;
use crate::action::{Action, ActionKind};
use crate::hook::HookCall;

pub(super) struct Decision {
    pub state: MoveState,
    pub method: Option<MoveMethod>,
    pub next: Next,
    /// The timers to keep running. Any other starts again when it is next asked for.
    pub timers: Vec<Timer>,
    pub wake_at: Vec<Timestamp>,
    pub notes: Vec<Note>,
    /// The hooks to keep running, or whose ends to remember. Any other is cut off.
    pub hooks: Vec<HookCall>,
    /// Our intent to evict the pod stays. Without this it is removed.
    pub keeps_intent: bool,
    /// A withdrawn pod stays so. Without this it is given its readiness back.
    pub keeps_withdrawal: bool,
}

pub(super) enum Next {
    /// Nothing to do or to say.
    Nothing,
    /// A wait, in these words, that the state bounds by itself.
    WaitForDeadline(String),
    /// A wait that ends after `patience` without progress, with these findings to blame.
    WaitUntilStalled { findings: Vec<Finding>, patience: Period },
    /// Writes, of which each is made only if the one before it was. If they fail, they are tried until
    /// `patience` has passed without progress. `findings` say what may refuse them.
    Write { actions: Vec<Action>, reason: &'static str, findings: Vec<Finding>, patience: Period },
    /// Nothing more will be tried.
    Stuck(Vec<Finding>),
    /// Reported as stuck, though these writes are still tried for as long as this process runs.
    StuckButRetrying { actions: Vec<Action>, finding: Finding },
}

impl Decision {
    pub fn new(state: MoveState, next: Next) -> Self {
        Self {
            state,
            method: None,
            next,
            timers: Vec::new(),
            wake_at: Vec::new(),
            notes: Vec::new(),
            hooks: Vec::new(),
            keeps_intent: false,
            keeps_withdrawal: false,
        }
    }

    pub fn nothing() -> Self {
        Self::new(MoveState::Queued, Next::Nothing)
    }

    pub fn pause(state: MoveState, reason: impl Into<String>) -> Self {
        Self::new(state, Next::WaitForDeadline(reason.into()))
    }

    pub fn wait(state: MoveState, finding: Finding, patience: Period) -> Self {
        Self::new(state, Next::WaitUntilStalled { findings: vec![finding], patience })
    }

    pub fn write(state: MoveState, actions: Vec<Action>, reason: &'static str, patience: Period) -> Self {
        Self::new(state, Next::Write { actions, reason, findings: Vec::new(), patience })
    }

    /// A write whose next try is not due: its last failure is reported, and nothing is sent.
    pub fn back_off(state: MoveState, reason: &'static str, patience: Period) -> Self {
        Self::write(state, Vec::new(), reason, patience)
    }

    pub fn stuck(state: MoveState, finding: Finding) -> Self {
        Self::new(state, Next::Stuck(vec![finding]))
    }

    /// Names the method, unless a fallback has already named another.
    pub fn by(self, method: MoveMethod) -> Self {
        Self { method: self.method.or(Some(method)), ..self }
    }

    pub fn findings_mut(&mut self) -> &mut [Finding] {
        match &mut self.next {
            Next::Write { findings, .. }
            | Next::WaitUntilStalled { findings, .. }
            | Next::Stuck(findings) => findings,
            _ => &mut [],
        }
    }

    /// Adds findings beside its own.
    pub fn with_findings(mut self, more: impl IntoIterator<Item = Finding>) -> Self {
        if let Next::Write { findings, .. }
        | Next::WaitUntilStalled { findings, .. }
        | Next::Stuck(findings) = &mut self.next
        {
            findings.extend(more);
        }
        self
    }

    pub fn keeping(mut self, timers: impl IntoIterator<Item = Timer>) -> Self {
        self.timers.extend(timers);
        self
    }

    /// Asks for a step at each of these times that is still to come.
    pub fn waking_at(mut self, times: impl IntoIterator<Item = Timestamp>) -> Self {
        self.wake_at.extend(times);
        self
    }

    pub fn noting(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn running(self, hooks: Vec<HookCall>) -> Self {
        Self { hooks, ..self }
    }

    pub fn keeping_intent(self) -> Self {
        Self { keeps_intent: true, ..self }
    }

    pub fn keeping_withdrawal(self) -> Self {
        Self { keeps_withdrawal: true, ..self }
    }

    pub fn writes(&self, kind: ActionKind) -> bool {
        matches!(&self.next, Next::Write { actions, .. } if actions.iter().any(|action| action.kind == kind))
    }

    /// Whether it is on its way to a write, and not waiting for anything but its own retries and turn.
    pub fn is_going_ahead(&self) -> bool {
        matches!(self.next, Next::Write { .. }) || self.keeps_intent
    }
}
