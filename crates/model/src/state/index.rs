//! Look-ups that would otherwise be scans.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::listed::ListedPod;
use super::load::NodeLoad;
use crate::labels::{Selector, SelectorIndex};
use crate::multimap::MultiMap;
use crate::objects::{Attachment, Budget, Key, Kind, Object, Phase, Pod, Service, Stored, Volume};
use crate::{Name, keys, marks};

/// A namespace and a name.
pub(super) type PodName = (Name, Name);

#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    pub namespaces: HashMap<Name, NamespaceIndex>,
    /// Pods that are bound to no node are under the empty name.
    pub pods_by_node: MultiMap<Name, ListedPod>,
    pub terminating_pods: BTreeSet<PodName>,
    /// An overlay holds the whole load of each node whose load it has changed.
    pub loads: HashMap<Name, NodeLoad>,
    /// Of any pod that has been on a node.
    pub lowest_priority: Option<i32>,
    /// Pods with an anti-affinity that reaches into other namespaces, by what it selects.
    pub repelling_everywhere: SelectorIndex<PodName>,
    /// By a label's key, and then by its value.
    pub nodes_by_label: HashMap<Name, MultiMap<Name, Name>>,
    /// Objects that carry the record of a move.
    pub marked: BTreeSet<Key>,
    /// Owners whose status says that they cannot create a pod.
    pub failing_owners: BTreeSet<Key>,
    /// Node-local volumes, by the node labels that they ask for.
    pub local_volumes: MultiMap<(Name, Name), Name>,
    pub attachments_by_node: MultiMap<Name, Name>,
    /// The pods and ReplicaSets whose controller is of a custom kind, by its UID.
    pub custom_owned: MultiMap<Name, Key>,
}

/// A namespace's objects, or their names, by what they are looked up by.
#[derive(Clone, Debug, Default)]
pub(super) struct NamespaceIndex {
    pub pods_by_owner: MultiMap<Name, ListedPod>,
    pub pods_by_label: MultiMap<(Name, Name), ListedPod>,
    /// Pods with an anti-affinity within this namespace, by what it selects.
    pub repelling: SelectorIndex<Name>,
    pub replica_sets_by_owner: MultiMap<Name, Name>,
    pub slices_by_service: MultiMap<Name, Name>,
    pub budgets: SelectorIndex<Name>,
    pub services: SelectorIndex<Name>,
}

