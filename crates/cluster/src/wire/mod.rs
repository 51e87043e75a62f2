//! Kubernetes objects as they arrive, cut down to the fields that decisions read.
//!
//! Every field has a default and unknown ones are skipped, so no valid object fails to decode. A snapshot
//! is these same types written out again: it cannot hold more than decisions need, or less.

mod autoscaler;
mod budget;
mod managers;
mod meta;
mod node;
mod pod;
mod pod_needs;
mod pool;
mod service;
mod spec_hash;
mod storage;
mod workload;

use decant_core::Name;
use decant_core::idle::baseline;
use decant_core::model::{Kind, Object};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::meta::Metadata;

trait Wire: DeserializeOwned + Serialize {
    fn project(self, kind: Kind) -> Object;

    /// Drops what was decoded only to be looked through.
    fn trim(&mut self) {}

    fn spec_hash(&mut self) -> Option<&mut Name> {
        None
    }
}

/// One page of a list.
#[derive(Debug, Deserialize)]
pub struct Page<T> {
    #[serde(default)]
    pub metadata: PageMetadata,
    #[serde(default = "Vec::new", deserialize_with = "meta::or_default", bound = "T: Deserialize<'de>")]
    pub items: Vec<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: Name,
    pub r#continue: String,
}

/// How to read the JSON of one kind.
pub struct Codec {
    pub object: fn(Kind, &str) -> serde_json::Result<Object>,
    pub page: fn(Kind, &str) -> serde_json::Result<Page<Object>>,
    /// The object with only the fields that are read.
    pub slim: fn(Kind, &str) -> serde_json::Result<Value>,
}

impl Codec {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Pod => Self::new::<pod::Pod>(),
            Kind::Node => Self::new::<node::Node>(),
            Kind::Namespace => Self::new::<node::Namespace>(),
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::CustomOwner => {
                Self::new::<workload::Workload<decant_core::labels::Selector>>()
            }
            Kind::ReplicationController => Self::new::<workload::Workload<decant_core::labels::Labels>>(),
            Kind::Budget => Self::new::<budget::Budget>(),
            Kind::Quota => Self::new::<budget::Quota>(),
            Kind::Service => Self::new::<service::Service>(),
            Kind::EndpointSlice => Self::new::<service::EndpointSlice>(),
            Kind::Claim => Self::new::<storage::Claim>(),
            Kind::Volume => Self::new::<storage::Volume>(),
            Kind::Attachment => Self::new::<storage::Attachment>(),
            Kind::StorageClass => Self::new::<storage::StorageClass>(),
            Kind::NodeDrain => Self::new::<pool::NodeDrain>(),
            Kind::Job | Kind::DaemonSet => Self::new::<pool::Unscaled>(),
            Kind::ConfigMap => Self::new::<pool::ConfigMap>(),
            Kind::ScaleUp => Self::new::<pod::Event>(),
            Kind::Hpa | Kind::ScaledObject => Self::new::<autoscaler::Autoscaler>(),
            Kind::Scaler => Self::new::<autoscaler::Scaler>(),
        }
    }

    fn new<W: Wire>() -> Self {
        Self {
            object: |kind, json| Ok(decode::<W>(kind, json)?.project(kind)),
            page: |kind, json| {
                if baseline::KINDS.contains(&kind) {
                    let Page { metadata, items } = serde_json::from_str::<Page<&RawValue>>(json)?;
                    let items =
                        items.into_iter().map(|item| Ok(decode::<W>(kind, item.get())?.project(kind)));
                    return Ok(Page { metadata, items: items.collect::<serde_json::Result<_>>()? });
                }
                let Page { metadata, items } = serde_json::from_str::<Page<W>>(json)?;
                Ok(Page { metadata, items: items.into_iter().map(|item| item.project(kind)).collect() })
            },
            slim: |kind, json| {
                let mut wire: W = decode(kind, json)?;
                wire.trim();
                let mut value = serde_json::to_value(wire)?;
                drop_absent(&mut value);
                Ok(value)
            },
        }
    }
}

fn decode<W: Wire>(kind: Kind, json: &str) -> serde_json::Result<W> {
    let mut wire: W = serde_json::from_str(json)?;
    if let Some(hash) = wire.spec_hash().filter(|_| baseline::KINDS.contains(&kind)) {
        *hash = spec_hash::of(json)?;
    }
    Ok(wire)
}

/// Removes fields that are `null` or `[]`. `{}` and `""` stay: as a selector or a label they mean something.
pub(crate) fn drop_absent(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty())
            });
            fields.values_mut().for_each(drop_absent);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_absent),
        _ => {}
    }
}

/// Declares structs whose fields are camelCase on the wire, and may each be absent or `null`.
macro_rules! shapes {
    ($($(#[$outer:meta])* $visibility:vis struct $name:ident { $($(#[$inner:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$outer])*
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name {
            $($(#[$inner])* #[serde(deserialize_with = "super::meta::or_default")] pub $field: $type),*
        }
    )*};
}
use shapes;

#[cfg(test)]
mod tests;
