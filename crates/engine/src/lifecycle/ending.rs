//! How a run ends: it waits for what it has moved, takes its marks off, and says how it went.

use decant_model::Name;
use decant_model::marks::NodeStage;
use decant_model::objects::Node;
use decant_model::time::Timestamp;
use decant_rules::finding::{Severity, ranked};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::view::ClusterView;
use itertools::Itertools;

use super::final_wait::FinalWait;
use super::node::NodeTurn;
use super::settings::{Store, WhenBlocked};
use crate::controller::Context;
use crate::drain::wind_down::WindDown;
use crate::drain::{Conclusion, DrainPhase, Ended, node_writes};
use crate::outbox::Outbox;

use super::run::{Lifecycle, State, undeclare};

impl Lifecycle {
    pub(super) fn end_if_idle(&mut self, now: Timestamp, outbox: &mut Outbox) {
        let has_work = |node: &NodeTurn| node.is_active() || (node.is_queued() && self.stopped.is_none());
        let is_rebalancing = self.keeps_spread && self.rebalancer.is_busy() && !self.is_interrupted();
        if self.nodes.iter().any(has_work) || is_rebalancing {
            return;
        }
        let is_unfinished =
            |node: &NodeTurn| matches!(node.phase(), DrainPhase::Blocked | DrainPhase::Stopped);
        let result = self.stopped.unwrap_or(if self.nodes.iter().any(is_unfinished) {
            Ended::Blocked
        } else {
            Ended::Done
        });
        // A maintenance has waited for each node's workloads, and a NodeDrain's status goes on following them.
        let settings = &self.settings;
        if self.stopped.is_none()
            && settings.maintenance.is_none()
            && settings.when_blocked == WhenBlocked::GiveUp
        {
            self.state = State::AwaitingWorkloads(FinalWait::new(result, &settings.drain, self.timeout, now));
        } else {
            self.close(result, now);
        }
        outbox.wake_by(now);
    }

    pub(super) fn await_workloads(&mut self, view: &ClusterView<'_>, outbox: &mut Outbox) {
        let State::AwaitingWorkloads(final_wait) = &self.state else { return };
        // A second run has yet to read the workloads that the first one moved.
        let Some(not_back) = view.when_read(|| self.not_back(view)) else { return };
        self.progress = final_wait.progress(&not_back);
        match final_wait.ending(&not_back, view.now) {
            None => outbox.wake_by(final_wait.deadline),
            Some(result) => {
                self.findings.extend(final_wait.blockers(&not_back));
                self.close(result, view.now);
                outbox.wake_by(view.now);
            }
        }
    }

    pub(super) fn close(&mut self, result: Ended, now: Timestamp) {
        // What is left on a lost node is now the other process's.
        let is_ours = |node: &&NodeTurn| !node.is_lost && self.names.contains(&node.name);
        let names = self.nodes.iter().filter(is_ours).map(|node| node.name.clone()).collect();
        let is_last = self.settings.when_blocked == WhenBlocked::GiveUp;
        let drains = self.nodes.iter().filter_map(|node| node.drain.as_ref());
        self.namespaces.extend(drains.flat_map(|drain| drain.namespaces.iter().cloned()));
        self.state = State::Closing(result, WindDown::new(names, is_last, now));
    }

    pub(super) fn wind_down(&mut self, context: &Context<'_, '_>, store: &dyn Store, outbox: &mut Outbox) {
        let State::Closing(_, wind_down) = &mut self.state else { return };
        let nodes: foldhash::HashMap<&Name, &NodeTurn> = self.nodes.iter().map(|it| (&it.name, it)).collect();
        let last_write = |view: &ClusterView<'_>, node: &Node| {
            let turn = nodes.get(&node.meta.name).filter(|it| !it.is_lost)?;
            // Once a node has been cordoned, any taint that it has is another run's.
            let has_our_taint = matches!(turn.turn.stage, NodeStage::Queued | NodeStage::LeftOut)
                || turn.phase() != DrainPhase::Rolled;
            let ours = if has_our_taint { node } else { &node_writes::as_if_unqueued(node) };
            // The record goes last, since a node without it is no longer this run's.
            node_writes::tidy(view, ours)
                .or_else(|| undeclare(turn, node, &self.settings))
                .or_else(|| store.last_write(view, node))
        };
        self.progress = wind_down.reconcile(context, outbox, last_write);
        self.not_back = self.not_back(context.view);
        self.broken_spreads = self.rebalancer.findings(context.view);
    }

    /// The workloads that have fewer ready pods than before they were moved.
    pub fn not_back(&self, view: &ClusterView<'_>) -> Vec<NotBack> {
        let all =
            self.nodes.iter().filter(|node| !node.turn.held.is_empty()).flat_map(|node| node.not_back(view));
        let all = all.unique_by(|it| it.workload.clone());
        all.sorted_by(|one, other| one.workload.cmp(&other.workload)).collect()
    }

    /// How it is ending, once no node has more to do.
    pub fn result(&self) -> Option<Ended> {
        let State::Closing(result, _) = &self.state else { return None };
        Some(*result)
    }

    pub fn is_finished(&self) -> bool {
        matches!(&self.state, State::Closing(_, wind_down) if wind_down.leftovers().is_some())
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        let State::Closing(result, wind_down) = &self.state else { return None };
        let leftovers = wind_down.leftovers()?;
        let of_nodes = self.nodes.iter().flat_map(NodeTurn::findings);
        let of_workloads =
            self.not_back.iter().flat_map(|it| &it.findings).filter(|it| it.severity > Severity::Info);
        let losses = self.nodes.iter().flat_map(NodeTurn::losses);
        let own = self.findings.iter().chain(leftovers);
        let findings = ranked(
            of_nodes
                .chain(own)
                .chain(of_workloads)
                .chain(losses)
                .chain(&self.broken_spreads)
                .chain(&self.outages.by_others),
        );
        let result = if *result == Ended::Done && !leftovers.is_empty() { Ended::Blocked } else { *result };
        Some(Conclusion { result, findings, not_back: self.not_back.clone(), outages: self.outages.seen() })
    }
}
