//! Questions about how objects relate, answered from the index.

use super::index::NamespaceIndex;
use super::{Cluster, Scope};
use crate::Name;
use crate::labels::{Labels, Selector};
use crate::model::{
    Budget, Claim, EndpointSlice, Kind, Meta, Node, Object, Owner, Pod, Service, Stored, Volume, Workload,
};

impl Cluster {
    pub fn knows(&self, kind: Kind, namespace: &Name) -> bool {
        self.coverage.has(kind, &Scope::namespace(namespace))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.get("", name)
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Node> {
        self.node(pod.node.as_ref()?)
    }

    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.index.pods_by_node.get(node).filter_map(|(namespace, name)| self.get(namespace, name))
    }

    pub fn unscheduled_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods_on("").filter(|pod| pod.is_active())
    }

    /// The claimed volumes on a node's own disks, whether or not a pod uses them.
    pub fn local_volumes_on(&self, node: &Node) -> Vec<&Volume> {
        let labels = &node.meta.labels;
        let names: std::collections::BTreeSet<_> =
            labels.iter().flat_map(|label| self.index.local_volumes.get(label)).collect();
        let volumes = names.into_iter().filter_map(|name| self.get::<Volume>("", name));
        volumes.filter(|it| it.claim.is_some() && it.reaches(node)).collect()
    }

    /// Objects that carry the record of a move, whoever started it.
    pub fn marked(&self) -> impl Iterator<Item = &Object> {
        self.index.marked.iter().filter_map(|key| self.object(key))
    }

    /// Each controller of a custom kind that a pod or a ReplicaSet names, with its namespace.
    pub fn custom_owners(&self) -> impl Iterator<Item = (&Name, &Owner)> {
        let owned = self.index.custom_owned.samples().filter_map(|key| self.object(key)).map(Object::meta);
        owned.filter_map(|meta| Some((&meta.namespace, meta.controller.as_deref()?)))
    }

    /// The owner, if both its name and its UID match.
    pub fn owner(&self, namespace: &str, owner: &Owner) -> Option<&Workload> {
        let kind = owner.workload_kind()?;
        let name = if kind == Kind::CustomOwner { &owner.uid } else { &owner.name };
        self.find(kind, namespace, name)?.as_workload().filter(|workload| workload.meta.uid == owner.uid)
    }

    pub fn controller_of(&self, meta: &Meta) -> Option<&Workload> {
        self.owner(&meta.namespace, meta.controller.as_ref()?)
    }

    /// The pod's controller, or that controller's own if it is a ReplicaSet that has one.
    pub fn top_owner<'a>(&'a self, pod: &'a Pod) -> Option<&'a Owner> {
        let replica_set = self.controller_of(&pod.meta).filter(|owner| owner.kind() == Kind::ReplicaSet);
        replica_set.and_then(|it| it.meta.controller.as_deref()).or(pod.meta.controller.as_deref())
    }

    pub fn pods_owned_by(&self, namespace: &str, uid: &str) -> Vec<&Pod> {
        self.resolve(namespace, |index| index.pods_by_owner.get(uid))
    }

    pub fn replica_sets_owned_by(&self, namespace: &str, uid: &str) -> Vec<&Workload> {
        let names =
            self.index.namespaces.get(namespace).into_iter().flat_map(|it| it.replica_sets_by_owner.get(uid));
        names.filter_map(|name| self.find(Kind::ReplicaSet, namespace, name)?.as_workload()).collect()
    }

    pub fn pods_matching(&self, namespace: &str, selector: &Selector) -> Vec<&Pod> {
        let Some(index) = self.index.namespaces.get(namespace) else { return Vec::new() };
        let labels = |(key, values): (&Name, &[Name])| -> std::collections::BTreeSet<_> {
            values.iter().map(|value| (key.clone(), value.clone())).collect()
        };
        let rarest = (selector.anchors().map(labels))
            .min_by_key(|labels| labels.iter().map(|label| index.pods_by_label.count(label)).sum::<usize>());
        let mut pods: Vec<&Pod> = match &rarest {
            Some(labels) => {
                self.resolve(namespace, |it| labels.iter().flat_map(|label| it.pods_by_label.get(label)))
            }
            None => self.all_in(namespace).collect(),
        };
        pods.retain(|pod| selector.matches(&pod.meta.labels));
        pods
    }

    pub fn pods_covered_by(&self, budget: &Budget) -> Vec<&Pod> {
        let selector = budget.selector.as_ref();
        selector.map(|selector| self.pods_matching(&budget.meta.namespace, selector)).unwrap_or_default()
    }

    pub fn budgets_selecting(&self, namespace: &str, labels: &Labels) -> Vec<&Budget> {
        let mut budgets: Vec<&Budget> = self.resolve(namespace, |index| index.budgets.candidates(labels));
        budgets.retain(|budget| budget.selects(labels));
        budgets
    }

    pub fn budgets_of(&self, pod: &Pod) -> Vec<&Budget> {
        self.budgets_selecting(&pod.meta.namespace, &pod.meta.labels)
    }

    pub fn services_of(&self, pod: &Pod) -> Vec<&Service> {
        let labels = &pod.meta.labels;
        let mut services: Vec<&Service> =
            self.resolve(&pod.meta.namespace, |index| index.services.candidates(labels));
        services.retain(|service| service.selector.as_ref().is_some_and(|selector| selector.matches(labels)));
        services
    }

    /// A Service that selects the pod, but whose slices do not show it serving.
    pub fn service_awaiting(&self, pod: &Pod) -> Option<&Service> {
        // A deleted Service that a load balancer's finalizer holds gets no more updates to wait for.
        self.services_of(pod).into_iter().filter(|service| service.meta.deleted.is_none()).find(|service| {
            let slices: Vec<&EndpointSlice> =
                self.resolve(&pod.meta.namespace, |index| index.slices_by_service.get(&service.meta.name));
            !slices.iter().any(|slice| slice.serves(&pod.meta.uid))
        })
    }

    /// The volumes bound to the pod's claims, as far as both are known.
    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Volume> {
        let claims = pod.claims.iter().filter_map(|name| self.get::<Claim>(&pod.meta.namespace, name));
        claims.filter_map(|claim| self.get("", claim.volume.as_ref()?))
    }

    fn resolve<'a, T: Stored, I: IntoIterator<Item = &'a Name>>(
        &'a self,
        namespace: &str,
        names: impl FnOnce(&'a NamespaceIndex) -> I,
    ) -> Vec<&'a T> {
        let (Some(index), Some(table)) =
            (self.index.namespaces.get(namespace), self.objects[T::KIND as usize].get(namespace))
        else {
            return Vec::new();
        };
        names(index).into_iter().filter_map(|name| T::within(table.get(name)?)).collect()
    }
}
