//! Loads what work on some nodes depends on, and no more, and checks that the work would be allowed.

use std::collections::BTreeSet;

use decant_engine::drain::DrainOptions;
use decant_model::marks::{RollMark, Turn};
use decant_model::objects::{Kind, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_model::state::{ClusterState, Scope, Source};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::leaving::filters;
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
    Err(crate::api::ApiError::Refused {
        code: 403,
        message: message.clone(),
        causes: Vec::new(),
        retry_after: None,
    }
    .into())
}

pub async fn prepare_drain(
    mirror: &Mirror,
    nodes: &[Name],
    options: &DrainOptions,
) -> Result<(), AccessError> {
    // These only add to what is known, so they may be denied. They are read meanwhile.
    let optional = [Kind::Volume, Kind::PriorityClass, Kind::MutatingWebhooks, Kind::ValidatingWebhooks];
    mirror.follow(optional.map(|kind| (kind, Scope::All)));
    require(mirror, pods_on(nodes).chain([(Kind::Attachment, Scope::All)]).collect()).await?;
    let daemon_sets: Vec<Source> = mirror.read(|state| {
        let daemons =
            nodes.iter().flat_map(|node| state.cluster.pods_on(node)).filter(|pod| pod.belongs_to_node());
        daemons.map(|pod| (Kind::DaemonSet, Scope::namespace(&pod.meta.namespace))).collect()
    });
    mirror.load(daemon_sets).await?;
    // Nearly every move asks for these, and would otherwise begin by waiting for them.
    let quotas: Vec<Source> = mirror.read(|state| {
        let taken = pods_to_move(&state.cluster, nodes, options);
        taken.iter().map(|pod| (Kind::Quota, Scope::namespace(&pod.meta.namespace))).collect()
    });
    mirror.follow(quotas);
    prepare(mirror, nodes, &options.policy, |cluster| pods_to_move(cluster, nodes, options)).await
}

/// The answer to a question, once all that it asks for has been read or denied.
pub async fn when_read<T>(
    mirror: &Mirror,
    question: impl Fn(&ClusterView<'_>) -> T,
) -> Result<T, AccessError> {
    let mut asked = BTreeSet::new();
    loop {
        let (answer, lacking) = mirror.read(|state| {
            let view = ClusterView::new(&state.cluster, Timestamp::now());
            (question(&view), &view.lacking() - &asked)
        });
        if lacking.is_empty() {
            return Ok(answer);
        }
        mirror.load(lacking.clone()).await?;
        asked.extend(lacking);
    }
}

fn pods_to_move<'c>(cluster: &'c ClusterState, nodes: &[Name], options: &DrainOptions) -> Vec<&'c Pod> {
    let view = ClusterView::new(cluster, Timestamp::now());
    let is_taken = |pod: &&Pod| filters::skip_reason(&view, pod, &options.filters).is_none();
    nodes.iter().flat_map(|node| cluster.pods_on(node)).filter(is_taken).collect()
}

pub async fn prepare_restore(mirror: &Mirror, nodes: &[Name]) -> Result<(), AccessError> {
    require(mirror, pods_on(nodes).collect()).await?;
    // A move that restores a spread is on some other node.
    let rebalanced: Vec<Source> = mirror.read(|state| {
        let nodes = nodes.iter().filter_map(|name| state.cluster.node(name));
        let turns = nodes
            .flat_map(|node| Turn::of_drain_on(node).into_iter().chain(RollMark::on(node).map(|it| it.turn)));
        let held = turns.flat_map(|turn| turn.held).filter(|held| held.spread_moves > 0);
        held.map(|held| (Kind::Pod, Scope::namespace(&held.workload.namespace))).collect()
    });
    mirror.load(rebalanced).await?;
    prepare(mirror, nodes, &Policy::default(), |cluster| cluster.marked().filter_map(Pod::within).collect())
        .await
}

/// `pods` picks those that may be moved.
pub async fn prepare_rebalance(
    mirror: &Mirror,
    policy: &Policy,
    pods: impl Fn(&ClusterState) -> Vec<&Pod>,
) -> Result<(), AccessError> {
    prepare(mirror, &[], policy, pods).await
}

fn pods_on(nodes: &[Name]) -> impl Iterator<Item = Source> {
    nodes.iter().map(|node| (Kind::Pod, Scope::Node(node.clone())))
}

async fn prepare(
    mirror: &Mirror,
    nodes: &[Name],
    policy: &Policy,
    pods: impl Fn(&ClusterState) -> Vec<&Pod>,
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

    let autoscalers = mirror.read(|state| {
        let pods = pods(&state.cluster);
        let scaled = pods.iter().filter_map(|pod| scaled_workload(&state.cluster, pod));
        let sources = |workload: &Workload| {
            [Kind::Hpa, Kind::ScaledObject].map(|kind| (kind, Scope::namespace(&workload.meta.namespace)))
        };
        scaled.flat_map(sources).collect::<Vec<_>>()
    });
    // If they may not be read, no count is raised.
    mirror.load(autoscalers).await?;

    let patch_node = |node: &Name| Permission {
        name: node.clone(),
        ..Permission::new("patch", Kind::Node, &Name::default())
    };
    let mut needed: BTreeSet<_> = nodes.iter().map(patch_node).collect();
    mirror.read(|state| {
        for pod in pods(&state.cluster) {
            needed.extend(permissions_to_move(&state.cluster, pod, policy));
        }
    });
    access::check(mirror.api(), needed).await
}

fn scaled_workload<'a>(cluster: &'a ClusterState, pod: &Pod) -> Option<&'a Workload> {
    cluster.workload_of(pod).filter(|workload| workload.meta.annotations.is(keys::SURGE, "scale"))
}

fn permissions_to_move(cluster: &ClusterState, pod: &Pod, policy: &Policy) -> Vec<Permission> {
    let to = |verb, kind| Permission::new(verb, kind, &pod.meta.namespace);
    let removal = if policy.disable_eviction {
        to("delete", Kind::Pod)
    } else {
        Permission { subresource: "eviction", ..to("create", Kind::Pod) }
    };
    let is_handed_over = cluster.workload_of(pod).is_some_and(|workload| workload.kind() == Kind::Deployment);
    let mut needed = vec![removal];
    if let Some(workload) = scaled_workload(cluster, pod) {
        for verb in ["get", "patch"] {
            if workload.kind() != Kind::CustomOwner {
                needed.push(to(verb, workload.kind()));
                needed.push(Permission { subresource: "scale", ..to(verb, workload.kind()) });
            }
            // Its minimum is raised with `patch`, and putting that back takes `get` too.
            needed.extend(
                cluster.autoscalers_of(workload).next().map(|autoscaler| to(verb, autoscaler.kind())),
            );
        }
    } else if is_handed_over && !policy.permits().last_resort {
        // Otherwise a role that lacks these would turn every handover into an outage.
        needed.extend([to("patch", Kind::Pod), to("get", Kind::Deployment)]);
    }
    needed
}
