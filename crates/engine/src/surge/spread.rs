//! Restores the spread that the operator's handovers have cost in someone else's drain.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::marks::Cause;
use decant_model::objects::Node;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use foldhash::HashSet;

use super::consent::SurgeOptions;
use crate::controller::Context;
use crate::moves::Orders;
use crate::outbox::Outbox;
use crate::rebalancer::{Rebalancer, Terms};

/// Long enough for a node to be patched and come back, which may be what brings the room.
const MEMORY: Period = Period::seconds(60 * 60);

#[derive(Default)]
pub(super) struct SpreadKeeper {
    rebalancer: Rebalancer,
    /// By node.
    drains: BTreeMap<Name, Drain>,
}

struct Drain {
    last_request: Timestamp,
    /// The UIDs of the pods that have been counted.
    pods: HashSet<Name>,
}

impl SpreadKeeper {
    /// `orders` holds this step's requests.
    pub fn order_moves<'a>(
        &mut self,
        view: &ClusterView<'a>,
        options: &SurgeOptions,
        orders: &mut Orders<'a>,
    ) {
        // An autoscaler taints its nodes. It packs pods on purpose, and would only be fought.
        let is_drained_by_hand =
            |node: &&Node| node.cordoned && node.leaving_taint(view.leaving_taints()).is_none();
        for request in orders.requests().filter(|it| matches!(it.cause, Cause::Marker(_) | Cause::Eviction)) {
            let pod = request.pod;
            let Some(node) = view.cluster.node_of(pod).filter(is_drained_by_hand) else { continue };
            let new = || Drain { last_request: view.now, pods: HashSet::default() };
            let drain = self.drains.entry(node.meta.name.clone()).or_insert_with(new);
            drain.last_request = view.now;
            if drain.pods.insert(pod.meta.uid.clone()) && self.rebalancer.is_to_keep(view, pod) {
                self.rebalancer.track(&WorkloadPods::object_of(view.cluster, pod), Some(&node.meta.name), 1);
            }
        }
        let SurgeOptions { policy, filters, max_extra_pods, .. } = options;
        let terms = Terms { policy, filters, max_extra_pods: *max_extra_pods, may_start: true };
        self.rebalancer.order_moves(view, &terms, orders);
    }

    pub fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        self.rebalancer.note_progress(context.moves);
        outbox.wake_if_due_later(self.rebalancer.wake_at.unwrap_or_default());
        self.drains.retain(|_, drain| MEMORY.after(drain.last_request) > view.now);
        self.rebalancer
            .forget_restored(view, |name| view.cluster.node(name).is_none_or(|node| !node.cordoned));
        self.rebalancer.forget_after(|name| !self.drains.contains_key(name));
    }
}
