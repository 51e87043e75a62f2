//! `--before`, which runs once a node has been chosen, and before anything is done to it.

use decant_model::time::Timestamp;
use decant_rules::finding::Code;

use super::node::{NodeTurn, Place, Step};
use super::surroundings::Surroundings;
use crate::command::{CommandEnd, Purpose};
use crate::drain::DrainPhase;
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl NodeTurn {
    pub(super) fn run_before(&mut self, script: &str, place: Place, now: Timestamp, outbox: &mut Outbox) {
        let command = outbox.new_command(&self.name, Purpose::Before(script.to_owned()));
        self.forget_last_try();
        self.go_to(Step::Before(command, place), now);
    }

    /// The cluster may change while it runs, so the queue chooses again afterwards.
    pub(super) fn follow_before(&mut self, around: &Surroundings<'_, '_>, outbox: &mut Outbox) {
        let Surroundings { view, settings, .. } = *around;
        let Step::Before(command, _) = &self.step else { return };
        let deadline = settings.node_timeout().after(self.since);
        let failure = match outbox.commands.end_of(command).cloned() {
            None if deadline > view.now => {
                outbox.run(command);
                outbox.wake_by(deadline);
                return self.progress.push(MoveProgress::of_node(&self.name, "running --before".to_owned()));
            }
            _ if self.is_lost => return self.halt(DrainPhase::Stopped, []),
            Some(CommandEnd::SUCCESS) => {
                self.has_run_before = true;
                return self.go_to(Step::Queued { not_before: view.now }, view.now);
            }
            Some(end) => format!("--before {end}"),
            None => format!("{} of running --before", settings.node_timeout_ran_out()),
        };
        self.pass_or_stop(around, [settings.blocker(&self.name, Code::CommandFailed, failure)]);
    }
}
