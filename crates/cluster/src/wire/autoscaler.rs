use decant_model::Name;
use decant_model::objects::{self, Kind, Object, Target};
use serde_json::Value;

use super::meta::Metadata;
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct Autoscaler { metadata: Metadata, spec: Spec }
    /// An HPA has one pair of limits, and a ScaledObject the other.
    pub(super) struct Spec {
        scale_target_ref: Target,
        min_replicas: Option<i32>,
        max_replicas: Option<i32>,
        min_replica_count: Option<i32>,
        max_replica_count: Option<i32>,
    }

    pub(super) struct Scaler { metadata: Metadata, spec: ScalerSpec, status: Value }
    pub(super) struct ScalerSpec { target_kind: Option<Name>, target_name: Option<Name>, suspend: bool }
}

impl Wire for Autoscaler {
    fn project(self, kind: Kind) -> Object {
        const KEDA_DEFAULT_MAX: i32 = 100;
        let Self { metadata, spec } = self;
        let mut target = spec.scale_target_ref;
        if target.kind.is_empty() {
            target.kind = Kind::Deployment.name().into();
        }
        let autoscaler = objects::Autoscaler {
            meta: metadata.into(),
            is_keda: kind == Kind::ScaledObject,
            target,
            min: spec.min_replicas.or(spec.min_replica_count),
            max: spec.max_replicas.or(spec.max_replica_count).unwrap_or(KEDA_DEFAULT_MAX),
        };
        Object::Autoscaler(autoscaler.into())
    }
}

impl Wire for Scaler {
    fn project(self, _: Kind) -> Object {
        let Self { metadata, spec, status } = self;
        let target = spec.target_kind.zip(spec.target_name).map(|(kind, name)| Target { kind, name });
        let generation = metadata.generation.unwrap_or(0);
        objects::Scaler { meta: metadata.into(), generation, target, suspend: spec.suspend, status }.into()
    }
}
