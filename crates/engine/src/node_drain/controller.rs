//! Keeps a run for each NodeDrain, and the conditions on their nodes.

use std::collections::{BTreeMap, BTreeSet};

use decant_model::Name;
use decant_model::marks::Declaration;
use decant_model::objects::{Key, Kind, NodeDrain, NodeStatus, Object, Stored};
use decant_rules::maintenance::going_down::Rule;
use decant_rules::view::ClusterView;

use super::conditions;
use super::run::{Defaults, NodeDrainRun};
use crate::controller::{Context, Controller};
use crate::drain::{DrainOptions, node_writes};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;
use crate::work_queue::{Reconciled, WorkQueue};

pub struct NodeDrains {
    defaults: Defaults,
    /// By the NodeDrain's UID.
    runs: BTreeMap<Name, NodeDrainRun>,
    queue: WorkQueue,
}

impl NodeDrains {
    /// `options` are for what a NodeDrain leaves unsaid.
    pub fn new(options: DrainOptions) -> Self {
        Self {
            defaults: Defaults { options, waived: Vec::new() },
            runs: BTreeMap::new(),
            queue: WorkQueue::default(),
        }
    }

    /// Takes a rule off the list for going down, to show in a simulation that it is needed.
    pub fn waive(&mut self, rule: Rule) {
        self.defaults.waived.push(rule);
    }

    /// Those of every NodeDrain that need a person.
    pub fn blocked_pods(&self) -> impl Iterator<Item = &MoveProgress> {
        let all = self.runs.values().flat_map(NodeDrainRun::progress);
        all.filter(|progress| progress.stage.needs_a_person() && progress.object.kind != Kind::Node.name())
    }
}

impl Controller for NodeDrains {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        let mut earlier = std::mem::take(&mut self.runs);
        for drain in view.cluster.all::<NodeDrain>() {
            let mut run = earlier.remove(&drain.meta.uid).unwrap_or_default();
            run.order_moves(view, drain, &self.defaults, orders);
            self.runs.insert(drain.meta.uid.clone(), run);
        }
        if self.runs.values().any(NodeDrainRun::is_undoing) {
            let queued = self.runs.values().flat_map(NodeDrainRun::queued).collect();
            self.runs.values_mut().for_each(|run| run.leave_queued(&queued));
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let cluster = context.view.cluster;
        let now = context.view.now;
        // One admission at a time, so that each NodeDrain counts the nodes that the others have started.
        let is_writing = outbox.writes.is_busy_with(|action| action.key.kind == Kind::NodeDrain);
        let mut may_admit = !is_writing && !self.runs.values().any(NodeDrainRun::has_unrecorded_start);
        let mut decided = BTreeMap::new();
        for drain in cluster.all::<NodeDrain>() {
            if let Some(run) = self.runs.get_mut(&drain.meta.uid) {
                decided.insert(drain.key(), run.reconcile(context, outbox, drain, &self.defaults, may_admit));
                may_admit &= !run.has_unrecorded_start();
            }
        }
        let cleared: BTreeSet<&Name> = self.runs.values().flat_map(|run| run.cleared(now)).collect();
        self.queue.extend(cleared.iter().filter_map(|name| cluster.node(name)).map(Stored::key));
        self.queue.extend(decided.keys().cloned());
        self.queue.extend(context.changed.iter().flat_map(affected_nodes));
        let wanted = std::cell::LazyCell::new(|| conditions::wanted(cluster, &cleared));
        self.queue.work(outbox, now, |key| match cluster.object(key) {
            Some(Object::Node(node)) => {
                // Whoever uncordons a node after its drain was killed does not know of these marks.
                let release = || node_writes::release(node, now).filter(|_| !node.cordoned);
                let action = conditions::write(node, wanted.get(&key.name).copied(), now).or_else(release);
                let expiry = Declaration::on(node).and_then(|it| it.expires).filter(|time| *time > now);
                Reconciled { action, again_at: expiry.filter(|_| !node.cordoned), ..Reconciled::default() }
            }
            _ => decided.remove(key).unwrap_or_default(),
        });
    }
}

/// The nodes whose conditions this version of an object bears on.
fn affected_nodes(object: &Object) -> Vec<Key> {
    let key =
        |node: &NodeStatus| Key { kind: Kind::Node, namespace: Name::default(), name: node.name.clone() };
    match object {
        Object::Node(node) => vec![node.key()],
        Object::NodeDrain(drain) => drain.status.nodes.iter().map(key).collect(),
        _ => Vec::new(),
    }
}
