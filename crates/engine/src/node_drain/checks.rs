//! Asks a NodeDrain's checks again and again, so that no node is cordoned while one fails.

use decant_model::Name;
use decant_model::objects::Check;
use decant_model::time::{Period, Timestamp};

use super::admission::Hold;
use crate::command::{Command, CommandEnd, Purpose};
use crate::outbox::Outbox;

const PAUSE: Period = Period::seconds(5);
/// An answer stands while the next is awaited, and no longer.
const FRESHNESS: Period = Period::seconds(30);

#[derive(Default)]
pub(super) struct Checks {
    running: Option<Command>,
    answer: Option<Answer>,
}

struct Answer {
    to: Purpose,
    end: CommandEnd,
    at: Timestamp,
}

impl Checks {
    pub fn ask(&mut self, checks: &[Check], now: Timestamp, outbox: &mut Outbox) -> Result<(), Hold> {
        let question = Purpose::Query(checks.to_vec());
        self.running.take_if(|command| command.purpose != question);
        self.answer.take_if(|answer| answer.to != question || FRESHNESS.after(answer.at) <= now);
        if self.running.is_none() && self.answer.as_ref().is_none_or(|answer| PAUSE.after(answer.at) <= now) {
            self.running = Some(outbox.new_command(&Name::default(), question.clone()));
        }
        if let Some(end) = self.running.as_ref().and_then(|command| outbox.run(command)) {
            self.running = None;
            self.answer = Some(Answer { to: question, end, at: now });
        }
        let Some(answer) = &self.answer else { return Err(Hold::wait("Starting", "running spec.checks")) };
        outbox.wake_if_due_later(PAUSE.after(answer.at));
        match &answer.end {
            &CommandEnd::SUCCESS => Ok(()),
            end => Err(Hold::wait("ChecksFailing", format!("spec.checks {end}"))),
        }
    }
}
