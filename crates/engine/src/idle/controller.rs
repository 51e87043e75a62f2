//! The `idle` controller: releases a node by creating a NodeDrain, and gives it back by deleting that.

use std::cmp::Reverse;
use std::collections::HashMap;

use decant_model::labels::Selector;
use decant_model::marks::RetryAfter;
use decant_model::objects::{Key, Kind, Meta, Namespace, Node, NodeDrain, NodePhase, Pod, Stored};
use decant_model::state::Scope;
use decant_model::text::generated_name;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::fit::{Old, Placement, Room};
use decant_rules::room::demand::Demand;
use decant_rules::view::ClusterView;
use serde_json::json;

use crate::action::{Action, ActionKind, Write};
use crate::controller::{Context, Controller};
use crate::drain::DrainOptions;
use crate::event::{Event, Reason};
use crate::node_drain;
use crate::outbox::Outbox;
use crate::work_queue::{Reconciled, WorkQueue};

/// Each look goes over the whole cluster, so a busy one gets no more than one in this time.
const PACE: Period = Period::millis(500);
/// An older pod that is still unscheduled is stuck, and no sign that work is arriving.
const FRESH: Period = Period::seconds(300);

#[derive(Clone, Debug)]
pub struct IdleOptions {
    pub selector: Selector,
    pub after: Period,
    pub min_nodes: usize,
    /// How a released node is drained.
    pub drain: DrainOptions,
}

/// Whether a node's pods could all leave now, with room to go to and with no outage. Only a simulation of
/// its drain can tell, and the simulator is built on this crate.
pub type HarmlessnessTest = fn(&ClusterView<'_>, &Name, &DrainOptions) -> bool;

pub struct Idle {
    queue: WorkQueue,
    is_harmless: HarmlessnessTest,
    options: IdleOptions,
    /// Since when each node has been idle, by UID. A new leader waits again.
    since: HashMap<Name, Timestamp>,
    /// The nodes that could not be emptied, by UID.
    failed: HashMap<Name, RetryAfter>,
    looked: Timestamp,
    /// The first doubt, once it has been told.
    told: Option<String>,
}

impl Controller for Idle {
    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let Context { view, .. } = *context;
        let now = view.now;
        if PACE.after(self.looked) > now {
            outbox.wake_by(PACE.after(self.looked));
            return;
        }
        self.looked = now;
        let demand = Demand::in_cluster(view.cluster);
        let is_open = |node: &&Node| {
            self.options.selector.matches(&node.meta.labels)
                && node.ready
                && view.leaving_marker(node).is_none()
        };
        let open: Vec<_> = view.cluster.all::<Node>().filter(is_open).collect();
        let idle = open.iter().filter(|node| demand.is_idle(&node.meta.name)).map(|node| &node.meta.uid);
        self.since = idle.map(|uid| (uid.clone(), self.since.get(uid).copied().unwrap_or(now))).collect();
        if self.told.as_ref() != demand.doubts.first() {
            self.told = demand.doubts.first().cloned();
            let warning = self.told.iter().zip(&open).map(|(doubt, node)| {
                Event::warning(
                    node.key(),
                    Reason::IdleUnknown,
                    format!("no node counts as idle, since {doubt}"),
                )
            });
            outbox.tell(warning);
        }

        let drains: Vec<_> =
            view.cluster.all::<NodeDrain>().filter(|drain| drain.meta.labels.has(keys::IDLE)).collect();
        let is_settled =
            drains.iter().all(|drain| drain.meta.deleted.is_none() && phase(drain) == NodePhase::Drained);
        let mut action = self.give_back(view, &demand, &drains);
        if action.is_none()
            && is_settled
            && open.len() > self.options.min_nodes
            && !outbox.writes.is_busy_with(|action| action.key.kind == Kind::NodeDrain)
            && node_drain::unavailable(view, &[]).is_empty()
        {
            action = self.release(view, &demand, open, outbox);
        }
        self.queue.extend(action.as_ref().map(|action| action.key.clone()));
        self.queue
            .work(outbox, now, |key: &Key| Reconciled::from(action.take_if(|action| action.key == *key)));
    }
}

impl Idle {
    pub fn new(options: IdleOptions, is_harmless: HarmlessnessTest) -> Self {
        Self {
            is_harmless,
            queue: WorkQueue::default(),
            options,
            since: HashMap::new(),
            failed: HashMap::new(),
            looked: Timestamp::MIN,
            told: None,
        }
    }