impl NamespaceIndex {
    fn is_empty(&self) -> bool {
        self.pods_by_owner.is_empty()
            && self.pods_by_label.is_empty()
            && self.repelling.is_empty()
            && self.replica_sets_by_owner.is_empty()
            && self.slices_by_service.is_empty()
            && self.budgets.is_empty()
            && self.services.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    Add,
    Remove,
}

/// The edits that take an index from one version of an object to the next. There are none if the field
/// that it is indexed by is the same in both, which is so for most updates.
fn edits<'a, T, F: PartialEq>(
    (old, new): (Option<&'a T>, Option<&'a T>),
    field: impl Fn(&'a T) -> Option<F>,
) -> impl Iterator<Item = (Edit, F)> {
    let old = old.and_then(&field);
    let new = new.and_then(&field);
    let has_changed = old != new;
    let removal = old.map(|value| (Edit::Remove, value));
    let addition = new.map(|value| (Edit::Add, value));
    removal.into_iter().chain(addition).filter(move |_| has_changed)
}

/// An object as it was and as it is now. Either may be absent.
type Versions<'a, T> = (Option<&'a T>, Option<&'a T>);

fn typed<T: Stored>((old, new): Versions<'_, Object>) -> Versions<'_, T> {
    (old.and_then(T::within), new.and_then(T::within))
}

impl Index {
    /// `base` is the index that this one overlays.
    pub fn update(&mut self, key: &Key, old: Option<&Object>, new: Option<&Object>, base: Option<&Self>) {
        let versions = (old, new);
        let name = &key.name;
        match key.kind {
            Kind::Pod => {
                self.list_pod(key, versions);
                self.update_pod(key, typed(versions));
                self.update_load(typed(versions), base);
                self.update_custom_owned(key, versions);
            }
            Kind::ReplicaSet => {
                for (edit, owner) in edits(versions, |set| Some(&set.meta().controller.as_ref()?.uid)) {
                    edit.file(&mut self.namespace(key).replica_sets_by_owner, owner, name);
                }
                self.update_custom_owned(key, versions);
            }
            Kind::Node => {
                for (edit, labels) in edits(versions, |node| Some(&node.meta().labels)) {
                    for (label, value) in labels.iter() {
                        edit.file(self.nodes_by_label.entry(label.clone()).or_default(), value, name);
                    }
                }
            }
            Kind::Volume => {
                let local_affinity = edits(typed::<Volume>(versions), |volume| {
                    volume.affinity.as_ref().filter(|_| volume.node_local)
                });
                for (edit, affinity) in local_affinity {
                    for label in affinity.wanted_labels() {
                        edit.file(&mut self.local_volumes, &label, name);
                    }
                }
            }
            Kind::Attachment => {
                for (edit, node) in edits(typed::<Attachment>(versions), |attachment| Some(&attachment.node))
                {
                    edit.file(&mut self.attachments_by_node, node, name);
                }
            }
            Kind::EndpointSlice => {
                for (edit, service) in edits(versions, |slice| slice.meta().labels.get(keys::SERVICE_NAME)) {
                    edit.file(&mut self.namespace(key).slices_by_service, service, name);
                }
            }
            Kind::Budget => {
                for (edit, selector) in edits(typed::<Budget>(versions), |budget| budget.selector.as_ref()) {
                    edit.select(&mut self.namespace(key).budgets, selector, name);
                }
            }
            Kind::Service => {
                for (edit, selector) in edits(typed::<Service>(versions), |service| service.selector.as_ref())
                {
                    edit.select(&mut self.namespace(key).services, selector, name);
                }
            }
            _ => {}
        }
        for (edit, ()) in edits(versions, |object| marks::is_marked(object.meta()).then_some(())) {
            edit.list(&mut self.marked, key);
        }
        for (edit, _) in edits(versions, |object| object.as_workload()?.create_failure.as_ref()) {
            edit.list(&mut self.failing_owners, key);
        }
        if new.is_none() && self.namespaces.get(&key.namespace).is_some_and(NamespaceIndex::is_empty) {
            self.namespaces.remove(&key.namespace);
        }
    }

    fn namespace(&mut self, key: &Key) -> &mut NamespaceIndex {
        self.namespaces.entry(key.namespace.clone()).or_default()
    }

    /// These lists hold the pod itself, so each new version is filed again.
    fn list_pod(&mut self, key: &Key, (old, new): Versions<'_, Object>) {
        let listed = |object: Option<&Object>| match object? {
            Object::Pod(pod) => Some(ListedPod(Arc::clone(pod))),
            _ => None,
        };
        let (old, new) = (listed(old), listed(new));
        let is_filed_alike =
            old.as_ref().zip(new.as_ref()).is_some_and(|(ListedPod(old), ListedPod(new))| {
                old.node == new.node
                    && old.meta.controller == new.meta.controller
                    && old.meta.labels == new.meta.labels
            });
        let removal = old.filter(|_| !is_filed_alike).map(|pod| (Edit::Remove, pod));
        for (edit, listed) in removal.into_iter().chain(new.map(|pod| (Edit::Add, pod))) {
            let ListedPod(pod) = &listed;
            edit.file(&mut self.pods_by_node, &pod.node_name(), &listed);
            let namespace = self.namespace(key);
            if let Some(owner) = &pod.meta.controller {
                edit.file(&mut namespace.pods_by_owner, &owner.uid, &listed);
            }
            for label in pod.meta.labels.iter() {
                edit.file(&mut namespace.pods_by_label, label, &listed);
            }
        }
    }

    fn update_pod(&mut self, key: &Key, pods: Versions<'_, Pod>) {
        let name = &key.name;
        let full_name = || (key.namespace.clone(), name.clone());
        for (edit, ()) in edits(pods, |pod| pod.is_terminating().then_some(())) {
            edit.list(&mut self.terminating_pods, &full_name());
        }
        for (edit, rules) in edits(pods, |pod| pod.neighbours.as_ref()) {
            for term in &rules.anti_affinity {
                match &term.label_selector {
                    None => {}
                    Some(selector) if term.is_local() => {
                        edit.select(&mut self.namespace(key).repelling, selector, name)
                    }
                    Some(selector) => edit.select(&mut self.repelling_everywhere, selector, &full_name()),
                }
            }
        }
    }

    pub fn update_load(&mut self, pods: Versions<'_, Pod>, base: Option<&Self>) {
        // A terminating pod still holds what it asked for, and a finished one does not.
        let held =
            edits(pods, |pod| (pod.phase != Phase::Finished).then_some((pod.node.as_ref()?, &pod.needs)));
        for (edit, (node, needs)) in held {
            let in_base = || base.and_then(|base| base.loads.get(node)).cloned().unwrap_or_default();
            let load = self.loads.entry(node.clone()).or_insert_with(in_base);
            match edit {
                Edit::Add => {
                    load.add(needs);
                    self.lowest_priority = self.lowest_priority.into_iter().chain([needs.priority]).min();
                }
                Edit::Remove => load.remove(needs),
            }
            if load.pods == 0 && base.is_none() {
                self.loads.remove(node);
            }
        }
    }

    fn update_custom_owned(&mut self, key: &Key, versions: Versions<'_, Object>) {
        for (edit, owner) in edits(versions, |object| object.meta().controller.as_ref()) {
            if owner.workload_kind() == Some(Kind::CustomOwner) {
                edit.file(&mut self.custom_owned, &owner.uid, key);
            }
        }
    }
}

impl Edit {
    fn file<K: std::hash::Hash + Eq + Clone, V: Ord + Clone>(
        self,
        map: &mut MultiMap<K, V>,
        key: &K,
        value: &V,
    ) {
        match self {
            Self::Add => map.insert(key.clone(), value.clone()),
            Self::Remove => map.remove(key, value),
        }
    }

    fn list<V: Ord + Clone>(self, set: &mut BTreeSet<V>, value: &V) {
        match self {
            Self::Add => set.insert(value.clone()),
            Self::Remove => set.remove(value),
        };
    }

    fn select<V: Ord + Clone>(self, index: &mut SelectorIndex<V>, selector: &Selector, value: &V) {
        match self {
            Self::Add => index.insert(selector, value.clone()),
            Self::Remove => index.remove(selector, value),
        }
    }
}
