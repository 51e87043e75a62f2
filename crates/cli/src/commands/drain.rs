//! The commands that write: `drain` and `restore`.

use anyhow::Result;
use decant_cluster::mirror::Mirror;
use decant_cluster::scope;
use decant_engine::drain::{Conclusion, DrainOptions, Ended, Restore, Task, refusals};
use decant_engine::drain_command::DrainCommand;
use decant_engine::uninstall::Uninstall;
use decant_model::Name;
use decant_model::objects::{Kind, Pod};
use decant_model::state::{ClusterState, Scope};
use decant_model::text::join;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::harm::jobs;
use decant_rules::leaving::{filters, pod_rules};
use decant_rules::maintenance::pacing;
use decant_rules::remedy::{Reader, Terminal};
use decant_rules::view::ClusterView;
use itertools::Itertools;

use super::audit;
use super::consent::Asker;
use super::task::{mirror_nodes, progress, run, run_until_interrupted};
use crate::args::{ConnectionArgs, DrainArgs, RestoreArgs, spelling};
use crate::exit::Exit;
use crate::log;
use crate::render::kubectl::{self, KubectlLines};

pub async fn drain(connection: &ConnectionArgs, args: DrainArgs) -> Result<Exit> {
    let reader = Reader::Terminal(Terminal { drain: Some(spelling::shown()), ..connection.terminal() });
    let Some(format) = args.output.of_reports() else {
        return drain_as_kubectl(connection, &args, reader).await;
    };
    let progress = progress(format, reader)?;
    let mut started = Timestamp::now();
    let mirror = mirror_nodes(connection).await?;
    let nodes = mirror.read(|state| args.targets.resolve(&state.cluster))?;
    let drained_by = audit::of_user(mirror.api(), args.reason.as_deref()).await;
    let mut options = DrainOptions { drained_by: Some(drained_by.clone()), ..args.options() };
    let mut refused = prepare(&mirror, &nodes, &options).await?;
    let asker =
        Asker { connection, mirror: &mirror, nodes: &nodes, has_downtime: args.policy.has_downtime() };
    while !refused.is_empty() && asker.obtains(&refused, &mut options).await? {
        started = Timestamp::now();
        refused = prepare(&mirror, &nodes, &options).await?;
    }
    let drain = mirror.read(|state| new_drain(&state.cluster, &args, nodes, options, started));
    if !refused.is_empty() {
        mirror.read(|state| progress.refuse(&drain.nodes(), refused, &state.cluster));
        return Ok(Exit::Blocked);
    }
    run(&mirror, drain, &drained_by, progress).await
}

async fn drain_as_kubectl(connection: &ConnectionArgs, args: &DrainArgs, reader: Reader) -> Result<Exit> {
    let started = Timestamp::now();
    let mirror = mirror_nodes(connection).await?;
    let nodes = mirror.read(|state| args.targets.resolve_any(&state.cluster))?;
    if nodes.is_empty() {
        return Ok(Exit::Done);
    }
    let drained_by = audit::of_user(mirror.api(), args.reason.as_deref()).await;
    let options = DrainOptions { drained_by: Some(drained_by.clone()), ..args.options() };
    let refused = prepare(&mirror, &nodes, &options).await?;
    let mut lines = KubectlLines::new(reader.clone(), options.policy.disable_eviction);
    let drain = mirror.read(|state| new_drain(&state.cluster, args, nodes, options, started));
    let (nodes, conclusion) = if refused.is_empty() {
        let conclusion =
            run_until_interrupted(&mirror, drain, &drained_by, &mut lines, &reader, kubectl::to_stderr)
                .await?;
        (lines.nodes().to_vec(), conclusion)
    } else {
        mirror.read(|state| lines.tell_start(&drain.nodes(), &state.cluster));
        (drain.nodes(), Conclusion::new(Ended::Blocked, refused))
    };
    mirror.read(|state| lines.conclude(&nodes, &conclusion, &state.cluster));
    Ok(if conclusion.result == Ended::Blocked { Exit::Error } else { conclusion.result.into() })
}

