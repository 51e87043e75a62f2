//! A search for room is too dear to make at every step. This says when one that has failed is worth making again.

use decant_model::objects::Object;
use decant_model::time::{Period, Timestamp};

use super::choice;
use super::node::NodeTurn;
use crate::outbox::Outbox;

/// Once anything has changed.
const SOONEST: Period = Period::seconds(1);
/// Even if nothing has, since a mark can run out.
const LATEST: Period = Period::seconds(20);

pub(super) struct FailedSearch {
    time: Timestamp,
    closed_nodes: usize,
    has_anything_changed: bool,
}

impl FailedSearch {
    pub fn at(nodes: &[NodeTurn], now: Timestamp) -> Self {
        Self {
            time: now,
            closed_nodes: choice::closed_or_closing(nodes, None).len(),
            has_anything_changed: false,
        }
    }

    pub fn note(&mut self, changed: &[Object]) {
        self.has_anything_changed |= !changed.is_empty();
    }

    pub fn still_stands(&self, nodes: &[NodeTurn], now: Timestamp, outbox: &mut Outbox) -> bool {
        let until = if self.has_anything_changed { SOONEST } else { LATEST }.after(self.time);
        let stands = until > now && choice::closed_or_closing(nodes, None).len() == self.closed_nodes;
        if stands {
            outbox.wake_by(until);
        }
        stands
    }
}
