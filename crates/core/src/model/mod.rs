//! The fields of Kubernetes objects that decisions read, and no others.
//!
//! Equality is what the mirror uses to tell whether an update matters.

mod autoscaler;
mod budget;
mod kind;
mod meta;
mod node;
mod node_drain;
mod pod;
mod scheduling;
mod service;
mod storage;
mod workload;

use std::sync::Arc;

pub use self::autoscaler::*;
pub use self::budget::*;
pub use self::kind::*;
pub use self::meta::*;
pub use self::node::*;
pub use self::node_drain::*;
pub use self::pod::*;
pub use self::scheduling::*;
pub use self::service::*;
pub use self::storage::*;
pub use self::workload::*;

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
            $($name(Arc<$name>)),*
        }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    Self::Workload(workload) => &workload.meta,
                    Self::Autoscaler(autoscaler) => &autoscaler.meta,
                    $(Self::$name(object) => &object.meta),*
                }
            }

            pub fn kind(&self) -> Kind {
                match self {
                    Self::Workload(workload) => workload.kind(),
                    Self::Autoscaler(autoscaler) => autoscaler.kind(),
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
    Namespace,
    Budget,
    Service,
    EndpointSlice,
    Claim,
    Volume,
    Attachment,
    StorageClass,
    Quota,
    ScaleUp,
    Scaler,
    NodeDrain,
    DaemonSet,
    Job,
    ConfigMap
);

impl From<Workload> for Object {
    fn from(workload: Workload) -> Self {
        Self::Workload(Arc::new(workload))
    }
}

impl Object {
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
