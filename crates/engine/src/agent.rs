//! What a node's agent does next. A fault here reboots a fleet, so this is all that it decides.

use decant_model::marks::RebootOrder;
use decant_model::objects::{AgentReport, Kind, Node};
use decant_model::time::{Timestamp, to_the_second};
use decant_model::{Name, keys};
use serde_json::json;

use crate::action::{Action, ActionKind, Patch};

/// What the agent sees of its machine.
pub struct Machine {
    /// From the kernel. For a moment after a boot, the Node still has the last one.
    pub boot_id: Name,
    pub needs_reboot: bool,
}

pub enum AgentStep {
    Wait,
    Report(Action),
    /// The machine is rebooted only if this write succeeds, which it does only if the order still stands.
    Reboot(Action),
}

pub fn step(node: &Node, machine: &Machine, now: Timestamp) -> AgentStep {
    let order = RebootOrder::on(node).filter(|order| order.boot_id == machine.boot_id);
    let rebooting = AgentReport { boot_id: machine.boot_id.clone(), is_rebooting: true };
    if order.as_ref().is_some_and(|order| order.expires() > now) && node.cordoned {
        return AgentStep::Reboot(write(node, machine, &rebooting, now));
    }
    // The machine may be shutting down, so the operator must not take the node for sound.
    if order.is_some() && node.agent.as_ref() == Some(&rebooting) {
        return AgentStep::Wait;
    }
    let watching = AgentReport { is_rebooting: false, ..rebooting };
    let is_reported = node.condition(keys::REBOOT_REQUIRED).is_some_and(|it| it.status == status(machine));
    if is_reported && node.agent.as_ref() == Some(&watching) {
        return AgentStep::Wait;
    }
    AgentStep::Report(write(node, machine, &watching, now))
}

fn status(machine: &Machine) -> &'static str {
    if machine.needs_reboot { "True" } else { "False" }
}

fn write(node: &Node, machine: &Machine, report: &AgentReport, now: Timestamp) -> Action {
    // A sentinel that outlasts a reboot keeps its time, and so is not taken for a new request.
    let unchanged = node.condition(keys::REBOOT_REQUIRED).filter(|it| it.status == status(machine));
    let condition = json!({
        "type": keys::REBOOT_REQUIRED,
        "status": status(machine),
        "reason": report.reason(),
        "message": report.message(),
        "lastTransitionTime": to_the_second(unchanged.map_or(now, |it| it.since)),
    });
    let write = Patch::default().set(&["status", "conditions"], [condition]).guarded_status(&node.meta);
    Action::on(ActionKind::Recorded, Kind::Node, &node.meta, write)
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::marks::{self, Declaration};
    use decant_model::objects::NodeCondition;
    use decant_model::time::Period;

    use super::*;

    fn reported() -> Node {
        Node {
            cordoned: true,
            boot_id: "first".into(),
            agent: Some(AgentReport { boot_id: "first".into(), is_rebooting: false }),
            conditions: vec![NodeCondition {
                name: keys::REBOOT_REQUIRED.into(),
                status: "True".into(),
                since: NOW,
            }],
            ..node("a")
        }
    }

    fn annotated(mut node: Node, key: &str, value: String) -> Node {
        node.meta.annotations = node.meta.annotations.with(key, Some(value.into()));
        node
    }

    #[test]
    fn it_reboots_only_on_a_live_order_for_this_node_and_this_boot() {
        let order = RebootOrder::new(&reported(), NOW);
        let expired = RebootOrder { time: Period::seconds(60).before(NOW), ..order.clone() };
        let with = |order: &RebootOrder| annotated(reported(), keys::REBOOT, marks::encode(order));
        let taken = Some(AgentReport { boot_id: "first".into(), is_rebooting: true });
        let down = marks::encode(&Declaration::default());
        for (case, node, boot_id, expected) in [
            ("an order", with(&order), "first", "reboot"),
            ("no order", reported(), "first", "wait"),
            ("down in a roll", annotated(reported(), keys::DOWN, down), "first", "wait"),
            ("an open node", Node { cordoned: false, ..with(&order) }, "first", "wait"),
            ("another node's", with(&RebootOrder { uid: "other".into(), ..order.clone() }), "first", "wait"),
            ("expired", with(&expired), "first", "wait"),
            ("unreadable", annotated(reported(), keys::REBOOT, "true".to_owned()), "first", "wait"),
            ("taken, and then killed", Node { agent: taken.clone(), ..with(&order) }, "first", "reboot"),
            ("taken and expired", Node { agent: taken.clone(), ..with(&expired) }, "first", "wait"),
            ("the Node is behind", Node { agent: taken.clone(), ..with(&order) }, "second", "report"),
            ("taken and removed", Node { agent: taken, ..reported() }, "first", "report"),
        ] {
            let step = match step(&node, &Machine { boot_id: boot_id.into(), needs_reboot: true }, NOW) {
                AgentStep::Wait => "wait",
                AgentStep::Report(_) => "report",
                AgentStep::Reboot(_) => "reboot",
            };
            assert_eq!(step, expected, "{case}");
        }
    }
}
