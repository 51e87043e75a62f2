//! What the engine asks of a command, or of one of the operator's controllers.

use std::sync::Arc;

use decant_model::objects::Object;
use decant_model::time::Timestamp;
use decant_rules::view::ClusterView;

use crate::action::Action;
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;

/// Each step of the engine calls `order_moves`, then moves pods, then calls `reconcile`.
pub trait Controller {
    /// Says which pods should leave their nodes. Only the engine itself writes to move them.
    fn order_moves<'a>(&mut self, _view: &ClusterView<'a>, _orders: &mut Orders<'a>) {}

    /// Makes any other writes.
    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox);

    /// Starts nothing more, and winds down what is in flight.
    fn interrupt(&mut self, _now: Timestamp) {}

    /// Whether its writes are only to be told of, and not made.
    fn only_observes(&self) -> bool {
        false
    }

    fn is_finished(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Context<'c, 'a> {
    pub view: &'c ClusterView<'a>,
    /// The objects that have changed since the last step, as they were and as they became.
    pub changed: &'c [Object],
    /// Every move of this process, whichever controller ordered it.
    pub moves: &'c [MoveProgress],
    /// The actions that have turned out to be made since the last step.
    pub made: &'c [Arc<Action>],
}
