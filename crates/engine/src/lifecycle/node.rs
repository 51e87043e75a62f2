//! One node's place in the lifecycle: its stored turn, and what its step needs to remember meanwhile.

use decant_model::Name;
use decant_model::marks::{NodeStage, Turn};
use decant_model::objects::{Held, ObjectRef};
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::maintenance::going_down::Objection;
use decant_rules::maintenance::held;
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::view::ClusterView;

use super::check::Check;
use super::cordon::Cordon;
use super::settings::Settings;
use super::slot::Slot;
use crate::action::ActionKind;
use crate::command::{Command, CommandEnd};
use crate::drain::wind_down::WindDown;
use crate::drain::{Drain, DrainPhase, DrainState, NodeState};
use crate::moves::MoveProgress;

pub(crate) struct NodeTurn {
    pub name: Name,
    pub(super) turn: Turn,
    pub(super) step: Step,
    /// When it entered its step.
    pub(super) since: Timestamp,
    /// From its cordon until it is back, so that a pod which lands on it is moved too.
    pub(super) drain: Option<Box<Drain>>,
    pub(super) cordon: Cordon,
    pub(super) slot: Slot,
    /// Its maintenance may have begun, in this process or an earlier one. It is then never given back.
    pub(super) is_down: bool,
    pub(super) earlier_command: EarlierCommand,
    /// It has been given back once after it was emptied ahead.
    pub(super) is_never_ahead: bool,
    pub(super) has_run_before: bool,
    pub(super) has_soaked: bool,
    /// It was blocked, and the run goes on without it.
    pub(super) is_passed_over: bool,
    /// Another process has taken the node, and this one only sees its own command out.
    pub(super) is_lost: bool,
    /// What is to be told of it at the end.
    pub(super) findings: Vec<Finding>,
    /// What keeps it from its next step now, for longer than it should.
    pub(super) blockers: Vec<Finding>,
    /// The objection that has outlasted the node's timeout.
    pub(super) overdue: Option<Objection>,
    pub(super) progress: Vec<MoveProgress>,
    /// Its pods have been asked for in this step.
    pub(super) has_ordered_moves: bool,
    /// While it has no turn: it has been seen to be as it should, and has not changed since.
    pub(super) is_tidy: bool,
    /// Its turn has changed since its store was last told.
    pub is_edited: bool,
}

/// Finer than [`NodeStage`], which is all that a resume needs.
pub(super) enum Step {
    Queued {
        not_before: Timestamp,
    },
    /// `--before` is running, in the place that it would have.
    Before(Command, Place),
    /// It is cordoned, and makes only the moves that cost nothing.
    WithoutSlot(Slotless),
    /// Its turn has come, or has been resumed. It needs a slot before its drain may begin or go on.
    Starting {
        check: Option<Check>,
        was_cordoned: bool,
        /// What it goes back to if it gets none.
        was: Option<Slotless>,
    },
    Draining,
    Drained(Check),
    /// It has been cleared, and its maintenance begins once that is on record.
    GoingDown,
    RunningCommand(Command),
    /// An earlier process may have begun its maintenance.
    InDoubt,
    /// With how the command ended, unless it succeeded.
    Returning(Option<CommandEnd>),
    Recovering {
        back_since: Option<Timestamp>,
    },
    Soaking,
    Checking(Check),
    /// Its moves are ended and it is uncordoned.
    GivingBack {
        wind_down: WindDown,
        /// Why it had no slot, if it had none.
        was: Option<Slotless>,
        /// The phase in which it ends, or `Queued` for another try.
        then: DrainPhase,
    },
    Ended(DrainPhase),
}

impl Step {
    /// For a node whose drain has begun, and that has to get its slot again.
    pub const RESUMING: Self = Self::Starting { check: None, was_cordoned: true, was: None };
}

/// Why a node is cordoned without a slot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slotless {
    Ahead,
    /// For pods to finish. No new one is to land meanwhile.
    Awaiting,
}

/// Which of the queue's limits a node counts against.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Slot,
    Ahead,
}

/// The wait for a command that a killed process has left running on this machine.
pub(super) enum EarlierCommand {
    NotAskedAbout,
    Awaited(Command),
    Ended,
}

