//! One look at a cluster at one moment, with what it works out kept for the next question.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::Name;
use crate::budget::{BudgetView, SyncFailure};
use crate::cluster::{Cluster, Scope, Source};
use crate::family::Family;
use crate::fit::Capacity;
use crate::model::{Budget, Kind, Node, Pod};
use crate::time::Timestamp;

pub struct Survey<'a> {
    pub cluster: &'a Cluster,
    pub now: Timestamp,
    pub(crate) capacity: Capacity<'a>,
    leaving_taints: &'a [Name],
    families: RefCell<HashMap<Name, Rc<Family<'a>>>>,
    budgets: RefCell<HashMap<(&'a Name, &'a Name), Rc<BudgetView<'a>>>>,
    lacking: RefCell<BTreeSet<Source>>,
    unanswered: Cell<usize>,
}

impl<'a> Survey<'a> {
    pub fn new(cluster: &'a Cluster, now: Timestamp) -> Self {
        Self {
            cluster,
            now,
            capacity: Capacity::new(cluster),
            leaving_taints: &[],
            families: RefCell::default(),
            budgets: RefCell::default(),
            lacking: RefCell::default(),
            unanswered: Cell::new(0),
        }
    }

    /// Also takes these taints to mean that a node is leaving.
    pub fn with_leaving_taints(self, leaving_taints: &'a [Name]) -> Self {
        Self { leaving_taints, ..self }
    }

    pub fn leaving_marker<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.leaving_marker(self.leaving_taints)
    }

    /// Whether the pod is bound to a node that is leaving or already gone.
    pub fn is_on_leaving_node(&self, pod: &Pod) -> bool {
        pod.node.is_some() && self.cluster.node_of(pod).is_none_or(|node| self.leaving_marker(node).is_some())
    }

    pub fn family(&self, pod: &'a Pod) -> Rc<Family<'a>> {
        let id = Family::id_of(self.cluster, pod).clone();
        let mut families = self.families.borrow_mut();
        Rc::clone(families.entry(id).or_insert_with(|| Rc::new(Family::of(self.cluster, pod, self.now))))
    }

    pub fn budget(&self, budget: &'a Budget) -> Rc<BudgetView<'a>> {
        let key = (&budget.meta.namespace, &budget.meta.name);
        let view = Rc::clone(
            self.budgets.borrow_mut().entry(key).or_insert_with(|| Rc::new(BudgetView::new(self, budget))),
        );
        if let Err(SyncFailure::Unread(kind)) = view.computed {
            self.lack(kind, Scope::namespace(key.0));
        }
        view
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
        if !self.cluster.coverage.has_tried(kind, &scope) {
            self.unanswered.set(self.unanswered.get() + 1);
        }
        self.lacking.borrow_mut().insert((kind, scope));
    }

    /// The decision, unless it asked for something that is still to be read.
    pub fn when_read<T>(&self, decide: impl FnOnce() -> T) -> Option<T> {
        let before = self.unanswered.get();
        Some(decide()).filter(|_| self.unanswered.get() == before)
    }

    /// What decisions asked for and did not get.
    pub fn lacking(&self) -> BTreeSet<Source> {
        self.lacking.borrow().clone()
    }

    /// Asks for what moving this pod depends on, and returns a source that is missing.
    pub fn need_for(&self, pod: &Pod) -> Option<Source> {
        let owners = [pod.meta.controller.as_deref(), self.cluster.top_owner(pod)];
        let mut kinds = vec![Kind::Pod, Kind::Budget, Kind::Service];
        let unseen =
            owners.into_iter().flatten().filter(|it| self.cluster.owner(&pod.meta.namespace, it).is_none());
        kinds.extend(unseen.filter_map(|owner| owner.workload_kind()));
        if self.cluster.top_owner(pod).is_some_and(|owner| owner.is("apps", "Deployment")) {
            kinds.push(Kind::ReplicaSet);
        }
        if !self.cluster.services_of(pod).is_empty() {
            kinds.push(Kind::EndpointSlice);
        }
        if !pod.claims.is_empty() {
            kinds.extend([Kind::Claim, Kind::Volume]);
        }
        let scope = |kind: Kind| {
            if kind.api().namespaced { Scope::namespace(&pod.meta.namespace) } else { Scope::All }
        };
        kinds.retain(|&kind| !self.need(kind, scope(kind)));
        // A custom owner only adds its scale; its pods can be evicted without that.
        kinds.into_iter().find(|&kind| kind != Kind::CustomOwner).map(|kind| (kind, scope(kind)))
    }
}
