//! What decides whether a pod is created, and with what priority and devices.

use decant_model::Name;
use decant_model::labels::Selector;
use decant_model::objects::{self, Kind, Object, ObjectRef};
use decant_model::quantity::Resources;

use super::meta::{Metadata, Present};
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct PriorityClass {
        metadata: Metadata,
        value: i32,
        preemption_policy: Option<Name>,
        global_default: bool,
    }

    /// A ServiceAccount or a RuntimeClass. All that counts is that it exists.
    pub(super) struct Existing { metadata: Metadata }

    pub(super) struct LimitRange { metadata: Metadata, spec: LimitRangeSpec }
    pub(super) struct LimitRangeSpec { limits: Vec<Limit> }
    pub(super) struct Limit {
        r#type: Name,
        min: Resources,
        max: Resources,
        default: Resources,
        default_request: Resources,
    }

    pub(super) struct DeviceClass { metadata: Metadata, spec: DeviceClassSpec }
    pub(super) struct DeviceClassSpec { extended_resource_name: Option<Name> }

    pub(super) struct Webhooks { metadata: Metadata, webhooks: Vec<Webhook> }
    pub(super) struct Webhook {
        name: Name,
        client_config: ClientConfig,
        rules: Vec<Rule>,
        failure_policy: Option<Name>,
        namespace_selector: Selector,
        object_selector: Selector,
        match_conditions: Vec<Present>,
    }
    pub(super) struct ClientConfig { service: Option<ServiceRef> }
    pub(super) struct ServiceRef { namespace: Name, name: Name }
    pub(super) struct Rule {
        api_groups: Vec<Name>,
        operations: Vec<Name>,
        resources: Vec<Name>,
        scope: Option<Name>,
    }
}

impl Wire for PriorityClass {
    fn project(self, _: Kind) -> Object {
        objects::PriorityClass {
            meta: self.metadata.into(),
            value: self.value,
            may_preempt: self.preemption_policy.as_deref() != Some("Never"),
            is_default: self.global_default,
        }
        .into()
    }
}

impl Wire for Existing {
    fn project(self, kind: Kind) -> Object {
        let meta = self.metadata.into();
        match kind {
            Kind::RuntimeClass => objects::RuntimeClass { meta }.into(),
            _ => objects::ServiceAccount { meta }.into(),
        }
    }
}

impl Wire for LimitRange {
    fn project(self, _: Kind) -> Object {
        let limit =
            self.spec.limits.into_iter().find(|limit| limit.r#type == "Container").unwrap_or_default();
        objects::LimitRange {
            meta: self.metadata.into(),
            min: limit.min,
            max: limit.max,
            default_requests: limit.default_request,
            default_limits: limit.default,
        }
        .into()
    }
}

impl Wire for DeviceClass {
    fn project(self, _: Kind) -> Object {
        objects::DeviceClass { meta: self.metadata.into(), resource: self.spec.extended_resource_name }.into()
    }
}

impl Rule {
    fn covers_creation_of(&self, resources: &[&str]) -> bool {
        let has = |list: &[Name], wanted: &[&str]| list.iter().any(|it| wanted.contains(&it.as_str()));
        has(&self.api_groups, &["", "*"])
            && has(&self.operations, &["CREATE", "*"])
            && has(&self.resources, resources)
            && self.scope.as_deref() != Some("Cluster")
    }
}

impl Webhook {
    fn guards_pod_creation(&self) -> bool {
        self.failure_policy.as_deref() != Some("Ignore")
            && self.rules.iter().any(|rule| rule.covers_creation_of(&["pods", "pods/*", "*", "*/*"]))
    }

    fn guards_evictions(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.covers_creation_of(&["pods/eviction", "*/eviction", "pods/*", "*/*"]))
    }

    fn project(&self) -> objects::Webhook {
        let reference = |service: &ServiceRef| ObjectRef {
            kind: Kind::Service.name().into(),
            namespace: service.namespace.clone(),
            name: service.name.clone(),
        };
        objects::Webhook {
            name: self.name.clone(),
            service: self.client_config.service.as_ref().map(reference),
            namespace_selector: self.namespace_selector.clone(),
            object_selector: self.object_selector.clone(),
            is_conditional: !self.match_conditions.is_empty(),
        }
    }
}

impl Wire for Webhooks {
    fn project(self, kind: Kind) -> Object {
        let those = |test: fn(&Webhook) -> bool| {
            self.webhooks.iter().filter(|it| test(it)).map(Webhook::project).collect()
        };
        let (on_pod_creation, on_eviction) =
            (those(Webhook::guards_pod_creation), those(Webhook::guards_evictions));
        objects::Webhooks { meta: self.metadata.into(), kind, on_pod_creation, on_eviction }.into()
    }

    fn trim(&mut self) {
        self.webhooks.retain(|webhook| webhook.guards_pod_creation() || webhook.guards_evictions());
    }
}
