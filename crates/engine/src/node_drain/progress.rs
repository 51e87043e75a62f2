//! A NodeDrain's running lifecycle, kept in step with its status.

use decant_model::Name;
use decant_model::marks::{NodeStage, RetryAfter};
use decant_model::objects::{DrainStatus, NodeDrain, NodePhase, NodeStatus};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::remedy::Reader;
use decant_rules::view::ClusterView;
use foldhash::HashMap;

use super::admission::Hold;
use super::status::Report;
use super::turns::{self, StoredTurns};
use super::{of_policy, stored};
use crate::controller::Context;
use crate::drain::DrainPhase;
use crate::lifecycle::{Lifecycle, NodeTurn, Settings};
use crate::moves::Orders;
use crate::outbox::Outbox;

/// No change in the cluster marks the deadline of a pod that is only waited for.
const LONGEST_SLEEP: Period = Period::seconds(10);

pub(super) struct Progress {
    pub lifecycle: Lifecycle,
    /// For each node, the stage that the status last showed, and those that it has had since.
    stages: HashMap<Name, Vec<NodeStage>>,
    /// When the workloads that failed to move are next tried.
    retry: Option<RetryAfter>,
}

impl Progress {
    pub fn resume(status: &DrainStatus, settings: Settings, now: Timestamp) -> Self {
        let nodes = turns::resume(status, &settings, now);
        let stages = nodes.iter().map(|node| (node.name.clone(), vec![node.turn().stage])).collect();
        let has_proved = nodes.iter().any(|node| node.phase() == DrainPhase::Rolled);
        let is_stopped = nodes.iter().any(|node| node.phase() == DrainPhase::Stopped);
        let started = status.started_at.as_ref().and_then(|time| time.parse().ok());
        let mut lifecycle = Lifecycle::new(nodes, settings, started.unwrap_or(now), now);
        if has_proved {
            lifecycle.note_proved();
        }
        if is_stopped {
            lifecycle.stop(now);
        }
        Self { lifecycle, stages, retry: None }
    }

    /// Whether it goes by these settings, and the status says nothing that it has not. A new leader's view can be
    /// older than the last one's writes.
    pub fn fits(&self, status: &DrainStatus, settings: &Settings) -> bool {
        let is_ours = |node: &NodeStatus| {
            let stage = turns::stage_in(node, settings.maintenance.is_some());
            node.phase == NodePhase::Stopped
                || self.stages.get(&node.name).is_some_and(|it| it.contains(&stage))
        };
        self.lifecycle.settings == *settings && status.nodes.iter().all(is_ours)
    }

    pub fn has_unrecorded_start(&self) -> bool {
        self.stages.values().any(|stages| matches!(stages[..], [NodeStage::Queued, NodeStage::Draining, ..]))
    }

    pub fn order_moves<'a>(&mut self, view: &ClusterView<'a>, drain: &NodeDrain, orders: &mut Orders<'a>) {
        let store = StoredTurns::of(&drain.status, &self.lifecycle.settings);
        self.lifecycle.order_moves(view, &store, orders);
    }

    /// Steps the lifecycle, puts where it stands into the report, and returns the workloads that are not back.
    pub fn reconcile(
        &mut self,
        context: &Context<'_, '_>,
        drain: &NodeDrain,
        slots: usize,
        reader: &Reader,
        report: &mut Report,
        outbox: &mut Outbox,
    ) -> Vec<NotBack> {
        let view = context.view;
        let store = StoredTurns::of(&drain.status, &self.lifecycle.settings);
        self.lifecycle.set_slots(slots);
        let is_a_policys = of_policy::reboots_nodes(drain);
        if is_a_policys {
            of_policy::follow_policy(view, drain, &mut self.lifecycle);
        }
        self.lifecycle.reconcile(context, &store, outbox);
        if is_a_policys && self.lifecycle.leave_out_blocked(view.now) {
            outbox.wake_by(view.now);
        }
        self.report_nodes(view, reader, report);
        report.limited_by = self.lifecycle.limited_by();
        self.retry_now_and_then(view.now, outbox);
        if let Some(finding) = self.lifecycle.hold(view.now).filter(|_| report.hold.is_none()) {
            let hold = Hold::wait("NodesUnavailable", format!("{}: {}", finding.object, finding.message));
            report.hold = Some(Hold { needs_a_person: finding.blocks(), ..hold });
        }

        let not_back = self.lifecycle.not_back(view);
        // Once it is over, what befalls a workload that has come back is no longer its concern.
        if self.lifecycle.is_finished() {
            for node in &mut self.lifecycle.nodes {
                node.retain_held(|workload| not_back.iter().any(|it| it.workload == *workload));
            }
        }
        not_back
    }

    fn report_nodes(&mut self, view: &ClusterView<'_>, reader: &Reader, report: &mut Report) {
        let has_maintenance = self.lifecycle.settings.maintenance.is_some();
        let nodes: HashMap<&Name, &NodeTurn> =
            self.lifecycle.nodes.iter().map(|node| (&node.name, node)).collect();
        report.nodes.retain_mut(|status| {
            let Some(node) = nodes.get(&status.name) else { return true };
            if node.phase() == DrainPhase::LeftOut {
                let why: Vec<_> =
                    node.findings().filter(|it| it.code == Code::NodeLeftOut).cloned().collect();
                report.left_out.extend(stored::findings(&why, reader, view.cluster));
                return false;
            }
            let shown = turns::stage_in(status, has_maintenance);
            turns::store(view, reader, node, has_maintenance, status);
            let stage = turns::stage_in(status, has_maintenance);
            let stages = self.stages.entry(status.name.clone()).or_default();
            stages.drain(..stages.iter().position(|it| *it == shown).unwrap_or(0));
            if stages.last() != Some(&stage) {
                stages.push(stage);
            }
            true
        });
    }

    /// Has the moves that have failed tried again, less and less often.
    fn retry_now_and_then(&mut self, now: Timestamp, outbox: &mut Outbox) {
        let nodes = &self.lifecycle.nodes;
        if nodes.iter().any(|node| node.is_active() && node.turn().stage == NodeStage::Draining) {
            outbox.wake_by(self.lifecycle.settings.drain.policy.ready_timeout.min(LONGEST_SLEEP).after(now));
        }
        if !nodes.iter().any(|node| node.phase() == DrainPhase::Blocked) {
            // The wait starts again when a node is next blocked.
            self.retry = self.retry.map(|retry| RetryAfter::following(retry.failures.saturating_sub(1), now));
            return;
        }
        let retry = self.retry.get_or_insert_with(|| RetryAfter::following(0, now));
        if retry.time <= now {
            *retry = RetryAfter::following(retry.failures, now);
            self.lifecycle.retry_failures();
            outbox.wake_by(now);
        }
        outbox.wake_by(retry.time);
    }
}
