//! The two kinds that limit a namespace's pods: disruption budgets and quotas.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::labels::{Operator, Requirement, Selector};
use decant_model::objects::{self, BudgetCondition, BudgetStatus, Kind, Limit, Object};
use decant_model::quantity::{Amount, Resources};

use super::managers::ManagedMetadata;
use super::meta::{Condition, Metadata, Time};
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct Budget { metadata: ManagedMetadata, spec: Spec, status: Status }
    pub(super) struct Spec {
        selector: Option<Selector>,
        min_available: Option<Amount>,
        max_unavailable: Option<Amount>,
        unhealthy_pod_eviction_policy: Option<Name>,
    }
    pub(super) struct Status {
        observed_generation: i64,
        expected_pods: i32,
        current_healthy: i32,
        desired_healthy: i32,
        disruptions_allowed: i32,
        disrupted_pods: BTreeMap<Name, Time>,
        conditions: Vec<Condition>,
    }

    pub(super) struct Quota { metadata: Metadata, spec: QuotaSpec, status: QuotaStatus }
    pub(super) struct QuotaSpec { hard: Resources, scopes: Vec<Name>, scope_selector: ScopeSelector }
    pub(super) struct ScopeSelector { match_expressions: Vec<Requirement> }
    pub(super) struct QuotaStatus { used: Resources }
}

impl Wire for Budget {
    fn project(self, _: Kind) -> Object {
        let other_writer = self.metadata.other_counter();
        let (metadata, spec, status) = (self.metadata.common, self.spec, self.status);
        let allowed = status.conditions.iter().find(|condition| condition.r#type == "DisruptionAllowed");
        objects::Budget {
            selector: spec.selector,
            limit: (spec
                .max_unavailable
                .map(Limit::MaxUnavailable)
                .or(spec.min_available.map(Limit::MinAvailable)))
            .unwrap_or_default(),
            has_unhealthy_policy: spec.unhealthy_pod_eviction_policy.is_some(),
            always_allows_unhealthy: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
            owner: metadata.owner_references.first().cloned(),
            generation: metadata.generation.unwrap_or(0),
            observed_generation: status.observed_generation,
            stored: BudgetStatus {
                expected_pods: status.expected_pods,
                current_healthy: status.current_healthy,
                desired_healthy: status.desired_healthy,
                disruptions_allowed: status.disruptions_allowed,
                reason: allowed.and_then(|condition| condition.reason.clone()).unwrap_or_default(),
            },
            condition: allowed.map(|it| BudgetCondition {
                holds: it.status == "True",
                since: it.last_transition_time.unwrap_or_default().0,
                message: it.message.clone().unwrap_or_default(),
                observed_generation: it.observed_generation.unwrap_or(0),
            }),
            other_writer,
            disrupted: status.disrupted_pods.into_iter().map(|(pod, time)| (pod, time.0)).collect(),
            meta: metadata.into(),
        }
        .into()
    }
}

impl Wire for Quota {
    fn project(self, _: Kind) -> Object {
        let named = self.spec.scopes.into_iter().map(|key| Requirement {
            key,
            operator: Operator::Exists,
            values: Vec::new(),
        });
        let scopes = named.chain(self.spec.scope_selector.match_expressions).collect();
        objects::Quota { meta: self.metadata.into(), hard: self.spec.hard, used: self.status.used, scopes }
            .into()
    }
}
