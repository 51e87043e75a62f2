//! `--check` or a NodeDrain's checks, which are run until they pass.

use decant_model::Name;
use decant_model::time::{Period, Timestamp};

use crate::command::{Command, CommandEnd, Purpose};
use crate::outbox::Outbox;

const FIRST_PAUSE: Period = Period::seconds(1);
const LONGEST_PAUSE: Period = Period::seconds(10);
/// How long a pass stands for. A node that has been kept waiting since is checked again.
const FRESHNESS: Period = Period::seconds(30);

#[derive(Default)]
pub(super) struct Check {
    state: State,
    failures: u32,
    last_failure: Option<CommandEnd>,
}

#[derive(Default)]
enum State {
    #[default]
    Due,
    Running(Command),
    PausedUntil(Timestamp),
    Passed(Timestamp),
}

pub(super) enum Checked {
    Passed,
    /// With what it is doing.
    NotYet(String),
    /// With why it never will.
    Failed(String),
}

impl Check {
    pub fn review(
        &mut self,
        node: &Name,
        purpose: &Purpose,
        deadline: Timestamp,
        now: Timestamp,
        outbox: &mut Outbox,
    ) -> Checked {
        self.run(node, purpose, now, outbox);
        outbox.wake_if_due_later(deadline);
        let (name, timeout) = match purpose {
            Purpose::Query(_) => ("spec.checks", "spec.nodeTimeout"),
            _ => ("--check", "--node-timeout"),
        };
        match (&self.state, &self.last_failure) {
            (State::Passed(_), _) => Checked::Passed,
            (_, Some(end)) if end.is_hopeless() => Checked::Failed(format!("{name} cannot be run: it {end}")),
            (_, Some(end)) if deadline <= now => {
                Checked::Failed(format!("{name} did not pass within {timeout}, and last {end}"))
            }
            _ if deadline <= now => Checked::Failed(format!("{name} did not end within {timeout}")),
            (_, Some(end)) => Checked::NotYet(format!("{name} {end}, and is tried again")),
            (_, None) => Checked::NotYet(format!("running {name}")),
        }
    }

    /// A check that has begun runs to its end, though its step is busy with something else.
    pub fn keep_running(&self, outbox: &mut Outbox) {
        if let State::Running(command) = &self.state {
            outbox.run(command);
        }
    }

    fn run(&mut self, node: &Name, purpose: &Purpose, now: Timestamp, outbox: &mut Outbox) {
        let is_due = match self.state {
            State::Due => true,
            State::Running(_) => false,
            State::PausedUntil(time) => time <= now,
            State::Passed(time) => FRESHNESS.after(time) <= now,
        };
        if is_due {
            self.state = State::Running(outbox.new_command(node, purpose.clone()));
        }
        if let State::Running(command) = &self.state {
            match outbox.run(command) {
                None => {}
                Some(CommandEnd::SUCCESS) => self.state = State::Passed(now),
                Some(end) => {
                    self.failures = self.failures.saturating_add(1);
                    self.state =
                        State::PausedUntil(FIRST_PAUSE.backed_off(self.failures, LONGEST_PAUSE).after(now));
                    self.last_failure = Some(end);
                }
            }
        }
        if let State::PausedUntil(time) = self.state {
            outbox.wake_by(time);
        }
    }
}
