//! Keeps a node's mark as this process wants it, and notices when someone else has taken it.

use decant_model::marks::{self, RollMark};
use decant_model::objects::Node;
use decant_model::{Name, keys};

use crate::action::Action;
use crate::drain::node_writes;

pub(super) struct Record {
    mark: RollMark,
    /// Encoded once, since every step compares it with what is stored.
    text: Name,
    /// The UID of the node on which we have seen a mark of ours. A node can be deleted and register again.
    seen_on: Option<Name>,
    /// The node has been seen to be as it should, and neither it nor the mark has changed since.
    pub is_settled: bool,
}

pub(super) enum RecordState {
    Stored,
    /// This write will store it.
    Unwritten(Box<Action>),
    /// Another process has resumed the roll, or a restore has abandoned it.
    Lost,
}

impl Record {
    pub fn new(mark: RollMark) -> Self {
        Self { text: marks::encode(&mark).into(), mark, seen_on: None, is_settled: false }
    }

    pub fn mark(&self) -> &RollMark {
        &self.mark
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut RollMark)) {
        edit(&mut self.mark);
        self.is_settled = false;
        self.text = marks::encode(&self.mark).into();
    }

    pub fn is_on(&self, node: &Node) -> bool {
        node.meta.annotations.get(keys::ROLL) == Some(&self.text)
    }

    pub fn observe(&mut self, node: &Node) -> RecordState {
        if self.is_on(node) {
            self.seen_on = Some(node.meta.uid.clone());
        }
        match self.write(node) {
            None => RecordState::Stored,
            Some(_) if self.is_lost(node) => RecordState::Lost,
            Some(write) => RecordState::Unwritten(Box::new(write)),
        }
    }

    pub fn is_lost(&self, node: &Node) -> bool {
        self.seen_on.as_ref() == Some(&node.meta.uid)
            && RollMark::on(node).is_none_or(|it| it.by != self.mark.by)
    }

    pub fn write(&self, node: &Node) -> Option<Action> {
        node_writes::note_roll(node, Some(&self.text))
    }
}
