//! What policies keep on nodes: the taint on an unhealthy one, and each one's history.

use decant_model::marks::{self, History, RebootOrder};
use decant_model::objects::{Node, NodeDrain, PolicySpec};
use decant_model::{Name, keys};
use decant_rules::maintenance::due;
use decant_rules::view::ClusterView;
use foldhash::HashMap;

use super::node_drains;
use crate::action::{Action, ActionKind, Patch};
use crate::drain::node_writes;

/// The next write that each node needs.
pub(super) fn writes<'a>(view: &ClusterView<'a>) -> impl Iterator<Item = Action> + use<'a> {
    let cluster = view.cluster;
    let draining: Vec<&PolicySpec> = node_drains::draining_policies(view).map(|(_, spec)| spec).collect();
    let drains = cluster.all::<NodeDrain>().filter(|drain| drain.meta.deleted.is_none());
    let histories = drains.flat_map(|drain| node_drains::histories(view, drain));
    let mut histories: HashMap<&Name, History> = histories.map(|(node, it)| (&node.meta.name, it)).collect();

    cluster.all::<Node>().filter_map(move |node| {
        let is_unhealthy = draining.iter().any(|spec| due::matches(spec, node));
        node_writes::mark_unhealthy(node, is_unhealthy)
            .or_else(|| record(node, histories.remove(&node.meta.name)))
    })
}

/// Stores a history that has changed, and moves into it an order that has been followed.
fn record(node: &Node, history: Option<History>) -> Option<Action> {
    let has_a_spent_order =
        node.meta.annotations.has(keys::REBOOT) && RebootOrder::pending_on(node).is_none();
    let changed = history.filter(|history| *history != History::of(node));
    let history = changed.or_else(|| has_a_spent_order.then(|| History::of(node)))?;
    let mut patch = Patch::default().annotate(keys::HISTORY, marks::encode(&history));
    if has_a_spent_order {
        patch = patch.unannotate(keys::REBOOT);
    }
    Some(Action::on_node(ActionKind::Noted, node, patch))
}

/// The next write that takes these marks off, once the operator is gone.
pub(crate) fn unmark(node: &Node) -> Option<Action> {
    let present = [keys::HISTORY, keys::REBOOT].into_iter().filter(|key| node.meta.annotations.has(key));
    let patch = present.fold(Patch::default(), Patch::unannotate);
    let removal = (!patch.is_empty()).then(|| Action::on_node(ActionKind::Unmarked, node, patch));
    removal.or_else(|| node_writes::mark_unhealthy(node, false))
}
