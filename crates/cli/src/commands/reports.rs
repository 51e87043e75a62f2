//! The commands that only read: `plan`, `status`, `budgets`, `volumes` and `snapshot`.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use decant_cluster::{dump, read};
use decant_model::Name;
use decant_model::objects::{Budget, Kind, Node};
use decant_model::state::{ClusterState, Scope};
use decant_model::text::join;
use decant_model::time::Timestamp;
use decant_rules::budget::report;
use decant_rules::finding;
use decant_rules::stranded::{released_volumes, stranded_claims};
use decant_rules::view::ClusterView;
use decant_sim::plan::{self, Plan};
use serde::Serialize;

use crate::args::{BudgetsArgs, ConnectionArgs, Format, PlanArgs, ReportArgs, VolumesArgs};
use crate::exit::Exit;
use crate::{log, render};

pub async fn plan(connection: &ConnectionArgs, args: &PlanArgs) -> Result<Exit> {
    let (cluster, now) = read_whole(connection, &args.report.files, &[]).await?;
    if args.targets.nodes.is_empty() {
        require_nodes(&cluster)?;
    }
    let groups = match args.all {
        true => cluster.all::<Node>().map(|node| vec![node.meta.name.clone()]).collect(),
        false => vec![args.targets.resolve(&cluster)?],
    };
    let plan = plan::plan(&ClusterView::new(&cluster, now), &groups, &args.options());
    print_plan(connection, plan, cluster, args.report.output, args.all)
}

/// All that a simulation needs, from the files or else from the cluster.
pub(super) async fn read_whole(
    connection: &ConnectionArgs,
    files: &[PathBuf],
    other_kinds: &[Kind],
) -> Result<(ClusterState, Timestamp)> {
    if files.is_empty() {
        Ok((
            read_live(connection, &[other_kinds, &read::PLANNED].concat(), &Name::default()).await?,
            Timestamp::now(),
        ))
    } else {
        from_files(files)
    }
}

pub(super) fn require_nodes(cluster: &ClusterState) -> Result<()> {
    if !cluster.knows(Kind::Node, &Name::default()) {
        let cause = cluster.coverage.failure(Kind::Node, &Scope::All).unwrap_or("the dump holds none");
        bail!("cannot choose nodes: {cause}");
    }
    Ok(())
}

pub(super) fn print_plan(
    connection: &ConnectionArgs,
    mut plan: Plan,
    cluster: ClusterState,
    format: Format,
    rates_all: bool,
) -> Result<Exit> {
    let reader = connection.reader();
    plan.address(&reader, &cluster);
    print("Plan", &plan, format, |wide| render::plan::text(&plan, rates_all, wide, &reader))?;
    let exit = plan.verdict.into();
    // The process is about to end, and freeing a large cluster piece by piece takes a noticeable time.
    std::mem::forget((cluster, plan));
    Ok(exit)
}

pub async fn status(connection: &ConnectionArgs, args: &ReportArgs) -> Result<Exit> {
    let kinds = [&[Kind::NodeDrain, Kind::MaintenancePolicy][..], &read::PLANNED].concat();
    let (cluster, now, _) = load(connection, args, true, &kinds).await?;
    let mut status = decant_sim::status::status(&ClusterView::new(&cluster, now));
    let of_nodes = status.nodes.iter_mut().flat_map(|node| &mut node.findings);
    finding::address(of_nodes.chain(&mut status.findings), &connection.reader(), &cluster);
    for node in &mut status.down {
        node.remedy = node.remedy.addressed(&connection.reader(), &cluster);
    }
    print("Status", &status, args.output, |wide| render::status::text(&status, now, wide))?;
    Ok(status.verdict.into())
}

#[derive(Serialize)]
pub(super) struct List<T> {
    pub unchecked: BTreeSet<String>,
    pub items: Vec<T>,
}

/// The cluster or the dump, and the one namespace to report on, if there is one.
async fn load(
    connection: &ConnectionArgs,
    report: &ReportArgs,
    all_namespaces: bool,
    kinds: &[Kind],
) -> Result<(ClusterState, Timestamp, Option<Name>)> {
    let named = connection.namespace.as_deref().filter(|_| !all_namespaces).map(Name::from);
    if !report.files.is_empty() {
        let (cluster, now) = from_files(&report.files)?;
        return Ok((cluster, now, named));
    }
    let api = connection.api().await?;
    let namespace = named.or_else(|| (!all_namespaces).then(|| api.default_namespace().into()));
    Ok((
        read_live(connection, kinds, &namespace.clone().unwrap_or_default()).await?,
        Timestamp::now(),
        namespace,
    ))
}

