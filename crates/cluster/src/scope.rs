//! Loads what work on some nodes depends on, and no more, and checks that the work would be allowed.

use std::collections::BTreeSet;

use decant_engine::drain::DrainOptions;
use decant_model::objects::{Kind, Pod, Stored};
use decant_model::state::{ClusterState, Scope, Source};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::filters;
use decant_rules::view::ClusterView;

use crate::access::{self, AccessError, Permission};
use crate::mirror::Mirror;

/// Follows the sources, and fails unless each of them can be both listed and watched.
pub async fn require(mirror: &Mirror, sources: BTreeSet<Source>) -> Result<(), AccessError> {
    mirror.load(sources.clone()).await?;
    // A denied wide watch leaves narrow ones to try.
    mirror.load(sources.clone()).await?;
    let failures: Vec<_> = mirror.read(|state| {
        let failure = |source: &Source| {
            Some((source.clone(), state.cluster.coverage.failure(source.0, &source.1)?.to_owned()))
        };
        // A custom owner only adds its scale; its pods can be evicted without that.
        sources.iter().filter(|(kind, _)| *kind != Kind::CustomOwner).filter_map(failure).collect()
    });
    let Some((_, message)) = failures.first() else { return Ok(()) };
    access::check(
        mirror.api(),
        failures.iter().flat_map(|(source, _)| Permission::to_follow(source)).collect(),
    )
    .await?;
    Err(crate::api::ApiError::Refused { code: 403, message: message.clone(), causes: Vec::new() }.into())
}

pub async fn prepare_drain(
    mirror: &Mirror,
    nodes: &[Name],
    options: &DrainOptions,
) -> Result<(), AccessError> {
    require(mirror, pods_on(nodes).chain([(Kind::Attachment, Scope::All)]).collect()).await?;
    // Only to warn about local data, so it may be denied.
    mirror.load([(Kind::Volume, Scope::All)]).await?;
    let is_taken = |pod: &&Pod| filters::skip_reason(pod, &options.filters, Timestamp::now()).is_none();
    let pods = |cluster: &ClusterState| {
        nodes.iter().flat_map(|node| cluster.pods_on(node)).filter(is_taken).cloned().collect()
    };
    prepare(mirror, nodes, options.policy.disable_eviction, pods).await
}

pub async fn prepare_restore(mirror: &Mirror, nodes: &[Name]) -> Result<(), AccessError> {
    require(mirror, pods_on(nodes).collect()).await?;
    prepare(mirror, nodes, false, |cluster| cluster.marked().filter_map(Pod::within).cloned().collect()).await
}

fn pods_on(nodes: &[Name]) -> impl Iterator<Item = Source> {
    nodes.iter().map(|node| (Kind::Pod, Scope::Node(node.clone())))
}

async fn prepare(
    mirror: &Mirror,
    nodes: &[Name],
    deletes: bool,
    pods: impl Fn(&ClusterState) -> Vec<Pod>,
) -> Result<(), AccessError> {
    // Each round reveals more: a pod's ReplicaSet, then that one's Deployment.
    let mut asked = BTreeSet::new();
    loop {
        let lacking = mirror.read(|state| {
            let view = ClusterView::new(&state.cluster, Timestamp::now());
            pods(&state.cluster).iter().for_each(|pod| drop(view.need_for(pod)));
            &view.lacking() - &asked
        });
        if lacking.is_empty() {
            break;
        }
        require(mirror, lacking.clone()).await?;
        asked.extend(lacking);
    }

    let patch_node = |node: &Name| Permission {
        name: node.clone(),
        ..Permission::new("patch", Kind::Node, &Name::default())
    };
    let mut needed: BTreeSet<_> = nodes.iter().map(patch_node).collect();
    mirror.read(|state| {
        for pod in pods(&state.cluster) {
            let namespace = &pod.meta.namespace;
            needed.insert(match deletes {
                true => Permission::new("delete", Kind::Pod, namespace),
                false => {
                    Permission { subresource: "eviction", ..Permission::new("create", Kind::Pod, namespace) }
                }
            });
            let workload =
                state.cluster.top_owner(&pod).and_then(|owner| state.cluster.owner(namespace, owner));
            let scaled = workload
                .filter(|it| it.kind() != Kind::CustomOwner && it.meta.annotations.is(keys::SURGE, "scale"));
            if let Some(kind) = scaled.map(|workload| workload.kind()) {
                for (verb, subresource) in [("get", ""), ("patch", ""), ("get", "scale"), ("patch", "scale")]
                {
                    needed.insert(Permission { subresource, ..Permission::new(verb, kind, namespace) });
                }
            } else if workload.is_some_and(|workload| workload.kind() == Kind::Deployment) {
                needed.extend(
                    [("patch", Kind::Pod), ("get", Kind::Deployment)]
                        .map(|(verb, kind)| Permission::new(verb, kind, namespace)),
                );
            }
        }
    });
    access::check(mirror.api(), needed).await
}