    fn release<'a>(
        &self,
        view: &ClusterView<'a>,
        demand: &Demand<'_>,
        mut open: Vec<&'a Node>,
        outbox: &mut Outbox,
    ) -> Option<Action> {
        let ClusterView { cluster, now, .. } = *view;
        let calm_at = cluster
            .unscheduled_pods()
            .filter(|pod| !pod.belongs_to_node())
            .map(|pod| FRESH.after(pod.meta.created))
            .max();
        open.retain(|node| {
            let Some(since) = self.since.get(&node.meta.uid) else { return false };
            let retry = self.failed.get(&node.meta.uid).map(|retry| retry.time);
            let due =
                [calm_at, retry].into_iter().flatten().fold(self.options.after.after(*since), Timestamp::max);
            if due > now {
                outbox.wake_by(due);
            }
            due <= now
        });
        let movers = |node: &Node| {
            cluster.pods_on(&node.meta.name).filter(|pod| pod.is_active() && !pod.belongs_to_node()).count()
        };
        open.sort_by_cached_key(|node| (movers(node), Reverse(node.meta.created)));
        // It would be given back at once.
        let is_wanted = |node: &'a Node| {
            homeless(view, demand, Some(&node.meta.name))
                .iter()
                .any(|pod| Placement::new(view, []).fits_once_uncordoned(pod, node, Vec::new()))
        };
        let mut candidates = open.into_iter().filter(|node| !must_stay(view, node) && !is_wanted(node));
        let node = candidates.find(|node| (self.is_harmless)(view, &node.meta.name, &self.options.drain))?;

        let (api, name) = (Kind::NodeDrain.api(), &node.meta.name);
        let meta = Meta { name: generated_name("idle-", name), ..Meta::default() };
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.meta.uid});
        let reason = format!("idle for {}", self.options.after);
        let object = json!({
            "apiVersion": api.version, "kind": api.name, "spec": {"nodeNames": [name], "reason": reason},
            "metadata": {"name": meta.name, "labels": {keys::IDLE: "true"}, "ownerReferences": [owner]},
        });
        let event = Event::normal(
            node.key(),
            Reason::IdleNodeReleased,
            format!("it has been {reason}, so NodeDrain {} empties it", meta.name),
        );
        Some(
            Action::on(ActionKind::Created, Kind::NodeDrain, &meta, Write::Create(object))
                .with_events([event]),
        )
    }

    fn give_back(
        &mut self,
        view: &ClusterView<'_>,
        demand: &Demand<'_>,
        drains: &[&NodeDrain],
    ) -> Option<Action> {
        let cluster = view.cluster;
        // A node that is on its way back may be all that the waiting pods need.
        let is_returning = drains.iter().any(|drain| drain.meta.deleted.is_some());
        let homeless =
            if is_returning || drains.is_empty() { Vec::new() } else { homeless(view, demand, None) };
        drains.iter().filter(|drain| drain.meta.deleted.is_none()).find_map(|drain| {
            let node = cluster.node(&drain.status.nodes.first()?.name)?;
            let is_drained = phase(drain) == NodePhase::Drained;
            let placement = Placement::new(view, []);
            let cause = if let Some(holder) = cluster
                .pods_on(&node.meta.name)
                .find_map(|pod| demand.holder(pod))
                .filter(|_| demand.doubts.is_empty())
            {
                format!("{holder} has landed on it")
            } else if let Some(doubt) = demand.doubts.first().filter(|_| !is_drained) {
                doubt.clone()
            } else if let Some(pod) =
                homeless.iter().find(|pod| placement.fits_once_uncordoned(pod, node, Vec::new()))
            {
                format!("{} is waiting, and fits on it", pod.reference())
            } else if phase(drain) == NodePhase::Queued
                && !node_drain::unavailable(view, &drain.status.nodes).is_empty()
            {
                "another node has become unavailable".to_owned()
            } else if matches!(phase(drain), NodePhase::Blocked | NodePhase::Stopped)
                || is_drained && !node.cordoned
            {
                let failures = self
                    .failed
                    .get(&node.meta.uid)
                    .filter(|it| it.time <= view.now)
                    .map_or(0, |it| it.failures);
                self.failed.insert(node.meta.uid.clone(), RetryAfter::following(failures, view.now));
                "it could not be emptied, or someone uncordoned it".to_owned()
            } else {
                return None;
            };
            let event = Event::normal(
                node.key(),
                Reason::IdleNodeReturned,
                format!("it is given back, since {cause}"),
            );
            Some(
                Action::on(ActionKind::Deleted, Kind::NodeDrain, &drain.meta, Write::Delete)
                    .with_events([event]),
            )
        })
    }
}

fn phase(drain: &NodeDrain) -> NodePhase {
    drain.status.nodes.first().map(|node| node.phase).unwrap_or_default()
}

fn must_stay(view: &ClusterView<'_>, node: &Node) -> bool {
    let (cluster, meta) = (view.cluster, &node.meta);
    let is_off_limits = |pod: &Pod| {
        !pod.belongs_to_node() && cluster.get("", &pod.meta.namespace).is_none_or(Namespace::is_disabled)
    };
    node.is_control_plane()
        || node.is_skipped()
        || [keys::SCALE_DOWN_DISABLED, keys::DO_NOT_DISRUPT]
            .iter()
            .any(|key| meta.annotations.is(key, "true") && !node.our_switches().any(|ours| ours == *key))
        || !view.need(Kind::Volume, Scope::All)
        || !cluster.local_volumes_on(node).is_empty()
        || cluster.pods_on(&meta.name).any(is_off_limits)
}

/// The pending demand for which no open node has room.
fn homeless<'a>(view: &ClusterView<'a>, demand: &Demand<'_>, leaving: Option<&Name>) -> Vec<&'a Pod> {
    let mut placement = Placement::new(view, leaving);
    let pending =
        view.cluster.unscheduled_pods().filter(|pod| pod.is_unschedulable() && demand.holder(pod).is_some());
    let finds_none = |pod: &&'a Pod| {
        let room = placement.find(pod, Old::Running);
        placement.commit(pod, &room);
        // Where we cannot tell, the scheduler's word stands.
        matches!(room, Room::None(_) | Room::Unknown(_, None)) || pod.needs.unpredictable.is_some()
    };
    pending.filter(finds_none).collect()
}
