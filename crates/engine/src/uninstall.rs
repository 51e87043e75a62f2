//! `decant restore --all --uninstall`: removes all that the operator has left, once the operator is gone.

use std::collections::HashSet;

use decant_model::marks::{Declaration, Declarer};
use decant_model::objects::{Kind, Node, NodeDrain, NodePhase, Object};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;

use crate::action::{Action, ActionKind, Patch, Write};
use crate::controller::{Context, Controller};
use crate::drain::{Conclusion, Ended, NodeState, Restore, Task, node_writes};
use crate::moves::{MoveProgress, Orders};
use crate::node_drain::{conditions, finalizer};
use crate::outbox::Outbox;
use crate::policies;
use crate::surge::is_discovered;
use crate::volumes::flag;

/// Bounds the writes in flight, since there is an EvictionAutoScaler for every budget.
const AT_ONCE: usize = 16;

pub struct Uninstall {
    restore: Restore,
    /// The writes that failed, once there is nothing more to try.
    failures: Option<Vec<Finding>>,
}

impl Uninstall {
    /// What it reads, beside what any restore does.
    pub const KINDS: [Kind; 4] = [Kind::NodeDrain, Kind::Scaler, Kind::Budget, Kind::Claim];

    /// Only NodeDrains' cordons are lifted. One that `decant drain` set is not the operator's.
    pub fn new(cluster: &ClusterState, nodes: Vec<Name>, now: Timestamp) -> Self {
        let in_drains = cluster.all::<NodeDrain>().flat_map(|drain| &drain.status.nodes);
        let started: HashSet<&Name> = in_drains
            .filter(|node| node.phase != NodePhase::Queued && !node.reopened)
            .map(|node| &node.name)
            .collect();
        let kept = nodes.iter().filter(|name| !started.contains(name)).cloned().collect();
        Self { restore: Restore::new(nodes, kept, now), failures: None }
    }
}

/// The next write that takes the operator's traces off this object, or deletes it if it is the operator's own.
fn removal(object: &Object, now: Timestamp) -> Option<Action> {
    let meta = object.meta();
    let deletion = || {
        let action =
            Action::on(ActionKind::Deleted, object.kind(), meta, Write::Delete).with_message("deleted");
        meta.deleted.is_none().then_some(action)
    };
    let unmarking =
        |action: Action| Action { kind: ActionKind::Unmarked, ..action.with_message("annotations removed") };
    match object {
        Object::Budget(budget) if budget.is_standing() => deletion(),
        Object::Scaler(scaler) if is_discovered(scaler) => deletion(),
        Object::NodeDrain(drain) => finalizer::remove(drain).map(unmarking).or_else(deletion),
        Object::Node(node) => conditions::write(node, None, now)
            .or_else(|| undeclare(node))
            .or_else(|| policies::unmark(node))
            .map(unmarking),
        Object::Pod(pod) => flag(pod, None, now).map(unmarking),
        _ => {
            let marks = [keys::MISSING, keys::LEADERSHIP, keys::RECOVERY, keys::RECOVERED];
            let present = marks.into_iter().filter(|key| meta.annotations.has(key));
            let patch = present.fold(Patch::default(), Patch::unannotate);
            (!patch.is_empty()).then(|| {
                unmarking(Action::on(ActionKind::Unmarked, object.kind(), meta, patch.guarded(meta)))
            })
        }
    }
}

fn undeclare(node: &Node) -> Option<Action> {
    let declarer = Declaration::on(node)?.by;
    node_writes::undeclare(node, &declarer).filter(|_| declarer != Declarer::Roll)
}

impl Controller for Uninstall {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.restore.order_moves(view, orders);
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        self.restore.reconcile(context, outbox);
        // The NodeDrains go only now, so that a second run would still know whose cordons to lift.
        if !self.restore.is_finished() || outbox.writes.is_busy_with(|_| true) {
            return;
        }
        let view = context.view;
        let objects = Kind::ALL.iter().flat_map(|kind| view.cluster.objects(*kind));
        let mut failures = Vec::new();
        let mut under_way = 0;
        for action in objects.filter_map(|object| removal(object, view.now)) {
            match outbox.write_with_retry(action) {
                Ok(()) => under_way += 1,
                Err(failure) => failures.push(failure),
            }
            if under_way == AT_ONCE {
                break;
            }
        }
        self.failures = (under_way == 0).then_some(failures);
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.restore.interrupt(now);
    }

    fn is_finished(&self) -> bool {
        self.failures.is_some()
    }
}

impl Task for Uninstall {
    fn nodes(&self) -> Vec<NodeState> {
        self.restore.nodes()
    }

    fn progress(&self) -> &[MoveProgress] {
        self.restore.progress()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let failures = self.failures.clone()?;
        let Conclusion { result, findings, .. } = self.restore.conclusion()?;
        let result = if result == Ended::Done && !failures.is_empty() { Ended::Blocked } else { result };
        Some(Conclusion::new(result, [findings, failures].concat()))
    }
}
