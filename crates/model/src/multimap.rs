use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashMap;

/// Sorted sets by key. A set goes with its last value, so churn leaves nothing behind.
#[derive(Clone, Debug)]
pub(crate) struct MultiMap<K, V>(HashMap<K, BTreeSet<V>>);

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, V: Ord> MultiMap<K, V> {
    /// It takes the place of an equal value.
    pub fn insert(&mut self, key: K, value: V) {
        self.0.entry(key).or_default().replace(value);
    }

    pub fn remove(&mut self, key: &K, value: &V) {
        if self.0.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
            self.0.remove(key);
        }
    }

    pub fn get<'a, Q: Hash + Eq + ?Sized>(&'a self, key: &Q) -> impl Iterator<Item = &'a V> + use<'a, K, V, Q>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).into_iter().flatten()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One value of each key.
    pub fn samples(&self) -> impl Iterator<Item = &V> {
        self.0.values().filter_map(BTreeSet::first)
    }

    pub fn count(&self, key: &K) -> usize {
        self.0.get(key).map_or(0, BTreeSet::len)
    }
}
