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
    fn covers_pod_creation(&self) -> bool {
        let has = |list: &[Name], wanted: &[&str]| list.iter().any(|it| wanted.contains(&it.as_str()));
        has(&self.api_groups, &["", "*"])
            && has(&self.operations, &["CREATE", "*"])
            && has(&self.resources, &["pods", "pods/*", "*", "*/*"])
            && self.scope.as_deref() != Some("Cluster")
    }
}

impl Webhook {
    fn project(self) -> objects::Webhook {
        let reference =
            |ServiceRef { namespace, name }| ObjectRef { kind: Kind::Service.name().into(), namespace, name };
        objects::Webhook {
            name: self.name,
            service: self.client_config.service.map(reference),
            namespace_selector: self.namespace_selector,
            object_selector: self.object_selector,
            is_conditional: !self.match_conditions.is_empty(),
        }
    }
}

impl Wire for Webhooks {
    fn project(mut self, kind: Kind) -> Object {
        self.trim();
        let on_pod_creation = self.webhooks.into_iter().map(Webhook::project).collect();
        objects::Webhooks { meta: self.metadata.into(), kind, on_pod_creation }.into()
    }

    fn trim(&mut self) {
        self.webhooks.retain(|webhook| {
            webhook.failure_policy.as_deref() != Some("Ignore")
                && webhook.rules.iter().any(Rule::covers_pod_creation)
        });
    }
}
