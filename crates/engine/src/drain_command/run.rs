//! The command, as a task of the engine.

use decant_model::Name;
use decant_model::marks::{NodeStage, Turn};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::view::ClusterView;

use super::records::Records;
use crate::controller::{Context, Controller};
use crate::drain::{Conclusion, DrainOptions, Ended, NodeState, Task};
use crate::lifecycle::{Lifecycle, NodeTurn, Pacing, Settings, WhenBlocked};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;

pub struct DrainCommand {
    lifecycle: Lifecycle,
    records: Records,
}

impl DrainCommand {
    pub fn new(cluster: &ClusterState, names: Vec<Name>, options: DrainOptions, now: Timestamp) -> Self {
        let settings = Settings {
            drain: options,
            by: None,
            pacing: Pacing::default(),
            maintenance: None,
            when_blocked: WhenBlocked::GiveUp,
        };
        let queued = |name: Name| {
            let held =
                cluster.node(&name).and_then(Turn::of_drain_on).map(|turn| turn.held).unwrap_or_default();
            NodeTurn::new(name, Turn { held, ..Turn::at(NodeStage::Queued, now) }, &settings)
        };
        let nodes = names.into_iter().map(queued).collect();
        Self { lifecycle: Lifecycle::new(nodes, settings, now, now), records: Records::default() }
    }

    /// A drain on a simulated cluster, which no second run follows.
    pub fn simulated(mut self) -> Self {
        self.records.is_off = true;
        self
    }

    /// A real drain does not start until the losses on its nodes are accepted. A plan also tells what comes next.
    pub fn presuming_consent(mut self) -> Self {
        let filters = &mut self.lifecycle.settings.drain.filters;
        filters.force = true;
        filters.delete_emptydir_data = true;
        self
    }

    pub fn ignoring_spread(mut self) -> Self {
        self.lifecycle.keeps_spread = false;
        self
    }

    /// Each node's findings, in order.
    pub fn node_findings(&self) -> impl Iterator<Item = Vec<&Finding>> {
        self.lifecycle.nodes.iter().map(|node| node.findings().collect())
    }

    /// The workloads that have been moved, and that are not back in this view.
    pub fn not_back(&self, view: &ClusterView<'_>) -> Vec<NotBack> {
        self.lifecycle.not_back(view)
    }
}

impl Controller for DrainCommand {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.lifecycle.order_moves(view, &self.records, orders);
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        self.lifecycle.reconcile(context, &self.records, outbox);
        self.records.keep(context.view, &mut self.lifecycle.nodes, outbox);
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.lifecycle.interrupt(Ended::Interrupted, now);
    }

    fn is_finished(&self) -> bool {
        self.lifecycle.is_finished()
    }
}

impl Task for DrainCommand {
    fn nodes(&self) -> Vec<NodeState> {
        self.lifecycle.states()
    }

    fn progress(&self) -> &[MoveProgress] {
        self.lifecycle.progress()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        self.lifecycle.conclusion()
    }
}
