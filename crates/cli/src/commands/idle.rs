//! `decant baseline` and `decant idle`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use decant_cluster::customs::CustomKind;
use decant_cluster::dump;
use decant_model::Name;
use decant_model::labels::Selector;
use decant_model::objects::{Kind, Meta, ObjectRef};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_rules::finding::baseline::{self, Baseline, Change};
use decant_rules::room::demand::{self, Demand};
use serde_json::Value;

use super::reports::{List, print, read_live};
use crate::args::{BaselineArgs, BaselineCommand, ConnectionArgs, IdleArgs};
use crate::exit::Exit;
use crate::platform;
use crate::render;

fn exists(connection: &ConnectionArgs) -> String {
    let diff = connection.reader().decant("baseline diff");
    format!("there is a baseline already; `{diff}` compares with it, and --overwrite replaces it")
}

/// The cluster or the dump, with the baseline's ConfigMap unless a file takes its place.
async fn load(connection: &ConnectionArgs, args: &BaselineArgs, kinds: &[Kind]) -> Result<ClusterState> {
    if !args.report.files.is_empty() {
        return Ok(dump::read(&args.report.files, &[])?.cluster);
    }
    let kinds: Vec<_> =
        kinds.iter().copied().chain(args.baseline.is_none().then_some(Kind::ConfigMap)).collect();
    read_live(connection, &kinds, &Name::default()).await
}

fn from_file(path: &Path) -> Result<Baseline, String> {
    let text = dump::read_text(path).map_err(|error| error.to_string())?;
    Baseline::parse(&text).map_err(|error| format!("the baseline in {} is corrupt: {error}", path.display()))
}

fn stored(cluster: &ClusterState, args: &BaselineArgs) -> Result<Option<Baseline>, String> {
    args.baseline.as_ref().map_or_else(|| Baseline::in_cluster(cluster), |path| from_file(path).map(Some))
}

fn required(connection: &ConnectionArgs, cluster: &ClusterState, args: &BaselineArgs) -> Result<Baseline> {
    stored(cluster, args).map_err(|error| anyhow!(error))?.with_context(|| {
        format!("there is no baseline; `{}` makes one", connection.reader().decant("baseline record"))
    })
}

fn is_in(connection: &ConnectionArgs, namespace: &str) -> bool {
    connection.namespace.as_ref().is_none_or(|list| list.split(',').any(|it| it == namespace))
}

fn unread(cluster: &ClusterState) -> BTreeSet<String> {
    baseline::KINDS
        .iter()
        .filter(|kind| !cluster.coverage.has(**kind, &Scope::All))
        .map(Kind::to_string)
        .collect()
}

pub async fn baseline(connection: &ConnectionArgs, command: BaselineCommand) -> Result<Exit> {
    let chooser = |selector: Option<Selector>| {
        move |meta: &Meta| {
            is_in(connection, &meta.namespace) && selector.as_ref().is_none_or(|it| it.matches(&meta.labels))
        }
    };
    let (baseline, args) = match command {
        BaselineCommand::Show(args) => {
            let cluster = if args.baseline.is_some() {
                ClusterState::default()
            } else {
                load(connection, &args, &[]).await?
            };
            (required(connection, &cluster, &args)?, args)
        }
        BaselineCommand::Record { selector, overwrite, common: args } => {
            let cluster = load(connection, &args, &baseline::KINDS).await?;
            if let Some(failure) =
                baseline::KINDS.iter().find_map(|kind| cluster.coverage.failure(*kind, &Scope::All))
            {
                bail!("nothing was recorded: {failure}");
            }
            let is_selected = selector.is_some();
            let baseline = Baseline::record(&cluster, chooser(selector), Timestamp::now());
            // A slip in a flag must not replace a good baseline with less.
            let mut named = connection.namespace.iter().flat_map(|list| list.split(','));
            if let Some(empty) = named.find(|name| baseline.workloads.iter().all(|it| it.namespace != *name))
            {
                bail!("nothing was recorded: no workload was found in namespace {empty:?}");
            }
            if is_selected && baseline.workloads.is_empty() {
                bail!("nothing was recorded: no workload has those labels");
            }
            save(connection, &args, &baseline, overwrite).await?;
            (baseline, args)
        }
        BaselineCommand::Diff { selector, common: args } => {
            let cluster = load(connection, &args, &baseline::KINDS).await?;
            let is_known = |kind: &str| {
                baseline::KINDS.iter().any(|it| it.name() == kind && cluster.knows(*it, &Name::default()))
            };
            let mut items = required(connection, &cluster, &args)?.diff(&cluster, chooser(selector));
            items.retain(|it| {
                is_in(connection, &it.workload.namespace)
                    && (it.change != Change::Went || is_known(&it.workload.kind))
            });
            let list = List { unchecked: unread(&cluster), items };
            print("BaselineDiff", &list, args.report.output, |wide| {
                render::idle::diff(&list.items, &list.unchecked, wide)
            })?;
            return Ok(if list.unchecked.is_empty() { Exit::Done } else { Exit::Unknown });
        }
    };
    print("Baseline", &baseline, args.report.output, |wide| render::idle::baseline(&baseline, wide))?;
    Ok(Exit::Done)
}