pub async fn volumes(connection: &ConnectionArgs, args: VolumesArgs) -> Result<Exit> {
    const KINDS: [Kind; 7] = [
        Kind::Node,
        Kind::Volume,
        Kind::Pod,
        Kind::Claim,
        Kind::StatefulSet,
        Kind::Namespace,
        Kind::StorageClass,
    ];
    let (mut cluster, now, namespace) = load(connection, &args.report, args.all_namespaces, &KINDS).await?;
    let scope = namespace.clone().unwrap_or_default();
    let (known, unknown): (Vec<_>, Vec<_>) = KINDS.into_iter().partition(|kind| cluster.knows(*kind, &scope));
    // A report on one namespace counts only that one against the cluster's limit.
    known.into_iter().for_each(|kind| _ = cluster.coverage.record((kind, Scope::All), Ok(())));
    let stranded =
        stranded_claims(&cluster).into_iter().map(|it| it.report(&cluster, args.limits.limits(), now));
    let mut items: Vec<_> = stranded.chain(released_volumes(&cluster)).collect();
    items.retain(|item| scope.is_empty() || item.namespace == scope);
    finding::address(items.iter_mut().flat_map(|item| &mut item.findings), &connection.reader(), &cluster);
    let list = List { unchecked: unknown.iter().map(Kind::to_string).collect(), items };
    print("VolumeList", &list, args.report.output, |wide| {
        render::volumes::text(&list.items, &list.unchecked, namespace.as_ref(), wide)
    })?;
    Ok(if list.unchecked.is_empty() { Exit::Done } else { Exit::Unknown })
}

pub async fn budgets(connection: &ConnectionArgs, args: BudgetsArgs) -> Result<Exit> {
    let kinds: Vec<_> = read::PLANNED
        .into_iter()
        .filter(|it| it.is_workload() || matches!(it, Kind::Pod | Kind::Budget | Kind::Claim | Kind::Volume))
        .collect();
    let (cluster, now, namespace) = load(connection, &args.report, args.all_namespaces, &kinds).await?;
    if !args.report.files.is_empty() && !cluster.knows(Kind::Pod, &Name::default()) {
        let lint = connection.reader().decant("lint -f FILE");
        log::warn(&format!("the files hold no pods, so little can be told; for manifests, use `{lint}`"));
    }
    let view = ClusterView::new(&cluster, now);
    view.need(Kind::Budget, Scope::namespace(&namespace.clone().unwrap_or_default()));
    let chosen =
        cluster.all::<Budget>().filter(|it| namespace.as_ref().is_none_or(|only| it.meta.namespace == *only));
    let mut items: Vec<_> = chosen.map(|it| report::report(&view, it)).collect();
    finding::address(items.iter_mut().flat_map(|item| &mut item.findings), &connection.reader(), &cluster);
    let list = List { unchecked: view.lacking().iter().map(|(kind, _)| kind.to_string()).collect(), items };
    print("BudgetList", &list, args.report.output, |wide| {
        render::budgets::text(&list.items, &list.unchecked, namespace.as_ref(), wide)
    })?;
    Ok(if list.unchecked.is_empty() { Exit::Done } else { Exit::Unknown })
}

pub async fn snapshot(connection: &ConnectionArgs) -> Result<Exit> {
    let api = connection.api().await?;
    let forbidden = dump::write_snapshot(&api, &mut BufWriter::new(std::io::stdout().lock())).await?;
    if !forbidden.is_empty() {
        log::warn(&format!("left out, since you may not read them: {}", join(forbidden, ", ")));
    }
    Ok(Exit::Done)
}

/// A report lists what it could not read. This says that the cause is the user's role.
pub(super) async fn read_live(
    connection: &ConnectionArgs,
    kinds: &[Kind],
    namespace: &Name,
) -> Result<ClusterState> {
    let cluster = read::once(&connection.api().await?, kinds, namespace).await?;
    let is_forbidden =
        |kind: &&Kind| cluster.coverage.failure(**kind, &Scope::namespace(namespace)).is_some();
    let forbidden = join(kinds.iter().filter(is_forbidden), ", ");
    if !forbidden.is_empty() {
        log::warn(&format!("you are forbidden to read {forbidden}"));
    }
    Ok(cluster)
}

/// A snapshot is judged as of the moment it was taken.
fn from_files(files: &[PathBuf]) -> Result<(ClusterState, Timestamp)> {
    let dump = dump::read(files, &[])?;
    Ok((dump.cluster, dump.taken_at.unwrap_or_else(Timestamp::now)))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document<'a, T> {
    pub api_version: &'static str,
    pub kind: &'static str,
    #[serde(flatten)]
    pub report: &'a T,
}

pub(super) fn print(
    kind: &'static str,
    report: &impl Serialize,
    format: Format,
    text: impl FnOnce(bool) -> String,
) -> Result<()> {
    let document = Document { api_version: render::API_VERSION, kind, report };
    let mut out = BufWriter::new(std::io::stdout().lock());
    match format {
        Format::Table | Format::Wide => {
            anstream::stdout().write_all(text(format == Format::Wide).as_bytes())?
        }
        Format::Json => {
            serde_json::to_writer_pretty(&mut out, &document).map_err(std::io::Error::from)?;
            writeln!(out)?;
        }
        Format::Yaml => out.write_all(serde_saphyr::to_string(&document)?.as_bytes())?,
    }
    Ok(out.flush()?)
}
