//! Takes nodes out of a run before their maintenance, so that the run of a policy always comes to an end.

use decant_model::Name;
use decant_model::marks::NodeStage;
use decant_model::objects::ObjectRef;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::maintenance::going_down::Rule;
use decant_rules::remedy::Remedy;

use super::node::{NodeTurn, Step};
use super::queue::Hold;
use super::run::Lifecycle;
use super::settings::Settings;
use crate::drain::DrainPhase;

impl Lifecycle {
    /// `reason` is given each node that is not down, and whether its turn has begun.
    pub fn leave_out_unwanted(&mut self, now: Timestamp, reason: impl Fn(&Name, bool) -> Option<String>) {
        for node in self.nodes.iter_mut().filter(|node| node.may_be_left_out()) {
            if let Some(reason) = reason(&node.name, node.turn.stage != NodeStage::Queued) {
                let object = ObjectRef::node(&node.name);
                let remedy = Remedy::advice("none needed");
                let finding = Finding::new(Code::NodeLeftOut, Severity::Info, object, reason, remedy);
                node.withdraw(&self.settings, finding, now);
            }
        }
    }

    /// Leaves out each node that needs a person and is not down. Returns whether there was one.
    pub fn leave_out_blocked(&mut self, now: Timestamp) -> bool {
        // These would hold any other node just the same.
        let is_general =
            |hold: &Hold| matches!(hold.objection.rule, Rule::Limit | Rule::ClusterReady | Rule::Group);
        let overdue =
            self.hold(now).filter(|it| it.blocks() && !self.queue.hold.as_ref().is_some_and(is_general));
        let mut held = overdue.and_then(|finding| Some((self.queue.hold.take()?.node, finding)));
        let mut has_any = false;
        for node in self.nodes.iter_mut().filter(|node| node.may_be_left_out()) {
            let blocker = match held.take_if(|(name, _)| *name == node.name) {
                Some((_, finding)) => Some(finding),
                // A move can be blocked for a moment, while its drain is not.
                None if matches!(node.step, Step::Draining) && !node.is_blocked() => None,
                None => node.findings().find(|it| it.blocks()).or(node.finding_of_a_stall()).cloned(),
            };
            let Some(Finding { code, object, message, remedy, .. }) = blocker else { continue };
            let (subject, message) = (ObjectRef::node(&node.name), format!("{code}: {object}: {message}"));
            let finding = Finding::new(Code::NodeLeftOut, Severity::Warning, subject, message, remedy);
            node.withdraw(&self.settings, finding, now);
            has_any = true;
        }
        has_any
    }
}

impl NodeTurn {
    fn may_be_left_out(&self) -> bool {
        let is_to_be_queued = matches!(self.step, Step::GivingBack { then: DrainPhase::Queued, .. });
        !self.is_down && (self.is_queued() || self.is_before_maintenance() || is_to_be_queued)
    }

    fn finding_of_a_stall(&self) -> Option<&Finding> {
        self.findings().next().filter(|_| self.is_blocked())
    }

    fn withdraw(&mut self, settings: &Settings, finding: Finding, now: Timestamp) {
        match &mut self.step {
            Step::Queued { .. } => self.enter(NodeStage::LeftOut, Step::Ended(DrainPhase::LeftOut), now),
            Step::GivingBack { then, .. } => *then = DrainPhase::LeftOut,
            _ => self.give_up(settings, DrainPhase::LeftOut, [], now),
        }
        // The next node then waits for whatever this one has moved.
        self.is_passed_over = self.is_active();
        self.findings = vec![finding];
    }
}