async fn save(
    connection: &ConnectionArgs,
    args: &BaselineArgs,
    baseline: &Baseline,
    overwrite: bool,
) -> Result<()> {
    let Some(path) = &args.baseline else {
        if !args.report.files.is_empty() {
            bail!("a baseline from a dump needs --baseline FILE to be kept in");
        }
        let api = connection.api().await?;
        return if decant_cluster::baseline::store(&api, &serde_json::to_string(baseline)?, overwrite).await? {
            Ok(())
        } else {
            bail!(exists(connection))
        };
    };
    // Written beside it and then renamed, so that a failure loses no baseline.
    let write = || {
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = platform::ordinary_file().tempfile_in(folder)?;
        writeln!(file, "{}", serde_json::to_string_pretty(baseline)?)?;
        if overwrite { file.persist(path) } else { file.persist_noclobber(path) }
            .map(drop)
            .map_err(|error| error.error)
    };
    write().map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => anyhow!(exists(connection)),
        kind => anyhow!("cannot write {}: {kind}", path.display()),
    })
}

/// Each kind's objects, or why they are not known.
type Customs = Vec<(CustomKind, Result<Vec<Value>, String>)>;

pub async fn idle(
    connection: &ConnectionArgs,
    IdleArgs { demand_kind, common: args }: IdleArgs,
) -> Result<Exit> {
    let (cluster, customs): (_, Customs) = if args.report.files.is_empty() {
        let (api, mut customs) = (connection.api().await?, Vec::new());
        for kind in demand_kind {
            let objects = kind.list(&api).await.map_err(|error| error.to_string());
            customs.push((
                kind,
                objects.and_then(|it| it.ok_or_else(|| "the cluster has no such kind".to_owned())),
            ));
        }
        (load(connection, &args, &Demand::KINDS).await?, customs)
    } else {
        let dump = dump::read(&args.report.files, &demand_kind)?;
        let found = |objects: Vec<Value>| {
            Some(objects).filter(|it| !it.is_empty()).ok_or_else(|| "the dump holds none".to_owned())
        };
        (dump.cluster, dump.customs.into_iter().map(|(kind, objects)| (kind, found(objects))).collect())
    };
    let (mut demand, mut unreconciled) = (Demand::new(&cluster, stored(&cluster, &args)), Vec::new());
    for (kind, objects) in customs {
        match objects {
            Ok(objects) => {
                unreconciled.extend(objects.iter().filter(|it| !demand::is_reconciled(it)).map(reference))
            }
            Err(error) => demand.doubts.push(format!("{kind} could not be read: {error}")),
        }
    }
    let report = demand.report(unreconciled);
    print("IdleReport", &report, args.report.output, |wide| {
        render::idle::nodes(&report, wide, &connection.reader())
    })?;
    Ok(if report.doubts.is_empty() { Exit::Done } else { Exit::Unknown })
}

fn reference(object: &Value) -> ObjectRef {
    let text = |value: &Value| value.as_str().unwrap_or_default().into();
    ObjectRef {
        kind: text(&object["kind"]),
        namespace: text(&object["metadata"]["namespace"]),
        name: text(&object["metadata"]["name"]),
    }
}
