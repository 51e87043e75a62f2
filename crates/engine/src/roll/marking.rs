//! Keeps this run's mark on every node of a roll, and the taint on those still to come.

use decant_model::Name;
use decant_model::objects::{Node, ObjectRef, Stored};
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::pacing::Turn;
use decant_rules::remedy::Remedy;
use foldhash::HashSet;
use itertools::Itertools;

use super::node::NodeRoll;
use super::record::RecordState;
use crate::controller::Context;
use crate::drain::{node_writes, preparation};
use crate::outbox::Outbox;

pub(super) enum Marking {
    InPlace,
    BeingWritten,
    /// The roll cannot begin.
    Refused(Finding),
    /// The roll is no longer this process's.
    Lost(Finding),
}

pub(super) fn keep(
    context: &Context<'_, '_>,
    nodes: &mut [NodeRoll],
    is_beginning: bool,
    started: Timestamp,
    outbox: &mut Outbox,
) -> Marking {
    let view = context.view;
    let changed: HashSet<&Name> =
        context.changed.iter().filter_map(Node::within).map(|it| &it.meta.name).collect();
    for roll in nodes.iter_mut().filter(|roll| changed.contains(&roll.name)) {
        roll.record.is_settled = false;
    }
    let unsettled = nodes.iter_mut().filter(|roll| !roll.record.is_settled);

    let mut is_in_place = true;
    // The finished come last. With only their marks to go by, the next run would take the roll for finished.
    for roll in unsettled.sorted_by_key(|roll| roll.turn() == Turn::Finished) {
        let Some(node) = view.cluster.node(&roll.name) else { continue };
        match roll.record.observe(node) {
            RecordState::Stored if roll.turn() == Turn::Queued && node_writes::queue(node).is_some() => {
                is_in_place &= preparation::queue(node, started, view.now, outbox);
            }
            RecordState::Stored => roll.record.is_settled = true,
            RecordState::Unwritten(_) if is_beginning && !is_in_place && roll.turn() == Turn::Finished => {}
            RecordState::Unwritten(write) => {
                is_in_place = false;
                // Later on, the API server itself may be what is rebooting, and each step has its deadline.
                if let Err(failure) = outbox.write_unless_forbidden(*write)
                    && is_beginning
                {
                    return Marking::Refused(failure);
                }
            }
            RecordState::Lost => {
                let message = "another process has resumed its roll, or has abandoned it";
                let remedy = Remedy::advice("none needed, if that was meant");
                let node = ObjectRef::node(&roll.name);
                return Marking::Lost(Finding::new(
                    Code::RollTakenOver,
                    Severity::Blocking,
                    node,
                    message,
                    remedy,
                ));
            }
        }
    }
    if is_in_place { Marking::InPlace } else { Marking::BeingWritten }
}
