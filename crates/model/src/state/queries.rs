//! Questions about how objects relate, answered from the index. Every answer is in order of name.

use itertools::Itertools;

use super::coverage::Scope;
use super::index::{Index, NamespaceIndex, PodName};
use super::listed::ListedPod;
use super::load::NodeLoad;
use super::store::ClusterState;
use crate::labels::{Labels, Selector};
use crate::multimap::MultiMap;
use crate::objects::{
    Attachment, Autoscaler, Budget, Claim, EndpointSlice, Job, Kind, Meta, Node, Object, ObjectRef, Owner,
    Pod, Service, Stored, Volume, Workload,
};
use crate::{Name, keys, marks};

impl ClusterState {
    pub fn knows(&self, kind: Kind, namespace: &Name) -> bool {
        self.coverage.has(kind, &Scope::namespace(namespace))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.get("", name)
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Node> {
        self.node(pod.node.as_ref()?)
    }

    /// Each value that some node has, or has had, for this label, in no order and perhaps twice.
    pub fn node_label_values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Name> {
        self.indexes().filter_map(move |index| index.nodes_by_label.get(key)).flat_map(MultiMap::keys)
    }

    pub fn nodes_labelled<'a>(&'a self, key: &str, value: &str) -> impl Iterator<Item = &'a Node> {
        let by_value = self.indexes().filter_map(move |index| index.nodes_by_label.get(key));
        let names = by_value.map(move |nodes| nodes.get(value)).kmerge().dedup();
        names.filter_map(|name| self.node(name)).filter(move |node| node.meta.labels.is(key, value))
    }

    /// `None` for a node that holds no pods.
    pub fn load_on(&self, node: &str) -> Option<&NodeLoad> {
        self.indexes().find_map(|index| index.loads.get(node))
    }

    /// If not, a pod of this priority has no one to preempt.
    pub fn may_have_priority_below(&self, priority: i32) -> bool {
        self.indexes().filter_map(|index| index.lowest_priority).any(|lowest| lowest < priority)
    }

    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.listed_pods(None, |index| index.pods_by_node.get(node)).into_iter()
    }

    pub fn unscheduled_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods_on("").filter(|pod| pod.is_active())
    }

    pub fn terminating_pods(&self) -> impl Iterator<Item = &Pod> {
        self.find_pods(|index| index.terminating_pods.iter()).into_iter().filter(|pod| pod.is_terminating())
    }

    /// Every pod whose anti-affinity could select this one, among few whose cannot.
    pub fn pods_repelling(&self, pod: &Pod) -> Vec<&Pod> {
        let labels = &pod.meta.labels;
        let mut pods: Vec<&Pod> = self.find(&pod.meta.namespace, |index| index.repelling.candidates(labels));
        pods.extend(self.find_pods(|index| index.repelling_everywhere.candidates(labels)));
        pods
    }

    /// The claimed volumes on a node's own disks, whether or not a pod uses them.
    pub fn local_volumes_on(&self, node: &Node) -> Vec<&Volume> {
        let labels = || node.meta.labels.iter();
        let names =
            self.indexes().flat_map(|index| labels().flat_map(|label| index.local_volumes.get(label)));
        let volumes = in_order(names).filter_map(|name| self.get::<Volume>("", name));
        volumes.filter(|volume| volume.claim.is_some() && volume.reaches(node)).collect()
    }

    pub fn attachments_on(&self, node: &str) -> Vec<&Attachment> {
        let names = self.indexes().flat_map(|index| index.attachments_by_node.get(node));
        let attachments = in_order(names).filter_map(|name| self.get::<Attachment>("", name));
        attachments.filter(|attachment| attachment.node == node).collect()
    }

    /// Objects that carry the record of a move, whoever started it.
    pub fn marked(&self) -> impl Iterator<Item = &Object> {
        let keys = in_order(self.indexes().flat_map(|index| &index.marked));
        keys.filter_map(|key| self.object(key)).filter(|object| marks::is_marked(object.meta()))
    }

    /// Why each owner that cannot create a pod says that it cannot.
    pub fn create_failures(&self) -> impl Iterator<Item = &Name> {
        let keys = in_order(self.indexes().flat_map(|index| &index.failing_owners));
        keys.filter_map(|key| self.object(key)?.as_workload()?.create_failure.as_ref())
    }

    /// The object that a finding or a status names.
    pub fn named(&self, reference: &ObjectRef) -> Option<&Object> {
        let ObjectRef { kind, namespace, name } = reference;
        let built_in = Kind::ALL.iter().find(|known| known.name() == kind);
        // A custom kind may have the name of a built-in one.
        built_in.and_then(|kind| self.tables(*kind, namespace).get(name)).or_else(|| {
            let is_it =
                |object: &&Object| object.as_workload().is_some_and(|it| it.reference() == *reference);
            self.objects_in(Kind::CustomOwner, namespace).find(is_it)
        })
    }

    /// Each controller of a custom kind that a pod or a ReplicaSet names, with its namespace.
    pub fn custom_owners(&self) -> impl Iterator<Item = (&Name, &Owner)> {
        let keys = in_order(self.indexes().flat_map(|index| index.custom_owned.samples()));
        let owned = keys.filter_map(|key| self.object(key)).map(Object::meta);
        owned.filter_map(|meta| Some((&meta.namespace, meta.controller.as_deref()?)))
    }

    /// The owner, if both its name and its UID match.
    pub fn owner(&self, namespace: &str, owner: &Owner) -> Option<&Workload> {
        let kind = owner.workload_kind()?;
        let name = if kind == Kind::CustomOwner { &owner.uid } else { &owner.name };
        let workload = self.tables(kind, namespace).get(name)?.as_workload()?;
        (workload.meta.uid == owner.uid).then_some(workload)
    }

    pub fn controller_of(&self, meta: &Meta) -> Option<&Workload> {
        self.owner(&meta.namespace, meta.controller.as_ref()?)
    }

    /// The pod's controller, or that controller's own if it is a ReplicaSet that has one.
    pub fn top_owner<'a>(&'a self, pod: &'a Pod) -> Option<&'a Owner> {
        let controller = pod.meta.controller.as_deref()?;
        if !controller.is("apps", "ReplicaSet") {
            return Some(controller);
        }
        let above = self.controller_of(&pod.meta).and_then(|set| set.meta.controller.as_deref());
        Some(above.unwrap_or(controller))
    }

    /// The pod's top owner, where that has been read.
    pub fn workload_of(&self, pod: &Pod) -> Option<&Workload> {
        self.owner(&pod.meta.namespace, self.top_owner(pod)?)
    }

    pub fn job_of(&self, pod: &Pod) -> Option<&Job> {
        let owner = pod.meta.controller.as_ref().filter(|owner| owner.is_job())?;
        self.get::<Job>(&pod.meta.namespace, &owner.name).filter(|job| job.meta.uid == owner.uid)
    }

    pub fn pods_owned_by(&self, namespace: &str, uid: &str) -> Vec<&Pod> {
        self.listed_pods_in(namespace, |index| index.pods_by_owner.get(uid))
    }

    pub fn replica_sets_owned_by(&self, namespace: &str, uid: &str) -> Vec<&Workload> {
        let names = self.namespace_indexes(namespace).flat_map(|index| index.replica_sets_by_owner.get(uid));
        let tables = self.tables(Kind::ReplicaSet, namespace);
        let sets = in_order(names).filter_map(|name| tables.get(name)?.as_workload());
        sets.filter(|set| set.meta.is_controlled_by(uid)).collect()
    }

    pub fn pods_matching(&self, namespace: &str, selector: &Selector) -> Vec<&Pod> {
        let labels_of = |(key, values): (&Name, &[Name])| -> Vec<_> {
            values.iter().map(|value| (key.clone(), value.clone())).collect()
        };
        let pods_with = |label: &(Name, Name)| -> usize {
            self.namespace_indexes(namespace).map(|index| index.pods_by_label.count(label)).sum()
        };
        let anchors = selector.anchors().map(labels_of);
        let rarest = anchors.min_by_key(|labels| labels.iter().map(pods_with).sum::<usize>());
        let mut pods: Vec<&Pod> = match &rarest {
            Some(labels) => {
                let with = |label| self.listed_pods_in(namespace, |index| index.pods_by_label.get(label));
                match &labels[..] {
                    [label] => with(label),
                    _ => labels.iter().unique().flat_map(with).sorted_by_key(|pod| &pod.meta.name).collect(),
                }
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
        let mut budgets: Vec<&Budget> = self.find(namespace, |index| index.budgets.candidates(labels));
        budgets.retain(|budget| budget.selects(labels));
        budgets
    }

    pub fn budgets_of(&self, pod: &Pod) -> Vec<&Budget> {
        self.budgets_selecting(&pod.meta.namespace, &pod.meta.labels)
    }

    pub fn services_of(&self, pod: &Pod) -> Vec<&Service> {
        let labels = &pod.meta.labels;
        let mut services: Vec<&Service> =
            self.find(&pod.meta.namespace, |index| index.services.candidates(labels));
        services.retain(|service| service.selector.as_ref().is_some_and(|selector| selector.matches(labels)));
        services
    }

    pub fn slices_of(&self, service: &Service) -> Vec<&EndpointSlice> {
        let name = &service.meta.name;
        let mut slices: Vec<&EndpointSlice> =
            self.find(&service.meta.namespace, |index| index.slices_by_service.get(name));
        slices.retain(|slice| slice.meta.labels.is(keys::SERVICE_NAME, name));
        slices
    }

    /// The volumes bound to the pod's claims, as far as both are known.
    pub fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Volume> {
        let claims = pod.claims.iter().filter_map(|name| self.get::<Claim>(&pod.meta.namespace, name));
        claims.filter_map(|claim| self.get("", claim.volume.as_ref()?))
    }

    /// The StatefulSet from whose `volumeClaimTemplates` the pod has this claim.
    pub fn claim_owner(&self, pod: &Pod, claim: &str) -> Option<&Workload> {
        let template = claim.strip_suffix(pod.meta.name.as_str())?.strip_suffix('-')?;
        let set = self.controller_of(&pod.meta).filter(|it| it.kind() == Kind::StatefulSet)?;
        set.claim_templates.iter().any(|it| it == template).then_some(set)
    }

    /// The HPAs and ScaledObjects that target a workload. KEDA overwrites its HPA, so its own object comes first.
    pub fn autoscalers_of<'a>(&'a self, workload: &Workload) -> impl Iterator<Item = &'a Autoscaler> {
        let kinds = [Kind::ScaledObject, Kind::Hpa].into_iter();
        let objects = kinds.flat_map(|kind| self.objects_in(kind, &workload.meta.namespace));
        objects
            .filter_map(Object::as_autoscaler)
            .filter(|autoscaler| autoscaler.target == workload.as_target())
    }

    fn namespace_indexes<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a NamespaceIndex> {
        self.indexes().filter_map(move |index| index.namespaces.get(namespace))
    }

    /// The objects of one namespace that an index names.
    fn find<'a, T: Stored, I: Iterator<Item = &'a Name>>(
        &'a self,
        namespace: &str,
        names: impl Fn(&'a NamespaceIndex) -> I,
    ) -> Vec<&'a T> {
        let tables = self.tables(T::KIND, namespace);
        let names = in_order(self.namespace_indexes(namespace).flat_map(names));
        names.filter_map(|name| T::within(tables.get(name)?)).collect()
    }

    fn listed_pods_in<'a, I: Iterator<Item = &'a ListedPod>>(
        &'a self,
        namespace: &str,
        list: impl Fn(&'a NamespaceIndex) -> I,
    ) -> Vec<&'a Pod> {
        self.listed_pods(Some(namespace), |index| {
            index.namespaces.get(namespace).map(&list).into_iter().flatten()
        })
    }

    /// The pods, of any namespace, that an index names.
    fn find_pods<'a, I: Iterator<Item = &'a PodName>>(
        &'a self,
        names: impl Fn(&'a Index) -> I,
    ) -> Vec<&'a Pod> {
        let names = in_order(self.indexes().flat_map(names));
        names.filter_map(|(namespace, name)| self.get(namespace, name)).collect()
    }
}

/// Two layers can name the same object.
fn in_order<T: Ord>(names: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    names.sorted().dedup()
}
