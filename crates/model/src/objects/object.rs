//! Any object of the model, whatever its kind.

use std::sync::Arc;

use super::autoscaler::{Autoscaler, Scaler};
use super::budget::Budget;
use super::job::Job;
use super::kind::Kind;
use super::maintenance_policy::MaintenancePolicy;
use super::meta::{ConfigMap, Key, Meta, Namespace, ObjectRef};
use super::node::{Node, NodeClaim};
use super::node_drain::NodeDrain;
use super::pod::{Pod, ScaleUp};
use super::scheduling::{DeviceClass, LimitRange, PriorityClass, Quota, RuntimeClass, ServiceAccount};
use super::service::{EndpointSlice, Service};
use super::storage::{Attachment, Claim, StorageClass, Volume};
use super::webhook::Webhooks;
use super::workload::{DaemonSet, Workload};

/// A model type that the cluster holds under one kind.
pub trait Stored: 'static {
    const KIND: Kind;

    fn within(object: &Object) -> Option<&Self>;
    fn meta(&self) -> &Meta;

    fn key(&self) -> Key {
        Key::new(Self::KIND, self.meta())
    }

    fn reference(&self) -> ObjectRef {
        ObjectRef::new(Self::KIND.name(), self.meta())
    }
}

macro_rules! objects {
    ($($name:ident),*) => {
        /// Any object of the model.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object {
            Workload(Arc<Workload>),
            Autoscaler(Arc<Autoscaler>),
            Webhooks(Arc<Webhooks>),
            $($name(Arc<$name>)),*
        }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    Self::Workload(workload) => &workload.meta,
                    Self::Autoscaler(autoscaler) => &autoscaler.meta,
                    Self::Webhooks(webhooks) => &webhooks.meta,
                    $(Self::$name(object) => &object.meta),*
                }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self {
                    Self::Workload(workload) => &mut Arc::make_mut(workload).meta,
                    Self::Autoscaler(autoscaler) => &mut Arc::make_mut(autoscaler).meta,
                    Self::Webhooks(webhooks) => &mut Arc::make_mut(webhooks).meta,
                    $(Self::$name(object) => &mut Arc::make_mut(object).meta),*
                }
            }

            pub fn kind(&self) -> Kind {
                match self {
                    Self::Workload(workload) => workload.kind(),
                    Self::Autoscaler(autoscaler) => autoscaler.kind(),
                    Self::Webhooks(webhooks) => webhooks.kind,
                    $(Self::$name(_) => Kind::$name),*
                }
            }
        }

        $(
            impl From<$name> for Object {
                fn from(object: $name) -> Self {
                    Self::$name(Arc::new(object))
                }
            }

            impl Stored for $name {
                const KIND: Kind = Kind::$name;

                fn within(object: &Object) -> Option<&Self> {
                    if let Object::$name(object) = object { Some(object) } else { None }
                }

                fn meta(&self) -> &Meta {
                    &self.meta
                }
            }
        )*
    };
}

objects!(
    Pod,
    Node,
    NodeClaim,
    Namespace,
    Budget,
    Service,
    EndpointSlice,
    Claim,
    Volume,
    Attachment,
    StorageClass,
    Quota,
    LimitRange,
    PriorityClass,
    RuntimeClass,
    ServiceAccount,
    DeviceClass,
    ScaleUp,
    Scaler,
    NodeDrain,
    MaintenancePolicy,
    DaemonSet,
    Job,
    ConfigMap
);

impl From<Workload> for Object {
    fn from(workload: Workload) -> Self {
        Self::Workload(Arc::new(workload))
    }
}

impl From<Autoscaler> for Object {
    fn from(autoscaler: Autoscaler) -> Self {
        Self::Autoscaler(Arc::new(autoscaler))
    }
}

impl From<Webhooks> for Object {
    fn from(webhooks: Webhooks) -> Self {
        Self::Webhooks(Arc::new(webhooks))
    }
}

impl Object {
    pub fn as_webhooks(&self) -> Option<&Webhooks> {
        if let Self::Webhooks(webhooks) = self { Some(webhooks) } else { None }
    }

    pub fn as_workload(&self) -> Option<&Workload> {
        if let Self::Workload(workload) = self { Some(workload) } else { None }
    }

    pub fn as_autoscaler(&self) -> Option<&Autoscaler> {
        if let Self::Autoscaler(autoscaler) = self { Some(autoscaler) } else { None }
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Workload(workload) => workload.key(),
            _ => Key::new(self.kind(), self.meta()),
        }
    }
}
