//! The objects of a cluster, and overlays that change a copy of them at no cost to the original.

use std::sync::Arc;

use itertools::{Either, Itertools};

use super::coverage::{Coverage, Scope, Source};
use super::folding::Folding;
use super::index::Index;
use super::listed::ListedPod;
use super::sharing::Sharing;
use super::table::Table;
use crate::Name;
use crate::objects::{Key, Kind, Object, Pod, Stored};

#[derive(Debug)]
pub struct ClusterState {
    /// All the objects or, in an overlay, those that differ from `base`.
    own: Arc<Layer>,
    base: Option<Arc<Layer>>,
    /// `None` in a copy. That is short-lived, and most of its pods share already.
    sharing: Option<Sharing>,
    pub coverage: Coverage,
    pub folding: Option<Folding>,
}

/// The namespace of a cluster-wide object. Unlike `""` it has a real address, without which glibc's `memcmp` is
/// many times slower on a processor with AVX-512.
static NO_NAMESPACE: Name = Name::new_inline("");

#[derive(Clone, Debug)]
struct Layer {
    /// By kind and namespace.
    tables: [Table<Objects>; Kind::ALL.len()],
    index: Index,
}

impl Default for Layer {
    fn default() -> Self {
        Self { tables: std::array::from_fn(|_| Table::default()), index: Index::default() }
    }
}

/// In an overlay, `None` hides the object of that name in the base.
type Objects = Table<Option<Object>>;

/// The objects of one kind in one namespace.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a> {
    own: Option<&'a Objects>,
    base: Option<&'a Objects>,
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

impl Default for ClusterState {
    fn default() -> Self {
        Self {
            own: Arc::default(),
            base: None,
            sharing: Some(Sharing::default()),
            coverage: Coverage::default(),
            folding: None,
        }
    }
}

impl ClusterState {
    /// A state that reads like this one, and can be changed without changing this one.
    /// It shares every object that it has not changed, so it costs the same for any size of cluster.
    pub fn overlay(&self) -> Self {
        let (own, base) = match &self.base {
            None => (Arc::default(), &self.own),
            Some(base) => (Arc::clone(&self.own), base),
        };
        Self {
            own,
            base: Some(Arc::clone(base)),
            sharing: None,
            coverage: self.coverage.clone(),
            folding: self.folding.clone(),
        }
    }

    /// Makes an overlay a copy in its own right, which reads faster once most of it has changed.
    /// Hide no pod before this, or its room is lost.
    pub fn flatten(&mut self) {
        let Some(base) = self.base.take() else { return };
        let changes = std::mem::replace(&mut self.own, base);
        for (&kind, namespaces) in Kind::ALL.iter().zip(&changes.tables) {
            for (namespace, table) in namespaces.entries() {
                for (name, object) in table.entries() {
                    self.replace(
                        &Key { kind, namespace: namespace.clone(), name: name.clone() },
                        object.clone(),
                    );
                }
            }
        }
    }

    pub fn apply(&mut self, mut object: Object) -> Applied {
        if let Some(sharing) = &mut self.sharing {
            sharing.share(&mut object);
        }
        // Stored even when equal: guarded writes need the newest version.
        match self.replace(&object.key(), Some(object.clone())) {
            None => Applied::Added,
            Some(old) if old == object => Applied::Same,
            Some(old) => Applied::Changed(old),
        }
    }

    pub fn remove(&mut self, key: &Key) -> Option<Object> {
        self.replace(key, None)
    }

    /// Removes a pod from a [folded](Folding) cluster, all but the room that it takes on its node.
    pub fn hide(&mut self, pod: &Pod) {
        if self.remove(&pod.key()).is_some() {
            self.change_load(None, Some(pod));
        }
    }

    /// Stores a pod that is there already, or that was [hidden](Self::hide).
    pub fn reveal(&mut self, pod: Pod) {
        if self.object(&pod.key()).is_none() {
            self.change_load(Some(&pod), None);
        }
        self.apply(pod.into());
    }

    fn change_load(&mut self, gone: Option<&Pod>, come: Option<&Pod>) {
        let base = self.base.as_ref().map(|base| &base.index);
        Arc::make_mut(&mut self.own).index.update_load((gone, come), base);
    }

