//! Ending every move off some nodes, within a deadline.

use decant_model::Name;
use decant_model::objects::{Node, Stored};
use decant_model::state::Scope;
use decant_model::text::shell_word;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use foldhash::HashSet;

use super::node_writes;
use crate::action::{Action, ActionKind};
use crate::controller::Context;
use crate::moves::{MoveProgress, Orders, Stage};
use crate::outbox::Outbox;
use crate::rebalancer;

/// Under Kubernetes' default grace period, so that a drain run as a Job ends before it is killed.
const PATIENCE: Period = Period::seconds(25);
const LEISURE: Period = Period::seconds(90);
/// A pod that is already terminating needs nothing from us; waiting for it is a courtesy.
const COURTESY: Period = Period::seconds(10);

pub(crate) struct WindDown {
    nodes: Vec<Name>,
    /// The process ends with it, so it also sees off what the process has begun on other nodes.
    is_last: bool,
    started: Timestamp,
    patience: Period,
    /// The nodes whose queue taint it has lifted. One that is there again is another run's.
    unqueued: HashSet<Name>,
    /// What was left undone, once there is nothing more to wait for.
    leftovers: Option<Vec<Finding>>,
}

impl WindDown {
    pub fn new(nodes: Vec<Name>, is_last: bool, started: Timestamp) -> Self {
        Self { nodes, is_last, started, patience: PATIENCE, unqueued: HashSet::default(), leftovers: None }
    }

    pub fn nodes(&self) -> &[Name] {
        &self.nodes
    }

    pub fn leftovers(&self) -> Option<&[Finding]> {
        self.leftovers.as_deref()
    }

    /// For work that nothing is about to kill. It can outwait a dead process's intent, and then end that move.
    pub fn at_leisure(self) -> Self {
        Self { patience: LEISURE, ..self }
    }

    pub fn order_moves(&self, view: &ClusterView<'_>, orders: &mut Orders<'_>) {
        if self.leftovers.is_some() {
            return;
        }
        for node in &self.nodes {
            orders.give_up_node(node);
        }
        for pod in rebalancer::moving_after(view.cluster, &self.nodes) {
            orders.watch(Scope::Namespace(pod.meta.namespace.clone()));
            orders.give_up_pod(pod);
        }
    }

    /// `undo` gives the write that a node still needs. Returns the moves that are still ending.
    pub fn reconcile(
        &mut self,
        context: &Context<'_, '_>,
        outbox: &mut Outbox,
        undo: impl Fn(&ClusterView<'_>, &Node) -> Option<Action>,
    ) -> Vec<MoveProgress> {
        if self.leftovers.is_some() {
            return Vec::new();
        }
        let view = context.view;
        let courtesy_ends = COURTESY.after(self.started);
        let patience_ends = self.patience.after(self.started);
        outbox.wake_if_due_later(courtesy_ends);
        outbox.wake_if_due_later(patience_ends);

        let mut leftovers = Vec::new();
        // A write that the view does not show yet may still need undoing, even if its answer was lost.
        let is_ours = |action: &Action| self.is_last || self.nodes.contains(&action.node);
        let mut is_waiting = outbox.writes.is_busy_with(is_ours);
        for action in outbox.writes.pending().filter(|it| is_ours(it) && leaves_a_mark(it)) {
            is_waiting = true;
            leftovers.push(still_marked(action));
        }

        let lifted = context.made.iter().filter(|action| node_writes::lifts_taint(action));
        self.unqueued.extend(lifted.map(|action| action.node.clone()));
        let undo = |node: &Node| match self.unqueued.contains(&node.meta.name) {
            true => undo(view, &node_writes::as_if_unqueued(node)),
            false => undo(view, node),
        };
        let nodes = self.nodes.iter().filter_map(|name| view.cluster.node(name));
        let undoing: Option<Vec<Action>> = view.when_read(|| nodes.filter_map(undo).collect());
        is_waiting |= undoing.is_none();
        for action in undoing.into_iter().flatten() {
            let unwritten = still_marked(&action);
            match outbox.write_with_retry(action) {
                Ok(()) => {
                    is_waiting = true;
                    leftovers.push(unwritten);
                }
                Err(failure) => leftovers.push(failure),
            }
        }

        let rebalancing: Vec<_> =
            rebalancer::moving_after(view.cluster, &self.nodes).map(Stored::reference).collect();
        let is_awaited = |it: &&MoveProgress| {
            self.nodes.contains(&it.node)
                || rebalancing.contains(&it.object)
                || (self.is_last && it.has_our_intent)
        };
        let moves: Vec<_> = context.moves.iter().filter(is_awaited).cloned().collect();
        for progress in &moves {
            match progress.stage {
                Stage::Terminating => is_waiting |= courtesy_ends > view.now,
                Stage::Stuck => leftovers.extend_from_slice(&progress.findings),
                _ => {
                    is_waiting = true;
                    leftovers.push(advice::held(&progress.object, &progress.node, &progress.reason));
                }
            }
        }
        if !is_waiting || patience_ends <= view.now {
            self.leftovers = Some(leftovers);
        }
        moves
    }
}

fn leaves_a_mark(action: &Action) -> bool {
    !action.kind.is_only_a_read() && !matches!(action.kind, ActionKind::Evicted | ActionKind::Rejoined)
}

fn still_marked(action: &Action) -> Finding {
    let remedy = match action.kind {
        ActionKind::Restored | ActionKind::Noted | ActionKind::NodeDeclared => {
            Remedy::decant(format!("restore {}", shell_word(&action.node)))
        }
        _ => advice::end_moves(&action.node),
    };
    Finding::new(
        Code::WriteFailed,
        Severity::Blocking,
        action.object.clone(),
        "it may still have Decant's annotations",
        remedy,
    )
}
