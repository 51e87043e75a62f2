//! Look-ups that would otherwise be scans.

use std::collections::{BTreeSet, HashMap};

use super::MultiMap;
use crate::labels::SelectorIndex;
use crate::model::{Key, Kind, Object};
use crate::{Name, keys, marks};

#[derive(Debug, Default)]
pub(super) struct Index {
    pub namespaces: HashMap<Name, NamespaceIndex>,
    /// Namespace and name of the pods bound to each node, and of those bound to none under the empty name.
    pub pods_by_node: MultiMap<Name, (Name, Name)>,
    /// Objects that carry the record of a move.
    pub marked: BTreeSet<Key>,
    /// Node-local volumes, by the node labels that they ask for.
    pub local_volumes: MultiMap<(Name, Name), Name>,
    /// The pods and ReplicaSets whose controller is of a custom kind, by its UID.
    pub custom_owned: MultiMap<Name, Key>,
}

/// Names of a namespace's objects, by what they are looked up by.
#[derive(Debug, Default)]
pub(super) struct NamespaceIndex {
    objects: usize,
    pub pods_by_owner: MultiMap<Name, Name>,
    pub pods_by_label: MultiMap<(Name, Name), Name>,
    pub replica_sets_by_owner: MultiMap<Name, Name>,
    pub slices_by_service: MultiMap<Name, Name>,
    pub budgets: SelectorIndex<Name>,
    pub services: SelectorIndex<Name>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edit {
    Add,
    Remove,
}

impl Index {
    pub fn edit(&mut self, edit: Edit, object: &Object) {
        let meta = object.meta();
        let (name, owner) = (&meta.name, meta.controller.as_ref().map(|owner| &owner.uid));
        let local = self.namespaces.entry(meta.namespace.clone()).or_default();
        match object {
            Object::Pod(pod) => {
                edit.file(
                    &mut self.pods_by_node,
                    [&pod.node.clone().unwrap_or_default()],
                    &(meta.namespace.clone(), name.clone()),
                );
                edit.file(&mut local.pods_by_owner, owner, name);
                edit.file(&mut local.pods_by_label, meta.labels.iter(), name);
            }
            Object::Workload(workload) if workload.kind() == Kind::ReplicaSet => {
                edit.file(&mut local.replica_sets_by_owner, owner, name);
            }
            Object::Volume(volume) if volume.node_local => {
                let labels: Vec<_> = volume.affinity.iter().flat_map(|it| it.wanted_labels()).collect();
                edit.file(&mut self.local_volumes, &labels, name);
            }
            Object::EndpointSlice(_) => {
                edit.file(&mut local.slices_by_service, meta.labels.get(keys::SERVICE_NAME), name);
            }
            Object::Budget(budget) => edit.select(&mut local.budgets, budget.selector.as_ref(), name),
            Object::Service(service) => edit.select(&mut local.services, service.selector.as_ref(), name),
            _ => {}
        }
        match edit {
            Edit::Add => local.objects += 1,
            Edit::Remove if local.objects > 1 => local.objects -= 1,
            Edit::Remove => drop(self.namespaces.remove(&meta.namespace)),
        }
        let is_custom =
            meta.controller.as_ref().is_some_and(|it| it.workload_kind() == Some(Kind::CustomOwner));
        if is_custom && matches!(object.kind(), Kind::Pod | Kind::ReplicaSet) {
            edit.file(&mut self.custom_owned, owner, &object.key());
        }
        if marks::is_marked(meta) {
            match edit {
                Edit::Add => self.marked.insert(object.key()),
                Edit::Remove => self.marked.remove(&object.key()),
            };
        }
    }
}

impl Edit {
    fn file<'a, K, V>(self, map: &mut MultiMap<K, V>, keys: impl IntoIterator<Item = &'a K>, value: &V)
    where
        K: std::hash::Hash + Eq + Clone + 'a,
        V: Ord + Clone,
    {
        for key in keys {
            match self {
                Self::Add => map.insert(key.clone(), value.clone()),
                Self::Remove => map.remove(key, value),
            }
        }
    }

    fn select(
        self,
        index: &mut SelectorIndex<Name>,
        selector: Option<&crate::labels::Selector>,
        name: &Name,
    ) {
        match (self, selector) {
            (Self::Add, Some(selector)) => index.insert(selector, name.clone()),
            (Self::Remove, Some(selector)) => index.remove(selector, name),
            (_, None) => {}
        }
    }
}
