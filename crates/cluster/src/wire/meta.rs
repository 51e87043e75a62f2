//! The parts that every kind has.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use decant_model::labels::Labels;
use decant_model::objects::{Meta, Owner, Version};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shape::shapes;

shapes! {
    pub(crate) struct Metadata {
        name: Name,
        namespace: Option<Name>,
        uid: Name,
        #[serde(skip_serializing)]
        resource_version: Name,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Labels,
        annotations: Option<Annotations>,
        owner_references: Vec<Owner>,
        finalizers: Vec<Name>,
    }

    pub(super) struct Condition {
        r#type: Name,
        status: Name,
        reason: Option<Name>,
        message: Option<Name>,
        last_probe_time: Option<Time>,
        last_transition_time: Option<Time>,
        observed_generation: Option<i64>,
    }
}

impl From<Metadata> for Meta {
    fn from(wire: Metadata) -> Self {
        Self {
            // Objects written by hand have none, and each must still be told from the others.
            uid: match wire.uid.is_empty() {
                true => format!("{}/{}", wire.namespace.as_deref().unwrap_or_default(), wire.name).into(),
                false => wire.uid,
            },
            name: wire.name,
            namespace: wire.namespace.unwrap_or_default(),
            version: Version(wire.resource_version),
            created: wire.creation_timestamp.unwrap_or_default().0,
            deleted: wire.deletion_timestamp.map(|time| time.0),
            labels: wire.labels,
            annotations: wire.annotations.unwrap_or_default().0,
            controller: wire.owner_references.into_iter().find(|owner| owner.controller).map(Arc::new),
        }
    }
}

impl Condition {
    pub fn find<'a>(conditions: &'a [Self], name: &str, status: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == name && condition.status == status)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Name::deserialize(deserializer)?;
        // A huge grace period puts a deletion beyond the last year that can be represented.
        let year = text.split_once('-').and_then(|(year, _)| year.parse::<u64>().ok());
        match text.parse() {
            Ok(time) => Ok(Self(time)),
            Err(_) if year.is_some_and(|year| year >= 9999) => Ok(Self(Timestamp::MAX)),
            Err(_) => {
                Err(serde::de::Error::custom(format!("{text:?} is not a time such as 2026-01-31T12:00:00Z")))
            }
        }
    }
}

/// The annotations that decisions read. The others can be large, and can hold secrets.
#[derive(Default, Serialize)]
pub(crate) struct Annotations(Labels);

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut kept = BTreeMap::<Name, Name>::new();
        while let Some(key) = map.next_key::<Name>()? {
            if keys::is_read(&key) {
                kept.insert(key, map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Self(kept.into()))
    }
}

/// A field whose presence matters and whose content must not be kept.
pub(crate) struct Present;

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl Serialize for Present {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_map(Some(0))?.end()
    }
}
