//! The indexed state of a cluster: what a mirror keeps current, or a dump fills once.

mod coverage;
mod index;
mod multimap;
mod queries;
mod sharing;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::coverage::{Coverage, Scope, Source};
use self::index::{Edit, Index};
pub(crate) use self::multimap::MultiMap;
use self::sharing::Sharing;
use crate::Name;
use crate::model::{Key, Kind, Object, Stored};

#[derive(Debug, Default)]
pub struct Cluster {
    /// By kind, namespace and name.
    objects: [BTreeMap<Name, BTreeMap<Name, Object>>; Kind::ALL.len()],
    index: Index,
    sharing: Sharing,
    pub coverage: Coverage,
}

/// What storing an object did.
#[derive(Debug, PartialEq)]
pub enum Applied {
    Added,
    /// With the object as it was.
    Changed(Object),
    /// Nothing that a decision reads differs.
    Same,
}

impl Cluster {
    pub fn apply(&mut self, mut object: Object) -> Applied {
        if let Object::Pod(pod) = &mut object {
            self.sharing.share(Arc::make_mut(pod));
        }
        let key = object.key();
        let table = self.objects[key.kind as usize].entry(key.namespace).or_default();
        // Stored even when equal: guarded writes need the newest version.
        let applied = match table.insert(key.name, object.clone()) {
            Some(old) if old == object => return Applied::Same,
            Some(old) => {
                self.index.edit(Edit::Remove, &old);
                Applied::Changed(old)
            }
            None => Applied::Added,
        };
        self.index.edit(Edit::Add, &object);
        applied
    }

    pub fn remove(&mut self, key: &Key) -> Option<Object> {
        let namespaces = &mut self.objects[key.kind as usize];
        let table = namespaces.get_mut(&key.namespace)?;
        let old = table.remove(&key.name)?;
        if table.is_empty() {
            namespaces.remove(&key.namespace);
        }
        self.index.edit(Edit::Remove, &old);
        Some(old)
    }

    pub fn object(&self, key: &Key) -> Option<&Object> {
        self.find(key.kind, &key.namespace, &key.name)
    }

    fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.objects[kind as usize].get(namespace)?.get(name)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects[kind as usize].values().flat_map(BTreeMap::values)
    }

    pub fn objects_in<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.objects[kind as usize].get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    /// The keys of what a source has delivered.
    pub fn keys(&self, (kind, scope): &Source) -> Vec<Key> {
        match scope {
            Scope::Namespace(namespace) => self.objects_in(*kind, namespace).map(Object::key).collect(),
            _ => self.objects(*kind).filter(|object| scope.holds(object)).map(Object::key).collect(),
        }
    }

    pub fn get<T: Stored>(&self, namespace: &str, name: &str) -> Option<&T> {
        T::within(self.find(T::KIND, namespace, name)?)
    }

    pub fn all<T: Stored>(&self) -> impl Iterator<Item = &T> {
        self.objects(T::KIND).filter_map(T::within)
    }

    pub fn all_in<'a, T: Stored>(&'a self, namespace: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.objects_in(T::KIND, namespace).filter_map(T::within)
    }
}

#[cfg(test)]
mod tests;
