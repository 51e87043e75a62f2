use decant_model::Name;
use decant_model::labels::Labels;
use decant_model::objects::{self, Kind, Object};

use super::meta::Metadata;
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct Service { metadata: Metadata, spec: Spec }
    pub(super) struct Spec {
        r#type: Name,
        selector: Labels,
        publish_not_ready_addresses: Option<bool>,
        internal_traffic_policy: Option<Name>,
        external_traffic_policy: Option<Name>,
    }

    pub(super) struct EndpointSlice { metadata: Metadata, endpoints: Vec<Endpoint> }
    pub(super) struct Endpoint { target_ref: TargetRef, conditions: Conditions }
    pub(super) struct TargetRef { uid: Name }
    pub(super) struct Conditions { serving: Option<bool>, terminating: Option<bool> }
}

impl Wire for Service {
    fn project(self, _: Kind) -> Object {
        let has_slices = self.spec.r#type != "ExternalName" && !self.spec.selector.is_empty();
        let traffic_policies = [&self.spec.internal_traffic_policy, &self.spec.external_traffic_policy];
        objects::Service {
            meta: self.metadata.into(),
            publishes_unready: self.spec.publish_not_ready_addresses == Some(true),
            has_local_traffic: traffic_policies.iter().any(|policy| policy.as_deref() == Some("Local")),
            selector: has_slices.then(|| self.spec.selector.into()),
        }
        .into()
    }
}

impl Wire for EndpointSlice {
    fn project(self, _: Kind) -> Object {
        // `ready` is no guide: `publishNotReadyAddresses` forces it.
        let serves = |Endpoint { conditions, .. }: &Endpoint| {
            conditions.serving != Some(false) && conditions.terminating != Some(true)
        };
        let serving = self.endpoints.into_iter().filter(serves).map(|it| it.target_ref.uid).collect();
        objects::EndpointSlice { meta: self.metadata.into(), serving }.into()
    }
}
