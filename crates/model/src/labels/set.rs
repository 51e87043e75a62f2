use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Name;

/// Labels or annotations, sorted by key. Equal sets can share one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(pub(crate) Arc<[(Name, Name)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|own| own == value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same set with this key changed, or removed if there is no value.
    pub fn with(&self, key: &str, value: Option<Name>) -> Self {
        let others = self.iter().filter(|(own, _)| own != key).cloned();
        others.chain(value.map(|value| (key.into(), value))).collect()
    }

    pub fn contains_all(&self, other: &Self) -> bool {
        other.iter().all(|(key, value)| self.is(key, value))
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect::<BTreeMap<_, _>>().into()
    }
}

impl From<BTreeMap<Name, Name>> for Labels {
    fn from(sorted: BTreeMap<Name, Name>) -> Self {
        if sorted.is_empty() { Self::default() } else { Self(sorted.into_iter().collect()) }
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<BTreeMap<Name, Name>>::deserialize(deserializer)?.unwrap_or_default().into())
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (key, value)))
    }
}
