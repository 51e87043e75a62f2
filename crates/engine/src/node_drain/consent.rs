//! No node is cordoned whose pods would come to harm that nobody has accepted, as on the command line.

use decant_model::objects::{NodePhase, NodeStatus};
use decant_rules::remedy::Reader;
use decant_rules::view::ClusterView;

use super::admission::Hold;
use super::stored;
use crate::drain::{DrainOptions, refusals};

pub(super) fn is_lacking(view: &ClusterView<'_>, options: &DrainOptions, nodes: &[NodeStatus]) -> bool {
    nodes.iter().any(|node| !refusals(view, &node.name, options).is_empty())
}

/// Before the first node starts, all are checked. After that, only the `free_slots` whose turn has come, since
/// pods come and go. Each queued node is given its own findings.
pub(super) fn check(
    view: &ClusterView<'_>,
    options: &DrainOptions,
    reader: &Reader,
    nodes: &mut [NodeStatus],
    free_slots: usize,
) -> Result<(), Hold> {
    let has_started = nodes.iter().any(|node| node.phase != NodePhase::Queued);
    let checked = if has_started { free_slots } else { nodes.len() };
    let mut hold = None;
    for (place, node) in nodes.iter_mut().filter(|node| node.phase == NodePhase::Queued).enumerate() {
        let refused =
            view.when_read(|| if place < checked { refusals(view, &node.name, options) } else { Vec::new() });
        let Some(refused) = refused else {
            return Err(Hold::wait("Starting", "reading what the pods' moves depend on"));
        };
        node.findings = stored::findings(&refused, reader, view.cluster);
        hold = hold.or_else(|| stored::blocker(node).map(|blocker| Hold::fault("LossNotAccepted", blocker)));
    }
    hold.map_or(Ok(()), Err)
}
