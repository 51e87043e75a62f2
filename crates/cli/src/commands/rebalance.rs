//! `decant rebalance`.

use anyhow::{Result, bail};
use decant_cluster::mirror::Mirror;
use decant_cluster::scope;
use decant_engine::drain::DrainOptions;
use decant_engine::rebalance::Rebalance;
use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef, Pod};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_rules::room::arrivals::InFlight;
use decant_rules::spread::{self, Mover};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use itertools::Itertools;

use super::audit;
use super::reports::print;
use super::task::{mirror_nodes, progress, run as run_task};
use crate::args::{ConnectionArgs, RebalanceArgs};
use crate::exit::Exit;
use crate::render::rebalance::{self, Item, RebalancePlan};

pub async fn run(connection: &ConnectionArgs, args: &RebalanceArgs) -> Result<Exit> {
    let mirror = mirror_nodes(connection).await?;
    let namespace = match args.all_namespaces {
        true => Name::default(),
        false => connection.namespace.as_deref().unwrap_or(mirror.api().default_namespace()).into(),
    };
    // Room can be proven only with every pod of the cluster.
    let owners = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet]
        .map(|kind| (kind, Scope::namespace(&namespace)));
    scope::require(&mirror, owners.into_iter().chain([(Kind::Pod, Scope::All)]).collect()).await?;
    let workloads = mirror.read(|state| choose(&state.cluster, &namespace, &args.workloads))?;
    let options = args.options();
    if args.dry_run {
        return print_plan(connection, &mirror, &workloads, &options, args).await;
    }

    let progress = progress(args.output, connection.reader())?.for_rebalance(workloads.len());
    scope::prepare_rebalance(&mirror, &options.policy, |cluster| pods_of(cluster, &workloads)).await?;
    let drained_by = audit::of_user(mirror.api(), None).await;
    let task = mirror.read(|state| {
        Rebalance::new(&ClusterView::new(&state.cluster, Timestamp::now()), workloads, options)
    });
    run_task(&mirror, task, &drained_by, progress).await
}

/// Those that break a spread constraint, or that an earlier run has left in mid-move.
fn choose(cluster: &ClusterState, namespace: &Name, names: &[Name]) -> Result<Vec<ObjectRef>> {
    let view = ClusterView::new(cluster, Timestamp::now());
    let kinds = [Kind::Deployment, Kind::StatefulSet].into_iter();
    let all = kinds
        .flat_map(|kind| cluster.objects(kind))
        .filter_map(|object| Some(object.as_workload()?.reference()));
    let all = all.filter(|it| namespace.is_empty() || it.namespace == *namespace).collect_vec();
    if let Some(name) = names.iter().find(|name| !all.iter().any(|it| is_named(it, name))) {
        bail!("namespace {namespace} has no Deployment or StatefulSet {name}");
    }
    let needs_it = |workload: &ObjectRef| {
        WorkloadPods::named(cluster, workload, view.now).is_some_and(|replicas| {
            let is_moving = replicas.handovers().iter().any(|(_, mark)| mark.cause.is_for_spread());
            is_moving || spread::breach(&view, &replicas).is_some()
        })
    };
    let is_asked_for =
        |workload: &ObjectRef| names.is_empty() || names.iter().any(|name| is_named(workload, name));
    Ok(all.into_iter().filter(is_asked_for).filter(needs_it).collect())
}

/// As kubectl takes it: `web`, `deploy/web` or `deployment.apps/web`.
fn is_named(workload: &ObjectRef, given: &str) -> bool {
    let Some((kind, name)) = given.split_once('/') else { return workload.name == given };
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "deploy" | "deployment" | "deployments" => Kind::Deployment,
        "sts" | "statefulset" | "statefulsets" => Kind::StatefulSet,
        _ => return false,
    };
    workload.kind == kind.name() && workload.name == name
}

fn pods_of<'c>(cluster: &'c ClusterState, workloads: &[ObjectRef]) -> Vec<&'c Pod> {
    let all = workloads.iter().filter_map(|it| WorkloadPods::named(cluster, it, Timestamp::now()));
    all.flat_map(|replicas| replicas.pods).collect()
}

async fn print_plan(
    connection: &ConnectionArgs,
    mirror: &Mirror,
    workloads: &[ObjectRef],
    options: &DrainOptions,
    args: &RebalanceArgs,
) -> Result<Exit> {
    let item = |view: &ClusterView<'_>, workload: &ObjectRef| {
        let replicas = WorkloadPods::named(view.cluster, workload, view.now)?;
        let mover =
            Mover { policy: &options.policy, filters: &options.filters, in_flight: &InFlight::default() };
        let first_move = spread::pod_to_move(view, &replicas, &mover).map(|pod| pod.meta.name.clone());
        let finding = spread::breach(view, &replicas)?.addressed(&connection.reader(), view.cluster);
        let obstacle = spread::obstacle(view, &replicas, &mover);
        let obstacle = obstacle.map(|it| it.addressed(&connection.reader(), view.cluster));
        Some(Item { workload: workload.clone(), first_move, finding, obstacle })
    };
    let items =
        scope::when_read(mirror, |view| workloads.iter().filter_map(|it| item(view, it)).collect()).await?;
    let plan = RebalancePlan { items };
    print("RebalancePlan", &plan, args.output, |wide| rebalance::text(&plan, wide))?;
    Ok(if plan.items.iter().all(|it| it.first_move.is_some()) { Exit::Done } else { Exit::Blocked })
}
