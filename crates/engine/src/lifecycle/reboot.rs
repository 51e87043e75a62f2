//! The order on which a node's agent reboots it, and how one that no agent takes is called off.

use decant_model::keys;
use decant_model::marks::{self, NodeStage, RebootOrder};
use decant_model::objects::Node;
use decant_model::time::Timestamp;
use decant_rules::finding::Code;

use super::node::{NodeTurn, Step};
use super::settings::Settings;
use super::slot;
use crate::action::{Action, ActionKind, Patch};
use crate::drain::DrainPhase;
use crate::moves::MoveProgress;
use crate::outbox::Outbox;

pub(super) fn order(node: &Node, now: Timestamp) -> Action {
    let order = marks::encode(&RebootOrder::new(node, now));
    Action::on_node(ActionKind::RebootOrdered, node, Patch::default().annotate(keys::REBOOT, order))
}

impl NodeTurn {
    /// Sees to an order that has not been taken. Returns false once the reboot may have begun.
    pub(super) fn awaits_its_agent(
        &mut self,
        settings: &Settings,
        node: &Node,
        now: Timestamp,
        outbox: &mut Outbox,
    ) -> bool {
        let has_been_ordered = matches!(self.step, Step::Returning(_));
        if !has_been_ordered
            || !node.ready
            || node.has_booted_since(&self.turn.boot_id)
            || node.current_report().is_some_and(|report| report.is_rebooting)
        {
            return false;
        }
        let doing = match RebootOrder::pending_on(node) {
            Some(order) if order.expires() > now => {
                outbox.wake_by(order.expires());
                "waiting for its agent to take the order to reboot".to_owned()
            }
            Some(_) => {
                let removal = Patch::default().unannotate(keys::REBOOT);
                slot::write(
                    Action::on_node(ActionKind::Unmarked, node, removal),
                    "calling its reboot off",
                    outbox,
                )
            }
            None => {
                // The order has gone before any agent took it, so the machine is certain not to reboot.
                let cause = "its agent did not take the order to reboot: it is not running, or the machine's clock is ahead";
                self.give_back_unrebooted(settings, cause, now);
                return true;
            }
        };
        self.progress.push(MoveProgress::of_node(&self.name, doing));
        true
    }

    pub(super) fn give_back_unrebooted(&mut self, settings: &Settings, cause: &str, now: Timestamp) {
        self.is_down = false;
        self.slot.has_asked_to_go_down = true;
        self.slot.forget_clearance();
        self.enter(NodeStage::Draining, Step::Draining, now);
        let finding = settings.blocker(&self.name, Code::CommandFailed, cause);
        self.give_up(settings, DrainPhase::Queued, [finding], now);
    }
}
