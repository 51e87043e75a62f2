use std::sync::Arc;

use decant_model::Name;
use decant_model::labels::{Labels, Selector};
use decant_model::objects::{self, Kind, Object};
use decant_model::quantity::Amount;
use decant_model::time::Period;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::managers::ManagedMetadata;
use super::meta::Condition;
use super::pod_spec::PodSpec;
use super::shape::{Wire, shapes};

/// `S` is the selector: a ReplicationController's is a bare map of labels.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Workload<S: Default> {
    metadata: ManagedMetadata,
    spec: Spec<S>,
    status: Status,
    /// What a `CustomOwner` stands for.
    stands_for: Option<Type>,
    #[serde(skip_serializing_if = "str::is_empty")]
    spec_hash: Name,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<S> {
    replicas: Option<i32>,
    selector: S,
    template: Option<Template>,
    strategy: Option<Strategy>,
    update_strategy: Option<Strategy>,
    min_ready_seconds: Option<i32>,
    paused: Option<bool>,
    ordinals: Option<Ordinals>,
    pod_management_policy: Option<Name>,
    #[serde(deserialize_with = "super::shape::or_default")]
    volume_claim_templates: Vec<ClaimTemplate>,
}

shapes! {
    struct Type { api_version: Name, kind: Name, resource: Name }
    struct Ordinals { start: i32 }
    struct ClaimTemplate { metadata: Named }
    struct Named { name: Name }
    struct Template { metadata: TemplateMetadata, spec: PodSpec }
    struct TemplateMetadata { labels: Labels }
    struct Strategy { r#type: Name, rolling_update: RollingUpdate }
    struct RollingUpdate { max_surge: Option<Amount>, partition: Option<i32> }
    struct Status {
        observed_generation: Option<i64>,
        conditions: Vec<Condition>,
        update_revision: Option<Name>,
        // An Argo Rollout's.
        abort: Option<bool>,
        phase: Option<Name>,
    }
}

impl Template {
    fn project(mut self) -> Option<objects::Template> {
        self.spec.default_as_a_pod();
        (!self.spec.is_from_early_snapshot()).then(|| objects::Template {
            needs: self.spec.needs(&self.metadata.labels),
            neighbours: self.spec.neighbours(&self.metadata.labels).map(Arc::new),
            claims: self.spec.claims(),
        })
    }
}

impl Status {
    fn degradation(&self) -> Option<&'static str> {
        if self.abort == Some(true) {
            Some("its update was aborted (status.abort)")
        } else {
            (self.phase.as_deref() == Some("Degraded")).then_some("its status.phase is Degraded")
        }
    }
}

impl<S: Default + Serialize + DeserializeOwned + Into<Selector>> Wire for Workload<S> {
    fn project(self, kind: Kind) -> Object {
        let Self { metadata, spec, status, stands_for, spec_hash } = self;
        let own_type = || Type {
            api_version: kind.api().version.into(),
            kind: kind.name().into(),
            resource: kind.api().resource.into(),
        };
        let Type { api_version, kind: kind_name, resource } =
            stands_for.filter(|_| kind == Kind::CustomOwner).unwrap_or_else(own_type);
        let strategy = spec.strategy.unwrap_or_default();
        let rolls = kind == Kind::Deployment && strategy.r#type != "Recreate";
        let failure = Condition::find(&status.conditions, "ReplicaFailure", "True");
        // Old revisions are many, and create nothing.
        let creates_pods = kind != Kind::Deployment && spec.replicas != Some(0);
        objects::Workload {
            api_version,
            kind_name,
            replicas: spec
                .replicas
                .or((kind != Kind::CustomOwner).then_some(1))
                .map(|replicas| replicas.max(0)),
            replicas_manager: metadata.other_manager(|it| &it.spec.replicas).cloned(),
            resource,
            is_ordered: kind == Kind::StatefulSet
                && spec.pod_management_policy.as_deref() != Some("Parallel"),
            first_ordinal: spec.ordinals.map_or(0, |ordinals| ordinals.start),
            claim_templates: spec.volume_claim_templates.into_iter().map(|it| it.metadata.name).collect(),
            selector: spec.selector.into(),
            template_labels: spec
                .template
                .as_ref()
                .map(|it| it.metadata.labels.clone())
                .filter(|it| !it.is_empty()),
            template_node: spec.template.as_ref().and_then(|it| it.spec.node_name.clone()),
            template: spec.template.filter(|_| creates_pods).and_then(Template::project).map(Arc::new),
            revision: status.update_revision.clone(),
            partition: spec.update_strategy.and_then(|it| it.rolling_update.partition).unwrap_or(0),
            degradation: status.degradation(),
            observed: status.observed_generation.unwrap_or(0) >= metadata.common.generation.unwrap_or(0),
            paused: spec.paused.unwrap_or(false),
            min_ready: Period::seconds(spec.min_ready_seconds.unwrap_or(0).try_into().unwrap_or(0)),
            max_surge: rolls.then(|| strategy.rolling_update.max_surge.unwrap_or(Amount::Percent(25))),
            create_failure: failure.map(|it| it.message.clone().unwrap_or_default()),
            spec_hash,
            meta: metadata.common.into(),
        }
        .into()
    }

    fn spec_hash(&mut self) -> Option<&mut Name> {
        Some(&mut self.spec_hash)
    }

    fn trim(&mut self) {
        self.status.conditions.retain(|condition| condition.r#type == "ReplicaFailure");
        if let Some(template) = &mut self.spec.template {
            template.spec.default_as_a_pod();
            template.spec.trim();
        }
    }
}
