//! The nodes that a run has passed because they were blocked: when it stops instead, and when they get another try.

use decant_model::Name;
use decant_model::marks::NodeStage;
use decant_model::objects::ObjectRef;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use foldhash::HashMap;

use super::node::{NodeTurn, Step};
use crate::drain::DrainPhase;

/// This many blocked nodes in a row speak of a cause that every node has.
const MOST_IN_A_ROW: usize = 3;

#[derive(Default)]
pub(super) struct Passing {
    in_a_row: usize,
    rolled: usize,
    /// For each node that was passed, by its place in the run, how many had been rolled by then. `None` once it has
    /// had its second try.
    passed: HashMap<usize, Option<usize>>,
}

impl Passing {
    pub fn allows_another(&self) -> bool {
        self.in_a_row + 1 < MOST_IN_A_ROW
    }

    /// Why this node is not passed too, if it is because of those before it.
    pub fn reason_to_stop(&self, node: &Name) -> Option<Finding> {
        let message = format!("{MOST_IN_A_ROW} nodes in a row are blocked, so no further node starts");
        let remedy = Remedy::advice("look for a cause that they share");
        let finding = Finding::new(Code::NodeHeld, Severity::Warning, ObjectRef::node(node), message, remedy);
        (!self.allows_another()).then_some(finding)
    }

    pub fn note_rolled(&mut self) {
        self.rolled += 1;
        self.in_a_row = 0;
    }

    pub fn note_passed(&mut self, place: usize) {
        self.in_a_row += 1;
        self.passed.entry(place).or_insert(Some(self.rolled));
    }

    /// Once every other node has had its turn, queues those again for which something has changed since.
    pub fn try_again(&mut self, nodes: &mut [NodeTurn], now: Timestamp) {
        if self.passed.is_empty() || nodes.iter().any(|node| node.is_active() || node.is_queued()) {
            return;
        }
        for (&place, rolled_then) in &mut self.passed {
            let node = &mut nodes[place];
            let was_given_back = node.phase() == DrainPhase::Blocked && node.turn.stage == NodeStage::Queued;
            if rolled_then.take_if(|then| *then < self.rolled).is_some() && was_given_back && !node.is_lost {
                node.has_run_before = false;
                node.go_to(Step::Queued { not_before: now }, now);
            }
        }
    }
}
