//! What the operator's loop asks of each controller.

use crate::action::Outcome;
use crate::model::Object;
use crate::moves::{Batch, Pass};
use crate::survey::Survey;
use crate::time::Timestamp;

pub trait Controller {
    /// `changed` holds objects as they were and as they became. The first look gets every object.
    fn look(&mut self, survey: &Survey<'_>, changed: &[Object]) -> Pass;
    /// Takes the answers to one of its batches.
    fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp);
}
