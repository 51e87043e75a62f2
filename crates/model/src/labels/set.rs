use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Name;

/// Labels or annotations, sorted by key. Equal sets can share one allocation.
#[derive(Clone, Default)]
pub struct Labels {
    pub(crate) pairs: Arc<[(Name, Name)]>,
    /// A place for each pair, in a set that has JSON among its values.
    decoded: Option<Arc<Vec<Decoded>>>,
}

type Decoded = OnceLock<Box<dyn Any + Send + Sync>>;

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.pairs.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    /// The value as `decode` reads it. Decisions ask for the same marks at every step, so JSON is read only once.
    pub(crate) fn decoded<T: Any + Clone + Send + Sync>(
        &self,
        key: &str,
        decode: impl Fn(&str) -> T,
    ) -> Option<T> {
        let (position, (_, text)) = self.pairs.iter().enumerate().find(|(_, (own, _))| own == key)?;
        let place = self.decoded.as_ref().and_then(|places| places.get(position));
        let kept = place.and_then(|place| place.get_or_init(|| Box::new(decode(text))).downcast_ref());
        Some(kept.map_or_else(|| decode(text), T::clone))
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|own| own == value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.pairs.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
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
        if sorted.is_empty() {
            return Self::default();
        }
        let has_json = sorted.values().any(|value| value.starts_with('{'));
        let decoded = has_json.then(|| Arc::new(sorted.keys().map(|_| Decoded::new()).collect()));
        Self { pairs: sorted.into_iter().collect(), decoded }
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pairs, &other.pairs) || self.pairs == other.pairs
    }
}

impl Eq for Labels {}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.pairs.hash(state);
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(key, value)| (key, value))).finish()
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