/// What a person has done about a blocked node, as a forecast supposes.
pub enum Help {
    /// These workloads are no longer in the way, nor waited for, so the step is tried again.
    SetAside(Vec<ObjectRef>),
    /// They have seen to the step themselves.
    StepDone,
}

impl NodeTurn {
    /// Takes the node up where its stored turn says.
    pub fn new(name: Name, turn: Turn, settings: &Settings) -> Self {
        let step = match turn.stage {
            NodeStage::Queued => Step::Queued { not_before: Timestamp::MIN },
            NodeStage::LeftOut => Step::Ended(DrainPhase::LeftOut),
            NodeStage::Draining if settings.maintenance.is_none() => Step::Draining,
            _ if settings.maintenance.is_none() => Step::Ended(DrainPhase::Drained),
            NodeStage::Draining | NodeStage::Drained => Step::RESUMING,
            NodeStage::Down => Step::InDoubt,
            NodeStage::Returning => Step::Returning(None),
            NodeStage::Recovering | NodeStage::Checking => Step::Recovering { back_since: None },
            NodeStage::Done => Step::Ended(DrainPhase::Rolled),
        };
        Self {
            name,
            since: turn.since,
            turn,
            step,
            drain: None,
            cordon: Cordon::default(),
            slot: Slot::default(),
            is_down: false,
            earlier_command: EarlierCommand::NotAskedAbout,
            is_never_ahead: false,
            has_run_before: false,
            has_soaked: false,
            is_passed_over: false,
            is_lost: false,
            findings: Vec::new(),
            blockers: Vec::new(),
            overdue: None,
            progress: Vec::new(),
            has_ordered_moves: false,
            is_tidy: false,
            is_edited: false,
        }
    }

    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    pub fn phase(&self) -> DrainPhase {
        match &self.step {
            Step::Queued { .. } | Step::Before(..) => DrainPhase::Queued,
            Step::Starting { .. } | Step::WithoutSlot(_) | Step::GivingBack { .. }
                if self.turn.stage == NodeStage::Queued =>
            {
                DrainPhase::Queued
            }
            Step::WithoutSlot(why) | Step::GivingBack { was: Some(why), .. } => match why {
                Slotless::Ahead => DrainPhase::Ahead,
                Slotless::Awaiting => DrainPhase::Awaiting,
            },
            Step::Starting { .. } | Step::GivingBack { .. } => DrainPhase::Draining,
            Step::Draining => match self.drain.as_ref().map(|drain| drain.state) {
                Some(DrainState::Detaching) => DrainPhase::Detaching,
                Some(DrainState::Blocked) => DrainPhase::Blocked,
                _ if !self.blockers.is_empty() => DrainPhase::Blocked,
                _ => DrainPhase::Draining,
            },
            Step::Drained(_) | Step::GoingDown => DrainPhase::Drained,
            Step::RunningCommand(_) => DrainPhase::Acting,
            Step::InDoubt | Step::Returning(_) => DrainPhase::Returning,
            Step::Recovering { .. } | Step::Soaking => DrainPhase::Recovering,
            Step::Checking(_) => DrainPhase::Checking,
            Step::Ended(phase) => *phase,
        }
    }

