//! Admission webhooks that can refuse a new pod, or an eviction.

use super::kind::Kind;
use super::meta::{Meta, ObjectRef};
use crate::Name;
use crate::labels::Selector;

/// A MutatingWebhookConfiguration or a ValidatingWebhookConfiguration.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhooks {
    pub meta: Meta,
    pub kind: Kind,
    /// Only those that are asked about new pods, and whose `failurePolicy` is `Fail`.
    pub on_pod_creation: Vec<Webhook>,
    pub on_eviction: Vec<Webhook>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Webhook {
    pub name: Name,
    /// `None` for one that is called at a URL.
    pub service: Option<ObjectRef>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    /// It has `matchConditions`, which Decant does not evaluate.
    pub is_conditional: bool,
}
