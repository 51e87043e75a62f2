//! A cluster at one moment, with each answer that has been worked out kept for the next question.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use decant_model::Name;
use decant_model::objects::{Budget, Kind, Node, Owner, Pod};
use decant_model::state::{ClusterState, Scope, Source};
use decant_model::time::Timestamp;
use foldhash::HashMap;

use crate::budget::{BudgetView, SyncFailure};
use crate::workload::WorkloadPods;

pub struct ClusterView<'a> {
    pub cluster: &'a ClusterState,
    pub now: Timestamp,

    leaving_taints: &'a [Name],
    workloads: RefCell<HashMap<Name, Rc<WorkloadPods<'a>>>>,
    budgets: RefCell<HashMap<(&'a Name, &'a Name), Rc<BudgetView<'a>>>>,
    lacking: RefCell<BTreeSet<Source>>,
    unanswered: Cell<usize>,
    waits_for_reads: bool,
}

/// A decision, by whether all that it asked for had been read.
pub enum Decided<T> {
    Final(T),
    /// It asked for something that is still to be read, and must not be acted on.
    Provisional(T),
}

impl<'a> ClusterView<'a> {
    pub fn new(cluster: &'a ClusterState, now: Timestamp) -> Self {
        Self {
            cluster,
            now,

            leaving_taints: &[],
            workloads: RefCell::default(),
            budgets: RefCell::default(),
            lacking: RefCell::default(),
            unanswered: Cell::new(0),
            waits_for_reads: true,
        }
    }

    /// Also takes these taints to mean that a node is leaving.
    pub fn with_leaving_taints(self, leaving_taints: &'a [Name]) -> Self {
        Self { leaving_taints, ..self }
    }

    /// Goes on without what has not been read, as a plan must. It is still listed as lacking.
    pub fn tolerating_gaps(self) -> Self {
        Self { waits_for_reads: false, ..self }
    }

    pub fn leaving_taints(&self) -> &'a [Name] {
        self.leaving_taints
    }

    pub fn leaving_marker<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.leaving_marker(self.leaving_taints)
    }

    /// Whether the pod is bound to a node that is leaving or already gone.
    pub fn is_on_leaving_node(&self, pod: &Pod) -> bool {
        pod.node.is_some() && self.cluster.node_of(pod).is_none_or(|node| self.leaving_marker(node).is_some())
    }

    pub fn workload_pods(&self, pod: &'a Pod) -> Rc<WorkloadPods<'a>> {
        let id = WorkloadPods::id_of(self.cluster, pod).clone();
        let mut workloads = self.workloads.borrow_mut();
        Rc::clone(
            workloads.entry(id).or_insert_with(|| Rc::new(WorkloadPods::of(self.cluster, pod, self.now))),
        )
    }

    pub fn budget(&self, budget: &'a Budget) -> Rc<BudgetView<'a>> {
        let key = (&budget.meta.namespace, &budget.meta.name);
        let counted = Rc::clone(
            self.budgets
                .borrow_mut()
                .entry(key)
                .or_insert_with(|| Rc::new(BudgetView::new(self.cluster, budget, self.now))),
        );
        if let Err(SyncFailure::Unread(kind)) = counted.computed {
            self.lack(kind, Scope::namespace(key.0));
        }
        counted
    }

    /// Whether a source has been read. If not, it is noted for a mirror to fetch or a report to list.
    pub fn need(&self, kind: Kind, scope: Scope) -> bool {
        let known = self.cluster.coverage.has(kind, &scope);
        if !known {
            self.lack(kind, scope);
        }
        known
    }

    fn lack(&self, kind: Kind, scope: Scope) {
        if self.waits_for_reads && !self.cluster.coverage.has_tried(kind, &scope) {
            self.unanswered.set(self.unanswered.get() + 1);
        }
        self.lacking.borrow_mut().insert((kind, scope));
    }

    /// The decision, unless it asked for something that is still to be read.
    pub fn when_read<T>(&self, decide: impl FnOnce() -> T) -> Option<T> {
        match self.deciding(decide) {
            Decided::Final(decision) => Some(decision),
            Decided::Provisional(_) => None,
        }
    }

    /// Makes a decision, and tells whether it stands.
    pub fn deciding<T>(&self, decide: impl FnOnce() -> T) -> Decided<T> {
        let before = self.unanswered.get();
        let decision = decide();
        if self.unanswered.get() == before {
            Decided::Final(decision)
        } else {
            Decided::Provisional(decision)
        }
    }

    /// What decisions asked for and did not get.
    pub fn lacking(&self) -> BTreeSet<Source> {
        self.lacking.borrow().clone()
    }

    /// Asks for what moving this pod depends on, and returns a source without which it must not be moved.
    pub fn need_for(&self, pod: &Pod) -> Option<Source> {
        let cluster = self.cluster;
        let namespace = &pod.meta.namespace;
        let top_owner = cluster.top_owner(pod);
        let owners = [pod.meta.controller.as_deref(), top_owner].into_iter().flatten();
        let unseen_owners = owners.filter(|owner| cluster.owner(namespace, owner).is_none());

        let mut kinds = vec![Kind::Pod, Kind::Budget, Kind::Service];
        kinds.extend(unseen_owners.filter_map(Owner::workload_kind));
        if top_owner.is_some_and(|owner| owner.is("apps", "Deployment")) {
            kinds.push(Kind::ReplicaSet);
        }
        if !cluster.knows(Kind::EndpointSlice, namespace) && !cluster.services_of(pod).is_empty() {
            kinds.push(Kind::EndpointSlice);
        }
        if !pod.claims.is_empty() {
            kinds.extend([Kind::Claim, Kind::Volume]);
        }
        let scope = |kind: Kind| if kind.api().namespaced { Scope::namespace(namespace) } else { Scope::All };
        kinds.retain(|&kind| !self.need(kind, scope(kind)));
        // A custom owner only adds its scale; its pods can be evicted without that.
        let essential = kinds.into_iter().find(|&kind| kind != Kind::CustomOwner && self.waits_for_reads)?;
        Some((essential, scope(essential)))
    }
}
