//! `decant restore`: finish or undo whatever is in flight, and lift what Decant set on the nodes.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::marks::{Declaration, Declarer, Surge};
use decant_model::objects::{Kind, Node, Object, ObjectRef, Pod, Stored};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_rules::finding::advice;
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::maintenance::going_down;
use decant_rules::view::ClusterView;

use super::node_writes;
use super::task::{Conclusion, DrainPhase, Ended, NodeState, Task};
use super::wind_down::WindDown;
use crate::action::{Action, ActionKind};
use crate::controller::{Context, Controller};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;

pub struct Restore {
    wind_down: WindDown,
    /// The nodes whose cordon stays.
    kept: Vec<Name>,
    /// The nodes whose queue taint stays, since another NodeDrain would only put it back.
    still_queued: BTreeSet<Name>,
    /// It also looks after the moves off other nodes, and reports the records that it cannot read.
    is_alone: bool,
    /// Whose declarations it takes back.
    declarer: Declarer,
    /// The nodes of which the view has proved current. An operator's may be older than the last leader's writes.
    confirmed: BTreeSet<Name>,
    is_interrupted: bool,
    unreadable: Vec<Finding>,
    /// The warnings about the nodes that are down, and so stay cordoned.
    left_down: Vec<Finding>,
    progress: Vec<MoveProgress>,
}

impl Restore {
    pub fn new(nodes: Vec<Name>, kept: Vec<Name>, now: Timestamp) -> Self {
        Self::of(nodes, kept, Declarer::Roll, now)
    }

    /// A restore inside the operator, where other controllers see to everything but these nodes.
    pub(crate) fn for_node_drain(name: &Name, nodes: Vec<Name>, kept: Vec<Name>, now: Timestamp) -> Self {
        Self::of(nodes, kept, Declarer::NodeDrain(name.clone()), now)
    }

    /// Goes on from a try that ran out of time, so that a slow API server need not answer for every node in one.
    pub(crate) fn following(self, earlier: &Self) -> Self {
        Self { confirmed: earlier.confirmed.clone(), ..self }
    }

    pub(crate) fn leave_queued(&mut self, nodes: &BTreeSet<Name>) {
        self.still_queued.clone_from(nodes);
    }

    fn of(nodes: Vec<Name>, kept: Vec<Name>, declarer: Declarer, now: Timestamp) -> Self {
        let is_alone = declarer == Declarer::Roll;
        let wind_down = WindDown::new(nodes, is_alone, now);
        Self {
            wind_down: if is_alone { wind_down.at_leisure() } else { wind_down },
            kept,
            still_queued: BTreeSet::new(),
            is_alone,
            declarer,
            confirmed: BTreeSet::new(),
            is_interrupted: false,
            unreadable: Vec::new(),
            left_down: Vec::new(),
            progress: Vec::new(),
        }
    }

    /// The nodes on which Decant has left anything.
    pub fn marked_nodes(view: &ClusterView<'_>) -> Vec<Name> {
        let is_marked = |node: &&Node| all_undone(view, node).is_some() || Declaration::on(node).is_some();
        let marked = view.cluster.all::<Node>().filter(is_marked);
        let mut names: BTreeSet<Name> = marked.map(|node| node.meta.name.clone()).collect();
        for object in view.cluster.marked() {
            names.extend(Surge::on(object.meta()).map(|surge| surge.node));
            names.extend(Pod::within(object).and_then(|pod| pod.node.clone()));
        }
        names.into_iter().collect()
    }
}

/// The next write that the node needs. A roll's record goes first, which stops a roll that is still running.
fn all_undone(view: &ClusterView<'_>, node: &Node) -> Option<Action> {
    node_writes::abandon_roll(node).or_else(|| node_writes::restore(view, node, &Declarer::Roll))
}

fn left_down(node: &Node) -> Option<Finding> {
    let declaration = Declaration::on(node).filter(|it| it.is_down() && node.cordoned)?;
    Some(going_down::left_down(node, &declaration.by, Severity::Warning))
}

/// A write to a node holds only for the version that it was decided on, so it does as well as a fresh read.
fn proves_view_of_node(action: &Action) -> bool {
    action.key.kind == Kind::Node
        && matches!(action.kind, ActionKind::ConfirmedMarks | ActionKind::Restored | ActionKind::Unmarked)
}

fn unreadable_marks(cluster: &ClusterState) -> Vec<Finding> {
    let finding = |object: &Object| match object {
        Object::Workload(workload) if workload.inherits_annotations() => None,
        Object::Workload(workload) => advice::unreadable_mark(&workload.reference(), &workload.meta),
        _ => advice::unreadable_mark(&ObjectRef::new(object.kind().name(), object.meta()), object.meta()),
    };
    cluster.marked().filter_map(finding).collect()
}

impl Controller for Restore {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.wind_down.order_moves(view, orders);
        if self.is_alone && !self.is_finished() {
            orders.watch(Scope::All);
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        for action in context.made.iter().filter(|action| proves_view_of_node(action)) {
            self.confirmed.insert(action.node.clone());
        }
        let undo = |view: &ClusterView<'_>, node: &Node| {
            let name = &node.meta.name;
            let ours =
                if self.still_queued.contains(name) { &node_writes::as_if_unqueued(node) } else { node };
            let write = if self.kept.contains(name) {
                let undeclare = || node_writes::undeclare(node, &self.declarer).filter(|_| !self.is_alone);
                node_writes::tidy(view, ours).or_else(undeclare)
            } else if self.is_alone {
                all_undone(view, ours)
            } else {
                node_writes::restore(view, ours, &self.declarer)
            };
            let may_be_stale = !self.is_alone && !self.confirmed.contains(name);
            write.or_else(|| may_be_stale.then(|| node_writes::confirm_marks(node)))
        };
        self.progress = self.wind_down.reconcile(context, outbox, undo);
        let nodes = self.wind_down.nodes().iter().filter_map(|name| context.view.cluster.node(name));
        self.left_down = nodes.filter_map(left_down).collect();
        if self.is_alone {
            self.unreadable = unreadable_marks(context.view.cluster);
        }
    }

    /// Restoring is already what an interrupt asks for, so it runs to its end.
    fn interrupt(&mut self, _: Timestamp) {
        self.is_interrupted = true;
    }

    fn is_finished(&self) -> bool {
        self.wind_down.leftovers().is_some()
    }
}

impl Task for Restore {
    fn nodes(&self) -> Vec<NodeState> {
        let phase = if self.is_finished() { DrainPhase::Restored } else { DrainPhase::Restoring };
        self.wind_down.nodes().iter().map(|name| NodeState { name: name.clone(), phase }).collect()
    }

    fn progress(&self) -> &[MoveProgress] {
        &self.progress
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let findings = ranked(self.wind_down.leftovers()?.iter().chain(&self.unreadable));
        let result = if self.is_interrupted {
            Ended::Interrupted
        } else if findings.is_empty() {
            Ended::Done
        } else {
            Ended::Blocked
        };
        Some(Conclusion::new(result, [findings, self.left_down.clone()].concat()))
    }
}
