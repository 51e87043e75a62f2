//! The one place in a process that knows what is in flight.

use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::Object;
use decant_model::time::Timestamp;
use decant_rules::view::ClusterView;

use crate::action::Action;
use crate::batch::Batch;
use crate::command::{Command, CommandEnd};
use crate::controller::{Context, Controller};
use crate::event::Event;
use crate::fights::Fight;
use crate::hook::{HookCall, HookEnd};
use crate::moves::{MoveProgress, Mover, Orders};
use crate::observing::Observing;
use crate::outbox::Outbox;
use crate::outcome::Outcome;
use crate::write_log::Denial;

pub struct Engine<C> {
    /// What this process is for: a drain, a restore, or the operator's controllers.
    pub controller: C,
    mover: Mover,
    outbox: Outbox,
}

/// What one step led to.
#[derive(Debug)]
pub struct Output {
    /// Each is to be written in order, and then passed to [`Engine::record`].
    pub batches: Vec<Batch>,
    /// Those that should be running now. Any other is to be ended, and each end passed to [`Engine::note_end`].
    pub commands: Vec<Command>,
    /// The same for the commands in pods, with [`Engine::note_hook_end`].
    pub hooks: Vec<HookCall>,
    /// The writes that have turned out to be made since the last step.
    pub made: Vec<Arc<Action>>,
    /// The writes that have been turned down since the last step.
    pub denials: Vec<Denial>,
    /// The writes that something has been found to keep undoing.
    pub fights: Vec<Fight>,
    pub moves: Vec<MoveProgress>,
    pub events: Vec<Event>,
    /// When to step again even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

impl<C: Controller> Engine<C> {
    /// `identity` tells this process's intents from those of any other, before or after it.
    pub fn new(controller: C, identity: Name) -> Self {
        let mut outbox = Outbox::default();
        outbox.observing = controller.only_observes().then(Observing::default);
        Self { controller, mover: Mover::new(identity), outbox }
    }

    /// `changed` holds objects as they were and as they became. The first step gets every object.
    pub fn step(&mut self, view: &ClusterView<'_>, changed: &[Object]) -> Output {
        let made = self.outbox.begin_step(view);

        let mut orders = Orders::default();
        self.controller.order_moves(view, &mut orders);
        let moves = self.mover.step(view, orders, &made, &mut self.outbox);
        self.controller.reconcile(&Context { view, changed, moves: &moves, made: &made }, &mut self.outbox);

        let (batches, events, wake_at) = self.outbox.end_step();
        let denials = self.outbox.writes.take_denials();
        let fights = self.outbox.writes.fights.take_news();
        Output {
            batches,
            commands: self.outbox.commands.end_step(),
            hooks: self.outbox.hooks.end_step(),
            made,
            denials,
            fights,
            moves,
            events,
            wake_at,
        }
    }

    pub fn note_end(&mut self, command: Command, end: CommandEnd) {
        self.outbox.commands.note_end(command, end);
    }

    pub fn note_hook_end(&mut self, call: HookCall, end: HookEnd) {
        self.outbox.hooks.note_end(call, end);
    }

    /// Takes the outcome of each action of a batch.
    pub fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        self.outbox.writes.record(batch, outcomes, now);
    }
}
