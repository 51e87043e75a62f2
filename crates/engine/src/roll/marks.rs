//! Keeps this run's mark on each of its nodes, and notices when someone else has taken one.

use decant_model::marks::{self, Closing, NodeStage, RollLimit, RollMark, Turn};
use decant_model::objects::{Node, Stored};
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::action::Action;
use crate::controller::Context;
use crate::drain::node_writes;
use crate::lifecycle::{NodeTurn, Store};
use crate::outbox::Outbox;

pub(super) struct Marks {
    records: HashMap<Name, Record>,
    /// The roll is over, and there is nothing to resume.
    pub are_to_go: bool,
    /// The node whose mark says that the roll is done.
    last_to_go: Option<Name>,
    /// The node whose mark says why no further node starts.
    limited: Option<Name>,
}

struct Record {
    mark: RollMark,
    /// Encoded once, since every step compares it with what is stored. A node that is left out has none.
    text: Option<Name>,
    /// The UID of the node on which we have seen a mark of ours. A node can be deleted and register again.
    seen_on: Option<Name>,
    /// The node has been seen to be as it should, and neither it nor the mark has changed since.
    is_settled: bool,
}

pub(super) enum Marking {
    InPlace,
    BeingWritten,
    Refused(Finding),
}

impl Record {
    fn new(mark: RollMark, seen_on: Option<Name>) -> Self {
        let text = (mark.turn.stage != NodeStage::LeftOut).then(|| marks::encode(&mark).into());
        Self { mark, text, seen_on, is_settled: false }
    }

    /// Whether the node has a mark that we have put there.
    fn is_on(&self, view: &ClusterView<'_>, name: &Name) -> bool {
        let is_marked = |node: &Node| node.meta.annotations.has(keys::ROLL);
        self.text.is_some() && self.seen_on.is_some() && view.cluster.node(name).is_some_and(is_marked)
    }

    fn write(&self, node: &Node) -> Option<Action> {
        node_writes::note_turn(node, keys::ROLL, self.text.as_ref())
    }
}

impl Marks {
    pub fn new(marks: impl Iterator<Item = (Name, RollMark)>) -> Self {
        Self {
            records: marks.map(|(name, mark)| (name, Record::new(mark, None))).collect(),
            are_to_go: false,
            last_to_go: None,
            limited: None,
        }
    }

    /// Takes over the turns that have changed. `is_stopped` says that the process is ending.
    pub fn follow(&mut self, nodes: &mut [NodeTurn], is_stopped: bool) {
        for node in nodes.iter_mut().filter(|node| node.is_edited || is_stopped) {
            let is_edited = std::mem::take(&mut node.is_edited);
            let Some(record) = self.records.get_mut(&node.name) else { continue };
            let is_stopped = is_stopped && node.turn().stage != NodeStage::Done;
            if is_edited || is_stopped != record.mark.is_stopped {
                let mark = RollMark { turn: node.turn().clone(), is_stopped, ..record.mark.clone() };
                *record = Record::new(mark, record.seen_on.take());
            }
        }
    }

    /// Has the next node's mark tell `status` why that node waits.
    pub fn note_limit(&mut self, limit: Option<(&Name, &RollLimit)>) {
        let earlier = std::mem::replace(&mut self.limited, limit.map(|(name, _)| name.clone()));
        let cleared = earlier.as_ref().filter(|_| earlier != self.limited).map(|name| (name, None));
        for (name, limit) in cleared.into_iter().chain(limit.map(|(name, limit)| (name, Some(limit)))) {
            if let Some(record) = self.records.get_mut(name).filter(|it| it.mark.limit.as_ref() != limit) {
                *record = Record::new(
                    RollMark { limit: limit.cloned(), ..record.mark.clone() },
                    record.seen_on.take(),
                );
            }
        }
    }

    /// The roll is done. Its marks may go once one of them says so.
    pub fn close(&mut self, view: &ClusterView<'_>, nodes: &[NodeTurn]) {
        if self.are_to_go {
            return;
        }
        let marked = self.records.iter_mut().filter(|(name, record)| record.is_on(view, name));
        let Some((name, record)) = marked.min_by_key(|(name, _)| *name) else {
            self.are_to_go = true;
            return;
        };
        if self.last_to_go.replace(name.clone()).as_ref() != Some(name) {
            let turn = Turn::at(NodeStage::Done, view.now);
            let left_out = nodes.iter().filter(|node| node.turn().stage != NodeStage::Done);
            let closing = Some(Closing { left_out: left_out.map(|node| node.name.clone()).collect() });
            let mark = RollMark { closing, turn, ..record.mark.clone() };
            *record = Record::new(mark, record.seen_on.take());
        }
        self.are_to_go = view.cluster.node(name).is_some_and(|node| record.write(node).is_none());
    }

    /// Lets go of the nodes that have lost our mark. Returns each with the mark that it has instead, if any.
    pub fn take_lost(&mut self, context: &Context<'_, '_>) -> Vec<(Name, Option<RollMark>)> {
        let changed: HashSet<&Name> =
            context.changed.iter().filter_map(Node::within).map(|it| &it.meta.name).collect();
        let mut lost = Vec::new();
        for node in changed.into_iter().sorted().filter_map(|name| context.view.cluster.node(name)) {
            let Some(record) = self.records.get_mut(&node.meta.name) else { continue };
            record.is_settled = false;
            let found = RollMark::on(node);
            let is_ours = found.as_ref().is_some_and(|it| it.by == record.mark.by);
            let is_removed_by_us = found.is_none() && (self.are_to_go || record.text.is_none());
            if is_ours {
                record.seen_on = Some(node.meta.uid.clone());
            } else if record.seen_on.as_ref() == Some(&node.meta.uid) && !is_removed_by_us {
                self.records.remove(&node.meta.name);
                lost.push((node.meta.name.clone(), found));
            }
        }
        lost
    }

    /// Writes the marks that the nodes lack.
    pub fn keep(&mut self, view: &ClusterView<'_>, is_beginning: bool, outbox: &mut Outbox) -> Marking {
        let unsettled = self.records.iter_mut().filter(|(_, record)| !record.is_settled);
        let mut marking = Marking::InPlace;
        for (name, record) in unsettled.sorted_by_key(|(name, _)| *name) {
            let Some(node) = view.cluster.node(name) else { continue };
            let Some(write) = record.write(node) else {
                record.is_settled = true;
                continue;
            };
            marking = Marking::BeingWritten;
            // Later on, the API server itself may be what is rebooting, and each step has its deadline.
            if let Err(failure) = outbox.write_unless_forbidden(write)
                && is_beginning
            {
                return Marking::Refused(failure);
            }
        }
        marking
    }
}

impl Store for Marks {
    fn holds(&self, view: &ClusterView<'_>, name: &Name, turn: &Turn) -> bool {
        let found = self.records.get(name).zip(view.cluster.node(name));
        found.is_some_and(|(record, node)| record.mark.turn == *turn && record.write(node).is_none())
    }

    fn last_write(&self, view: &ClusterView<'_>, node: &Node) -> Option<Action> {
        let record = self.records.get(&node.meta.name)?;
        // A mark that we have never replaced is an earlier run's, and may be all that tells of a node that is down.
        record.seen_on.as_ref()?;
        let is_another = |(name, other): (&Name, &Record)| *name != node.meta.name && other.is_on(view, name);
        let has_to_wait =
            self.last_to_go.as_ref() == Some(&node.meta.name) && self.records.iter().any(is_another);
        if self.are_to_go && !has_to_wait {
            node_writes::note_turn(node, keys::ROLL, None)
        } else {
            record.write(node)
        }
    }
}
