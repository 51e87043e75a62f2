//! Sorts a step's requests, and the moves in flight, by workload.

use std::collections::BTreeMap;
use std::rc::Rc;

use decant_model::marks::{Cause, Surge};
use decant_model::objects::{Object, Pod, Workload};
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use foldhash::HashSet;

use super::orders::{MoveRequest, Orders};

/// What a step must see to in one workload.
#[derive(Default)]
pub(super) struct WorkloadOrders<'a> {
    /// Its pods that carry one of our marks.
    pub marked: Vec<&'a Pod>,
    /// Its workload if that records a surge, and ReplicaSets to which the record was copied.
    pub surging: Vec<&'a Workload>,
    /// At most one for each pod.
    pub requests: Vec<MoveRequest<'a>>,
    /// The UIDs of the pods whose moves are to end.
    given_up: HashSet<&'a Name>,
}

impl<'a> WorkloadOrders<'a> {
    /// One for each workload that the orders concern, with that workload's pods.
    pub fn all(view: &ClusterView<'a>, orders: &Orders<'a>) -> Vec<(Rc<WorkloadPods<'a>>, Self)> {
        let cluster = view.cluster;
        let mut by_workload = BTreeMap::<&Name, Self>::new();
        for object in cluster.marked() {
            match object {
                Object::Pod(pod) => {
                    by_workload.entry(WorkloadPods::id_of(cluster, pod)).or_default().marked.push(pod)
                }
                Object::Workload(workload) if workload.meta.annotations.has(keys::SCALE) => {
                    let above = workload.meta.controller.as_ref().filter(|_| workload.inherits_annotations());
                    let id = above.map_or(&workload.meta.uid, |owner| &owner.uid);
                    by_workload.entry(id).or_default().surging.push(workload);
                }
                _ => {}
            }
        }
        // Where several want one pod moved, a drain of our own has the last word.
        let (drains, others): (Vec<_>, Vec<_>) =
            orders.requests.iter().partition(|it| it.cause == Cause::Drain);
        for request in drains.into_iter().chain(others.into_iter().filter(|it| !orders.gives_up(it.pod))) {
            let own = by_workload.entry(WorkloadPods::id_of(cluster, request.pod)).or_default();
            if own.request_for(request.pod).is_none() {
                own.requests.push(request.clone());
            }
        }
        let concerned = by_workload.into_values().filter(|own| own.is_ordered(orders));
        concerned.filter_map(|own| own.with_pods(view, orders)).collect()
    }

    fn is_ordered(&self, orders: &Orders<'_>) -> bool {
        let watches_pod = |pod: &&Pod| orders.watches(&pod.meta.namespace, &pod.node_name());
        let watches_surge = |workload: &&Workload| {
            let node = Surge::on(&workload.meta).map(|surge| surge.node).unwrap_or_default();
            orders.watches(&workload.meta.namespace, &node)
        };
        !self.requests.is_empty()
            || self.marked.iter().any(watches_pod)
            || self.surging.iter().any(watches_surge)
    }

    fn with_pods(
        mut self,
        view: &ClusterView<'a>,
        orders: &Orders<'_>,
    ) -> Option<(Rc<WorkloadPods<'a>>, Self)> {
        let any_pod = self.marked.first().copied().or(self.requests.first().map(|request| request.pod));
        let replicas = match any_pod {
            Some(pod) => view.workload_pods(pod),
            None => {
                let workload = self.surging.first()?;
                let above = workload.meta.controller.as_deref().filter(|_| workload.inherits_annotations());
                let owner = above.cloned().unwrap_or_else(|| workload.as_owner());
                Rc::new(WorkloadPods::under(view.cluster, &workload.meta.namespace, &owner, view.now))
            }
        };
        let given_up =
            replicas.pods.iter().filter(|pod| orders.gives_up(pod) && self.request_for(pod).is_none());
        self.given_up = given_up.map(|pod| &pod.meta.uid).collect();
        Some((replicas, self))
    }

    pub fn request_for(&self, pod: &Pod) -> Option<&MoveRequest<'a>> {
        self.requests.iter().find(|request| request.pod.meta.uid == pod.meta.uid)
    }

    /// The request of a drain of our own for this pod.
    pub fn drain_of(&self, pod: &Pod) -> Option<&MoveRequest<'a>> {
        self.request_for(pod).filter(|request| request.cause == Cause::Drain)
    }

    pub fn gives_up(&self, pod: &Pod) -> bool {
        self.given_up.contains(&pod.meta.uid)
    }
}
