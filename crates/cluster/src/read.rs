//! Reads a cluster once, with lists alone.

use decant_model::Name;
use decant_model::objects::Kind;
use decant_model::state::{ClusterState, Scope, Source};
use futures::{StreamExt, stream};

use crate::api::{self, Api, ApiError};
use crate::owners::{self, Resolver};
use crate::wire::Codec;

/// Every kind that a plan can depend on. Custom owners come last, since the others say which there are.
pub const PLANNED: [Kind; 26] = [
    Kind::Node,
    Kind::Namespace,
    Kind::Pod,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::ReplicationController,
    Kind::DaemonSet,
    Kind::Job,
    Kind::Budget,
    Kind::Service,
    Kind::EndpointSlice,
    Kind::Claim,
    Kind::Volume,
    Kind::Attachment,
    Kind::Quota,
    Kind::LimitRange,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::ServiceAccount,
    Kind::DeviceClass,
    Kind::MutatingWebhooks,
    Kind::ValidatingWebhooks,
    Kind::Hpa,
    Kind::ScaledObject,
    Kind::CustomOwner,
];

/// What is forbidden is left out of the cluster's coverage. An empty namespace means all of them.
pub async fn once(api: &Api, kinds: &[Kind], namespace: &Name) -> Result<ClusterState, ApiError> {
    let cluster = std::cell::RefCell::new(ClusterState::default());
    let source =
        |kind: Kind| (kind, if kind.api().namespaced { Scope::namespace(namespace) } else { Scope::All });
    let list = |source: Source| {
        let cluster = &cluster;
        async move {
            let store =
                |page: Vec<_>| page.into_iter().for_each(|object| drop(cluster.borrow_mut().apply(object)));
            (api.list(source.0, &api::query(&source), store).await.map(drop), source)
        }
    };
    let listed = kinds.iter().copied().filter(|kind| *kind != Kind::CustomOwner).map(source);
    let mut results: Vec<_> = stream::iter(listed).map(list).buffer_unordered(4).collect().await;
    let mut cluster = cluster.into_inner();
    if kinds.contains(&Kind::CustomOwner) {
        let (kind, scope) = source(Kind::CustomOwner);
        let (found, result) = custom_owners(api, &cluster, &scope).await;
        for json in found {
            cluster.apply((Codec::of(kind).object)(kind, &json.to_string())?);
        }
        results.push((result, (kind, scope)));
    }
    for (result, source) in results {
        // Only the operator needs its CRDs.
        let is_not_installed = matches!(source.0, Kind::NodeDrain | Kind::MaintenancePolicy)
            && result.as_ref().is_err_and(|it| it.code() == Some(404));
        cluster.coverage.record(source, if is_not_installed { Ok(()) } else { tolerate_denial(result)? });
    }
    Ok(cluster)
}

/// Those that could be read, and the first failure.
pub(crate) async fn custom_owners(
    api: &Api,
    cluster: &ClusterState,
    scope: &Scope,
) -> (Vec<serde_json::Value>, Result<(), ApiError>) {
    let (mut resolver, mut found, mut result) = (Resolver::default(), Vec::new(), Ok(()));
    for (namespace, owner) in owners::referenced(cluster, scope).into_values() {
        let outcome = resolver.resolve(api, &namespace, &owner).await.map(|json| found.push(json));
        result = result.and(outcome);
    }
    (found, result)
}

/// Turns a denial into a gap to report. Any other failure stays an error.
pub(crate) fn tolerate_denial(result: Result<(), ApiError>) -> Result<Result<(), String>, ApiError> {
    match result {
        Err(error) if error.is_denial() => Ok(Err(error.to_string())),
        other => other.map(Ok),
    }
}
