//! Values by name.

use std::sync::OnceLock;

use foldhash::HashMap;
use itertools::Itertools;

use crate::Name;

/// Look-ups are most of what a decision does, so this is a hash map. Few tables are ever listed, and those are
/// sorted only then.
#[derive(Clone, Debug)]
pub(super) struct Table<V> {
    values: HashMap<Name, V>,
    sorted_names: OnceLock<Vec<Name>>,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { values: HashMap::default(), sorted_names: OnceLock::new() }
    }
}

impl<V> Table<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        self.values.get(name)
    }

    pub fn get_or_default(&mut self, name: &Name) -> &mut V
    where
        V: Default,
    {
        self.values.entry(name.clone()).or_insert_with(|| {
            self.sorted_names.take();
            V::default()
        })
    }

    pub fn insert(&mut self, name: Name, value: V) -> Option<V> {
        let replaced = self.values.insert(name, value);
        if replaced.is_none() {
            self.sorted_names.take();
        }
        replaced
    }

    pub fn remove(&mut self, name: &str) -> Option<V> {
        self.sorted_names.take();
        self.values.remove(name)
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// In no order.
    pub fn entries(&self) -> impl Iterator<Item = (&Name, &V)> {
        self.values.iter()
    }

    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.sorted_names.get_or_init(|| self.values.keys().cloned().sorted_unstable().collect()).iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_order_as_they_come_and_go() {
        let names = |table: &Table<u8>| table.names().join("");
        let mut table = Table::default();
        table.insert("c".into(), 0);
        assert_eq!(names(&table), "c");
        table.insert("a".into(), 0);
        assert_eq!(names(&table), "ac");
        table.get_or_default(&"b".into());
        assert_eq!(names(&table), "abc");
        table.remove("a");
        assert_eq!(names(&table), "bc");
    }
}
