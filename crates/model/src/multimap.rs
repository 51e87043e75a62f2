use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, btree_set};
use std::hash::Hash;
use std::option;

use foldhash::HashMap;
use itertools::Either;

/// Sorted sets by key. A set goes with its last value, so churn leaves nothing behind.
#[derive(Clone, Debug)]
pub(crate) struct MultiMap<K, V>(HashMap<K, Values<V>>);

/// Most keys have one value, and the smallest tree has room for eleven.
#[derive(Clone, Debug)]
enum Values<V> {
    One(V),
    Many(BTreeSet<V>),
}

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, V: Ord + Clone> MultiMap<K, V> {
    /// It takes the place of an equal value.
    pub fn insert(&mut self, key: K, value: V) {
        match self.0.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(Values::One(value))),
            Entry::Occupied(entry) => entry.into_mut().insert(value),
        }
    }

    pub fn remove(&mut self, key: &K, value: &V) {
        let was_last = match self.0.get_mut(key) {
            None => false,
            Some(Values::One(only)) => only == value,
            Some(Values::Many(values)) => values.remove(value) && values.is_empty(),
        };
        if was_last {
            self.0.remove(key);
        }
    }

    pub fn get<'a, Q: Hash + Eq + ?Sized>(&'a self, key: &Q) -> impl Iterator<Item = &'a V> + use<'a, K, V, Q>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(Either::Left(None.into_iter()), Values::iter)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One value of each key.
    pub fn samples(&self) -> impl Iterator<Item = &V> {
        self.0.values().filter_map(|values| values.iter().next())
    }

    pub fn count(&self, key: &K) -> usize {
        self.0.get(key).map_or(0, |values| values.iter().len())
    }
}

impl<V: Ord + Clone> Values<V> {
    fn insert(&mut self, value: V) {
        match self {
            Self::One(only) if *only == value => *only = value,
            Self::One(only) => *self = Self::Many(BTreeSet::from([only.clone(), value])),
            Self::Many(values) => drop(values.replace(value)),
        }
    }

    fn iter(&self) -> Either<option::IntoIter<&V>, btree_set::Iter<'_, V>> {
        match self {
            Self::One(only) => Either::Left(Some(only).into_iter()),
            Self::Many(values) => Either::Right(values.iter()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use decant_fixtures::seeded;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_takes_the_place_of_an_equal_one() {
        for others in [0, 1] {
            let (old, new) = (Rc::new(7), Rc::new(7));
            let mut map = MultiMap::default();
            (0..others).for_each(|other| map.insert("key", Rc::new(other)));
            map.insert("key", Rc::clone(&old));
            map.insert("key", Rc::clone(&new));
            assert_eq!([&old, &new].map(Rc::strong_count), [1, 2], "beside {others}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn it_holds_what_a_set_of_pairs_holds(edits in prop::collection::vec((any::<bool>(), 0..2u8, 0..3u8), 0..30)) {
            let mut map = MultiMap::default();
            let mut pairs = BTreeSet::new();
            for (is_insertion, key, value) in edits {
                if is_insertion {
                    map.insert(key, value);
                    pairs.insert((key, value));
                } else {
                    map.remove(&key, &value);
                    pairs.remove(&(key, value));
                }
                let expected: Vec<_> = pairs.iter().filter(|pair| pair.0 == key).map(|pair| pair.1).collect();
                prop_assert_eq!(map.count(&key), expected.len());
                prop_assert_eq!(map.get(&key).copied().collect::<Vec<_>>(), expected);
                prop_assert_eq!(map.is_empty(), pairs.is_empty());
            }
        }
    }
}