    pub fn state(&self) -> NodeState {
        NodeState { name: self.name.clone(), phase: self.phase() }
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.step, Step::Queued { .. })
    }

    pub fn is_active(&self) -> bool {
        !matches!(self.step, Step::Queued { .. } | Step::Ended(_))
    }

    /// Whether its maintenance has yet to begin, in this try.
    pub(super) fn is_before_maintenance(&self) -> bool {
        matches!(
            self.step,
            Step::WithoutSlot(_)
                | Step::Starting { .. }
                | Step::Draining
                | Step::Drained(_)
                | Step::GoingDown
        )
    }

    pub(super) fn place(&self) -> Option<Place> {
        match self.step {
            Step::Queued { .. } | Step::Ended(_) | Step::WithoutSlot(Slotless::Awaiting) => None,
            Step::Before(_, place) => Some(place),
            Step::WithoutSlot(Slotless::Ahead) => Some(Place::Ahead),
            _ => Some(Place::Slot),
        }
    }

    pub(super) fn wants_a_slot(&self) -> bool {
        match self.step {
            Step::Queued { .. } => true,
            Step::WithoutSlot(Slotless::Ahead) => self.turn.stage != NodeStage::Queued,
            Step::WithoutSlot(Slotless::Awaiting) => !self.only_awaits_pods(),
            _ => false,
        }
    }

    /// A drain goes on past a node that is blocked, and a maintenance past one that it has passed. An uncordon stops both.
    pub(super) fn stops_the_run(&self, settings: &Settings) -> bool {
        match self.step {
            Step::Ended(DrainPhase::Stopped) | Step::GivingBack { then: DrainPhase::Stopped, .. } => true,
            Step::Ended(DrainPhase::Blocked) | Step::GivingBack { then: DrainPhase::Blocked, .. } => {
                settings.maintenance.is_some() && !self.is_passed_over
            }
            _ => false,
        }
    }

    pub(super) fn only_awaits_pods(&self) -> bool {
        self.drain.as_ref().is_some_and(|drain| drain.only_awaits_pods)
    }

    /// Whether whatever waits for its `Drained` condition may be told to begin now.
    pub fn is_cleared_to_go_down(&self, now: Timestamp) -> bool {
        matches!(self.step, Step::GoingDown)
            && self.is_down
            && self.slot.is_cleared(ActionKind::ClearedToGoDown, now)
    }

    /// What it waited for at the last step.
    pub fn progress(&self) -> &[MoveProgress] {
        if self.is_active() { &self.progress } else { &[] }
    }

    /// All that there is to say of it now, other than what its drain has lost.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let drain = self.drain.as_ref().filter(|_| matches!(self.step, Step::Draining));
        self.findings.iter().chain(&self.blockers).chain(drain.into_iter().flat_map(|drain| &drain.findings))
    }

    pub(super) fn losses(&self) -> &[Finding] {
        self.drain.as_ref().map_or(&[], |drain| drain.losses())
    }

    pub(super) fn drop_drain(&mut self) {
        if let Some(drain) = self.drain.take() {
            self.findings.extend_from_slice(drain.losses());
        }
    }

    /// Until the node is back, only what has been moved off it can be missed.
    pub fn not_back(&self, view: &ClusterView<'_>) -> Vec<NotBack> {
        let moved = self.drain.as_ref().map(|drain| &drain.moved);
        let is_awaited = |held: &&Held| {
            self.turn.stage >= NodeStage::Recovering
                || (held.is_replicated() && moved.is_none_or(|moved| !moved.is_unmoved(&held.workload)))
        };
        let judge = |held: &Held| {
            let foreseen = moved.map_or(&[][..], |moved| moved.foreseen_for(&held.workload));
            held::not_back(view, &self.name, held, foreseen)
        };
        self.turn.held.iter().filter(is_awaited).filter_map(judge).collect()
    }

    /// Stops waiting for the workloads that fail this test.
    pub fn retain_held(&mut self, keeps: impl Fn(&ObjectRef) -> bool) {
        if !self.turn.held.iter().all(|held| keeps(&held.workload)) {
            self.edit(|turn| turn.held.retain(|held| keeps(&held.workload)));
        }
    }

    /// Adds those that its record lacks.
    pub(super) fn hold(&mut self, workloads: Vec<Held>) {
        for new in workloads {
            if self.turn.held.iter().all(|held| held.workload != new.workload) {
                self.edit(|turn| turn.held.push(new));
            }
        }
    }

    pub(super) fn edit(&mut self, edit: impl FnOnce(&mut Turn)) {
        edit(&mut self.turn);
        self.is_edited = true;
    }

    /// Goes to another step of the same stage.
    pub(super) fn go_to(&mut self, step: Step, now: Timestamp) {
        self.step = step;
        self.since = now;
        self.is_tidy = false;
    }

    pub(super) fn enter(&mut self, stage: NodeStage, step: Step, now: Timestamp) {
        self.edit(|turn| {
            if turn.stage != stage {
                turn.since = now;
            }
            turn.stage = stage;
            turn.has_failed = false;
        });
        self.go_to(step, now);
    }

    /// It goes no further in this run, and stays as it is.
    pub fn halt(&mut self, phase: DrainPhase, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        self.blockers.clear();
        self.go_to(Step::Ended(phase), self.since);
    }

    /// It gets no turn, or none that counts.
    pub fn leave_out(&mut self, finding: Finding, now: Timestamp) {
        self.findings.push(finding);
        self.enter(NodeStage::LeftOut, Step::Ended(DrainPhase::LeftOut), now);
    }
}
