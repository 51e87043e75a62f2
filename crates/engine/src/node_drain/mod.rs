//! The `drains` controller: runs the command line's drain for each NodeDrain.

mod admission;
pub(crate) mod conditions;
mod run;
mod status;
mod window;

use std::cell::LazyCell;
use std::collections::HashMap;

use decant_model::objects::{Key, Kind, NodeDrain, NodePhase, Object, Stored};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;

use self::run::NodeDrainRun;
use crate::action::{Action, ActionKind, Outcome, Patch};
use crate::controller::Controller;
use crate::drain::DrainOptions;
use crate::moves::{Batch, Pass};
use crate::work_queue::{Next, WorkQueue};

pub(crate) use self::admission::unavailable;

pub struct Drains {
    /// For what a NodeDrain leaves unsaid.
    defaults: DrainOptions,
    /// By the NodeDrain's UID.
    rolls: HashMap<Name, NodeDrainRun>,
    queue: WorkQueue,
}

/// Each node's phase in each NodeDrain that is not being deleted.
fn phases(cluster: &ClusterState) -> impl Iterator<Item = (&Name, NodePhase, &NodeDrain)> {
    let drains = cluster.all::<NodeDrain>().filter(|drain| drain.meta.deleted.is_none());
    drains.flat_map(|drain| {
        drain
            .status
            .nodes
            .iter()
            .filter(|node| !node.reopened)
            .map(move |node| (&node.name, node.phase, drain))
    })
}

/// Whether a NodeDrain is looking after the moves off this node.
pub fn is_draining(cluster: &ClusterState, node: &Name) -> bool {
    let mut nodes =
        cluster.all::<NodeDrain>().filter(|drain| drain.spec.is_ok()).flat_map(|drain| &drain.status.nodes);
    nodes.any(|it| it.name == *node && it.phase.is_active())
}

/// Adds or removes our finalizer, and leaves the others.
pub(crate) fn finalize(drain: &NodeDrain, is_wanted: bool) -> Option<Action> {
    let others = drain.finalizers.iter().map(Name::as_str).filter(|it| *it != keys::RESTORE);
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(keys::RESTORE)).collect();
    let write = Patch::default().set(&["metadata", "finalizers"], &finalizers).guarded(&drain.meta);
    (finalizers.len() != drain.finalizers.len())
        .then(|| Action::on(ActionKind::Marked, Kind::NodeDrain, &drain.meta, write))
}

impl Controller for Drains {
    fn look(&mut self, view: &ClusterView<'_>, changed: &[Object]) -> Pass {
        let cluster = view.cluster;
        let (mut pass, mut decided) = (Pass::default(), HashMap::<Key, Next>::new());
        let mut earlier = std::mem::take(&mut self.rolls);
        // One admission at a time, so that each NodeDrain counts the nodes that the others have started.
        let mut may_admit = !self.queue.is_writing(Kind::NodeDrain);
        for drain in cluster.all::<NodeDrain>() {
            let uid = &drain.meta.uid;
            let mut roll = earlier.remove(uid).unwrap_or_default();
            let (own, next) = roll.step(view, drain, &self.defaults, &mut may_admit);
            // Two NodeDrains can be moving pods of one workload.
            pass.batches.extend(
                own.batches.into_iter().map(|it| Batch { lane: format!("{uid} {}", it.lane).into(), ..it }),
            );
            own.wake_at.into_iter().for_each(|time| pass.wake_by(time));
            decided.insert(drain.key(), next);
            self.rolls.insert(uid.clone(), roll);
        }
        self.queue.extend(decided.keys().cloned());
        for object in changed {
            let node = |name: &Name| Key { kind: Kind::Node, namespace: Name::default(), name: name.clone() };
            match object {
                Object::Node(it) => self.queue.extend([it.key()]),
                Object::NodeDrain(drain) => {
                    self.queue.extend(drain.status.nodes.iter().map(|it| node(&it.name)))
                }
                _ => {}
            }
        }
        let wanted = LazyCell::new(|| conditions::wanted(cluster));
        self.queue.work(&mut pass, view.now, |key| match cluster.object(key) {
            Some(Object::Node(node)) => {
                conditions::write(node, wanted.get(&key.name).copied(), view.now).into()
            }
            _ => decided.remove(key).unwrap_or_default(),
        });
        pass
    }

    fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        let Some((uid, lane)) = batch.lane.split_once(' ') else {
            self.queue.record(batch, outcomes, now);
            return;
        };
        if let Some(memory) = self.rolls.get_mut(uid).and_then(NodeDrainRun::memory) {
            memory.record(&Batch { lane: lane.into(), actions: batch.actions.clone() }, outcomes, now);
        }
    }
}

impl Drains {
    pub fn new(defaults: DrainOptions) -> Self {
        Self { defaults, rolls: HashMap::new(), queue: WorkQueue::default() }
    }
}

#[cfg(test)]
mod tests;