    /// Puts an object, or nothing, under a key. Returns what was there.
    fn replace(&mut self, key: &Key, new: Option<Object>) -> Option<Object> {
        let own = Arc::make_mut(&mut self.own);
        let base = self.base.as_deref();
        let namespaces = &mut own.tables[key.kind as usize];
        let table = namespaces.get_or_default(&key.namespace);
        let replaced = if new.is_none() && base.is_none() {
            table.remove(&key.name)
        } else {
            table.insert(key.name.clone(), new.clone())
        };
        if table.is_empty() {
            namespaces.remove(&key.namespace);
        }
        let old = replaced.unwrap_or_else(|| base?.table(key.kind, &key.namespace)?.get(&key.name)?.clone());
        own.index.update(key, old.as_ref(), new.as_ref(), base.map(|base| &base.index));
        old
    }

    pub fn object(&self, key: &Key) -> Option<&Object> {
        self.tables(key.kind, &key.namespace).get(&key.name)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.namespaces_with(kind).flat_map(move |namespace| self.objects_in(kind, namespace))
    }

    pub fn objects_in<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.tables(kind, namespace).iter()
    }

    /// The namespaces that hold objects of this kind, in order.
    pub fn namespaces_with(&self, kind: Kind) -> impl Iterator<Item = &Name> {
        let in_base = self.base.iter().flat_map(move |base| base.tables[kind as usize].names());
        self.own.tables[kind as usize].names().merge(in_base).dedup()
    }

    /// What a source has delivered.
    pub fn objects_from(&self, (kind, scope): Source) -> impl Iterator<Item = &Object> {
        match scope {
            Scope::Namespace(namespace) => Either::Left(self.objects_in(kind, &namespace)),
            scope => Either::Right(self.objects(kind).filter(move |object| scope.holds(object))),
        }
    }

    pub fn get<T: Stored>(&self, namespace: &str, name: &str) -> Option<&T> {
        T::within(self.tables(T::KIND, namespace).get(name)?)
    }

    pub fn all<T: Stored>(&self) -> impl Iterator<Item = &T> {
        self.objects(T::KIND).filter_map(T::within)
    }

    pub fn all_in<'a, T: Stored>(&'a self, namespace: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.objects_in(T::KIND, namespace).filter_map(T::within)
    }

    pub(super) fn tables(&self, kind: Kind, namespace: &str) -> Tables<'_> {
        let base = self.base.as_ref().and_then(|base| base.table(kind, namespace));
        Tables { own: self.own.table(kind, namespace), base }
    }

    /// The pods on one of an index's lists, as they are now. `namespace` is that of them all, if they share one.
    pub(super) fn listed_pods<'a, I: Iterator<Item = &'a ListedPod>>(
        &'a self,
        namespace: Option<&str>,
        list: impl Fn(&'a Index) -> I,
    ) -> Vec<&'a Pod> {
        let mut pods = Vec::with_capacity(16);
        let own = list(&self.own.index);
        let Some(base) = &self.base else {
            pods.extend(own.map(|pod| &*pod.0));
            return pods;
        };
        let shared_table = namespace.map(|namespace| self.own.table(Kind::Pod, namespace));
        let is_unchanged = |ListedPod(pod): &&ListedPod| {
            let changed = shared_table.unwrap_or_else(|| self.own.table(Kind::Pod, &pod.meta.namespace));
            changed.is_none_or(|table| table.get(&pod.meta.name).is_none())
        };
        pods.extend(own.merge(list(&base.index).filter(is_unchanged)).map(|pod| &*pod.0));
        pods
    }

    /// The index of each layer, the newest first. An entry of the base may be out of date, so whatever an
    /// index finds must be checked against the object itself.
    pub(super) fn indexes(&self) -> impl Iterator<Item = &Index> {
        std::iter::once(&self.own).chain(&self.base).map(|layer| &layer.index)
    }
}

impl Layer {
    fn table(&self, kind: Kind, namespace: &str) -> Option<&Objects> {
        self.tables[kind as usize].get(if namespace.is_empty() { &NO_NAMESPACE } else { namespace })
    }
}

impl<'a> Tables<'a> {
    pub fn get(self, name: &str) -> Option<&'a Object> {
        let own = self.own.and_then(|table| table.get(name));
        own.or_else(|| self.base?.get(name))?.as_ref()
    }

    /// In order of name.
    fn iter(self) -> impl Iterator<Item = &'a Object> {
        let own = self.own.into_iter().flat_map(Table::names);
        let base = self.base.into_iter().flat_map(Table::names);
        own.merge(base).dedup().filter_map(move |name| self.get(name))
    }
}
