//! What one node's trouble, or the run's timeout, means for the other nodes.

use decant_model::time::Timestamp;
use decant_rules::finding::Code;
use itertools::Itertools;

use super::node::{NodeTurn, Step};
use super::run::Lifecycle;
use super::settings::{Settings, WhenBlocked};
use crate::drain::{DrainPhase, Ended};
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

impl Lifecycle {
    pub(super) fn stop_if_late(&mut self, now: Timestamp) {
        if self.is_interrupted || self.timeout.is_none_or(|timeout| timeout > now) {
            return;
        }
        let has_active = self.nodes.iter().any(NodeTurn::is_active);
        let unfinished =
            self.nodes.iter_mut().filter(|node| if has_active { node.is_active() } else { node.is_queued() });
        for node in unfinished.take(if has_active { usize::MAX } else { 1 }) {
            let message = format!("--timeout ran out {}", awaited(node, &self.settings));
            node.findings.push(self.settings.blocker(&node.name, Code::TimedOut, message));
        }
        if self.nodes.iter().any(|node| node.is_active() || node.is_queued()) {
            self.interrupt(Ended::Blocked, now);
        }
    }

    /// Decides what one node's trouble means for the others.
    pub(super) fn heed_trouble(&mut self, now: Timestamp, outbox: &mut Outbox) {
        if self.is_interrupted {
            return self.nodes.iter_mut().for_each(|node| node.interrupt(&self.settings, now));
        }
        let is_uncordoned = |node: &NodeTurn| node.findings.iter().any(|it| it.code == Code::NodeUncordoned);
        let gives_up = self.settings.when_blocked == WhenBlocked::GiveUp;
        if let Some(node) = self.nodes.iter().find(|node| node.stops_the_run(&self.settings)) {
            if self.stopped.is_none() && !node.is_down && self.next_node().is_some() {
                self.findings.extend(self.passing.reason_to_stop(&node.name));
            }
            self.stopped.get_or_insert(Ended::Blocked);
        }
        if self.stopped.is_some() && self.nodes.iter().any(|node| matches!(node.step, Step::WithoutSlot(_))) {
            self.nodes.iter_mut().for_each(|node| node.give_back_unslotted(&self.settings, now));
            outbox.wake_by(now);
        }
        if self.stopped.is_some() && self.nodes.iter().any(is_uncordoned) {
            self.stop(now);
            outbox.wake_by(now);
        }
        // A maintenance that has failed on one node is not begun on another.
        if self.nodes.iter().any(|node| {
            node.turn.has_failed && !node.is_before_maintenance() && (node.is_blocked() || !node.is_active())
        }) {
            self.stop_drains(if gives_up { DrainPhase::Stopped } else { DrainPhase::Queued }, now);
        }
        if let (Some(hold), Some(finding)) = (&self.queue.hold, self.hold(now)) {
            outbox.wake_if_due_later(self.settings.node_timeout().after(hold.since));
            self.progress.push(MoveProgress::held_by(&hold.node, finding.clone()));
            if finding.blocks() && gives_up {
                self.refuse(vec![finding]);
                outbox.wake_by(now);
            }
        }
    }
}

/// What the node was waiting for, to follow "ran out".
fn awaited(node: &NodeTurn, settings: &Settings) -> String {
    const MOST_NAMED: usize = 5;
    let own: Vec<_> = node.progress.iter().sorted_by_key(|it| it.stage).collect();
    let named = own.iter().take(MOST_NAMED).map(|it| format!("{} ({})", it.object, it.reason)).join(", ");
    match own.len() {
        _ if settings.maintenance.is_some() => "before this node was rolled".to_owned(),
        0 => "before it was empty".to_owned(),
        1..=MOST_NAMED => format!("while it waited for {named}"),
        all => format!("while it waited for {named} and {} more", all - MOST_NAMED),
    }
}