/// Nodes that are named keep their order.
fn new_drain(
    cluster: &ClusterState,
    args: &DrainArgs,
    mut nodes: Vec<Name>,
    options: DrainOptions,
    started: Timestamp,
) -> DrainCommand {
    if args.targets.selector.is_some() {
        pacing::sort_by_leaders(&ClusterView::new(cluster, started), &mut nodes);
    }
    DrainCommand::new(cluster, nodes, options, started)
}

/// Reads what the drain depends on, and returns the harm that nobody has accepted.
async fn prepare(mirror: &Mirror, nodes: &[Name], options: &DrainOptions) -> Result<Vec<Finding>> {
    scope::prepare_drain(mirror, nodes, options).await?;
    let refused = scope::when_read(mirror, |view| {
        nodes.iter().flat_map(|node| refusals(view, node, options)).collect_vec()
    })
    .await?;
    if refused.is_empty() {
        mirror.read(|state| {
            warn_of_lost_work(&ClusterView::new(&state.cluster, Timestamp::now()), nodes, options)
        });
    }
    Ok(refused)
}

/// It is said before the first eviction, while Ctrl-C can still save the work.
fn warn_of_lost_work(view: &ClusterView<'_>, nodes: &[Name], options: &DrainOptions) {
    let is_evicted = |pod: &&Pod| {
        filters::skip_reason(view, pod, &options.filters).is_none()
            && pod_rules::wait(view, pod, &options.filters, &options.policy).is_none()
    };
    let evicted = nodes.iter().flat_map(|node| view.cluster.pods_on(node)).filter(is_evicted);
    for job in evicted.filter_map(|pod| jobs::interruption(view, pod, &options.policy)).unique() {
        log::warn(&format!("{} is still running, and may lose a pod; {}", job.object, job.remedy.parts().1));
    }
}

pub async fn restore(connection: &ConnectionArgs, args: RestoreArgs) -> Result<Exit> {
    let progress = progress(args.output, connection.reader())?;
    let mirror = mirror_nodes(connection).await?;
    let nodes = if args.all {
        scope::require(&mirror, [(Kind::Pod, Scope::All)].into()).await?;
        let scaled = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet];
        scope::require(&mirror, scaled.map(|kind| (kind, Scope::All)).into()).await?;
        mirror
            .load([Kind::CustomOwner, Kind::Hpa, Kind::ScaledObject].map(|kind| (kind, Scope::All)))
            .await?;
        mirror.read(|state| Restore::marked_nodes(&ClusterView::new(&state.cluster, Timestamp::now())))
    } else {
        mirror.read(|state| args.targets.resolve(&state.cluster))?
    };
    scope::prepare_restore(&mirror, &nodes).await?;
    let drained_by = audit::of_user(mirror.api(), None).await;
    let exit = if args.uninstall {
        mirror.load(Uninstall::KINDS.map(|kind| (kind, Scope::All))).await?;
        // Without its definition, a custom kind has no objects to leave behind.
        let built_in = Uninstall::KINDS.into_iter().filter(|kind| kind.group() != "decant.dev");
        scope::require(&mirror, built_in.map(|kind| (kind, Scope::All)).collect()).await?;
        let task = mirror.read(|state| Uninstall::new(&state.cluster, nodes.clone(), Timestamp::now()));
        run(&mirror, task, &drained_by, progress).await?
    } else {
        let kept = if args.keep_cordons { nodes.clone() } else { Vec::new() };
        run(&mirror, Restore::new(nodes.clone(), kept, Timestamp::now()), &drained_by, progress).await?
    };
    let is_cordoned =
        |name: &&Name| mirror.read(|state| state.cluster.node(name).is_some_and(|node| node.cordoned));
    let cordoned = join(nodes.iter().filter(is_cordoned), ", ");
    if !cordoned.is_empty() {
        kubectl::to_stderr(&format!("Still cordoned: {cordoned}"));
    }
    Ok(exit)
}
