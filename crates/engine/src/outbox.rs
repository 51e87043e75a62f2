//! Collects what one step asks for: writes, commands, hooks, Events, and the time of the next step.

use std::sync::Arc;

use decant_model::Name;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, Severity};
use decant_rules::view::ClusterView;

use crate::action::Action;
use crate::batch::{Batch, Lane};
use crate::command::{Command, CommandEnd, Purpose};
use crate::event::Event;
use crate::fights;
use crate::hook::{HookCall, HookEnd};
use crate::observing::{Observing, only_reports};
use crate::runs::Runs;
use crate::write_log::WriteLog;

/// The longest wait between two tries of a write that a drain is waiting for.
pub(crate) const LONGEST_RETRY: Period = Period::seconds(5);

#[derive(Debug, Default)]
pub struct Outbox {
    pub(crate) writes: WriteLog,
    batches: Vec<Batch>,
    pub(crate) commands: Runs<Command, CommandEnd>,
    pub(crate) hooks: Runs<HookCall, HookEnd>,
    commands_so_far: u64,
    events: Vec<Event>,
    wake_at: Option<Timestamp>,
    now: Timestamp,
    /// Set if nothing but reports may be written.
    pub(crate) observing: Option<Observing>,
}

impl Outbox {
    /// Returns the writes that have turned out to be made since the last step.
    pub(crate) fn begin_step(&mut self, view: &ClusterView<'_>) -> Vec<Arc<Action>> {
        self.now = view.now;
        self.writes.observe(view.cluster, view.now)
    }

    pub(crate) fn end_step(&mut self) -> (Vec<Batch>, Vec<Event>, Option<Timestamp>) {
        if let Some(time) = self.writes.next_change() {
            self.wake_by(time);
        }
        (std::mem::take(&mut self.batches), std::mem::take(&mut self.events), self.wake_at.take())
    }

    pub(crate) fn new_command(&mut self, node: &Name, purpose: Purpose) -> Command {
        self.commands_so_far += 1;
        Command { number: self.commands_so_far, node: node.clone(), purpose }
    }

    /// Keeps a command running, and returns how it has ended. A step that does not call this has it ended.
    pub(crate) fn run(&mut self, command: &Command) -> Option<CommandEnd> {
        self.commands.keep(command);
        self.commands.end_of(command).cloned()
    }

    /// Asks for another step no later than this.
    pub(crate) fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// The same, for a deadline that may have passed already and then needs no step.
    pub(crate) fn wake_if_due_later(&mut self, time: Timestamp) {
        if time > self.now {
            self.wake_by(time);
        }
    }

    pub(crate) fn is_observing(&self) -> bool {
        self.observing.is_some()
    }

    pub(crate) fn tell(&mut self, events: impl IntoIterator<Item = Event>) {
        self.events.extend(events);
    }

    /// Sends nothing while the lane is busy: its answer brings another step, which decides again.
    pub(crate) fn send(&mut self, lane: Lane, actions: Vec<Action>) {
        if actions.is_empty() || self.writes.is_busy(&lane) {
            return;
        }
        if let Some(observing) = &mut self.observing
            && let Some(action) = actions.iter().rfind(|action| !only_reports(action))
        {
            return self.events.extend(observing.tell(action, self.now));
        }
        if let Some(time) =
            actions.iter().find_map(|action| self.writes.fights.paused_until(action, self.now))
        {
            return self.wake_by(time);
        }
        let batch = Batch { lane, actions: actions.into_iter().map(Arc::new).collect() };
        self.writes.send(&batch);
        self.batches.push(batch);
    }

    /// Sends a write, unless it is under way or has just failed. Call it at each step until the view shows it.
    /// `Ok` means that it is still being tried, and `Err` that it has failed for too long, or keeps being undone.
    pub(crate) fn write_with_retry(&mut self, action: Action) -> Result<(), Finding> {
        if let Some(time) = self.writes.fights.paused_until(&action, self.now) {
            self.wake_by(time);
            return Err(fights::finding(&action, None).at(Severity::Blocking));
        }
        if let Some(failure) = self.writes.failure_of(&action) {
            let retry_at = failure.retry_at(LONGEST_RETRY);
            if let Some(finding) =
                failure.finding(action.kind, &action.object).filter(|_| failure.is_persistent())
            {
                self.wake_by(failure.forgotten_at());
                return Err(finding.at(Severity::Blocking));
            }
            if retry_at > self.now {
                self.wake_by(retry_at);
                return Ok(());
            }
        }
        self.send(Lane::Object(action.key.clone()), vec![action]);
        Ok(())
    }

    /// The same, for a write that a drain cannot begin without. A refusal is reported as soon as it is final.
    pub(crate) fn write_unless_forbidden(&mut self, action: Action) -> Result<(), Finding> {
        let failure = self.writes.failure_of(&action).filter(|failure| failure.is_forbidden());
        let refusal = failure.and_then(|failure| failure.finding(action.kind, &action.object));
        self.write_with_retry(action)?;
        refusal.map_or(Ok(()), |finding| Err(finding.at(Severity::Blocking)))
    }
}
