//! How to read the JSON of each kind.

use decant_model::Name;
use decant_model::labels::{Labels, Selector};
use decant_model::objects::{Kind, Object};
use decant_rules::finding::baseline;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::shape::{Wire, drop_absent};
use super::{admission, autoscaler, budget, job, node, pod, pool, service, spec_hash, storage, workload};

/// One page of a list.
#[derive(Debug, Deserialize)]
pub struct Page<T> {
    #[serde(default)]
    pub metadata: PageMetadata,
    #[serde(
        default = "Vec::new",
        deserialize_with = "super::shape::or_default",
        bound = "T: Deserialize<'de>"
    )]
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
            Kind::NodeClaim => Self::new::<node::NodeClaim>(),
            Kind::Namespace => Self::new::<node::Namespace>(),
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::CustomOwner => {
                Self::new::<workload::Workload<Selector>>()
            }
            Kind::ReplicationController => Self::new::<workload::Workload<Labels>>(),
            Kind::Budget => Self::new::<budget::Budget>(),
            Kind::Quota => Self::new::<budget::Quota>(),
            Kind::LimitRange => Self::new::<admission::LimitRange>(),
            Kind::PriorityClass => Self::new::<admission::PriorityClass>(),
            Kind::RuntimeClass | Kind::ServiceAccount => Self::new::<admission::Existing>(),
            Kind::DeviceClass => Self::new::<admission::DeviceClass>(),
            Kind::MutatingWebhooks | Kind::ValidatingWebhooks => Self::new::<admission::Webhooks>(),
            Kind::Service => Self::new::<service::Service>(),
            Kind::EndpointSlice => Self::new::<service::EndpointSlice>(),
            Kind::Claim => Self::new::<storage::Claim>(),
            Kind::Volume => Self::new::<storage::Volume>(),
            Kind::Attachment => Self::new::<storage::Attachment>(),
            Kind::StorageClass => Self::new::<storage::StorageClass>(),
            Kind::NodeDrain => Self::new::<pool::NodeDrain>(),
            Kind::MaintenancePolicy => Self::new::<pool::MaintenancePolicy>(),
            Kind::Job => Self::new::<job::Job>(),
            Kind::DaemonSet => Self::new::<pool::DaemonSet>(),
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
