//! What the operator's loop asks of each controller.

use decant_model::objects::Object;
use decant_model::time::Timestamp;
use decant_rules::view::ClusterView;

use crate::action::Outcome;
use crate::moves::{Batch, Pass};

pub trait Controller {
    /// `changed` holds objects as they were and as they became. The first look gets every object.
    fn look(&mut self, view: &ClusterView<'_>, changed: &[Object]) -> Pass;
    /// Takes the answers to one of its batches.
    fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp);
}
