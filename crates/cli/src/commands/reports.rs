//! The commands that only read: `plan`, `budgets` and `snapshot`.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use anyhow::{Result, bail};
use decant_cluster::{dump, read};
use decant_core::Name;
use decant_core::budget::{self, BudgetReport};
use decant_core::cluster::{Cluster, Scope};
use decant_core::model::{Budget, Kind, Node};
use decant_core::plan::{self, Verdict};
use decant_core::survey::Survey;
use decant_core::text::join;
use decant_core::time::Timestamp;
use serde::Serialize;

use crate::args::{BudgetsArgs, ConnectionArgs, Format, PlanArgs, ReportArgs};
use crate::{Exit, render};

pub async fn plan(connection: &ConnectionArgs, args: PlanArgs) -> Result<Exit> {
    let (cluster, now) = match args.report.files.is_empty() {
        true => (
            read::once(&connection.connection().open().await?, &read::PLANNED, &Name::default()).await?,
            Timestamp::now(),
        ),
        false => from_files(&args.report)?,
    };
    if args.targets.nodes.is_empty() && !cluster.knows(Kind::Node, &Name::default()) {
        bail!(
            "cannot choose nodes: {}",
            cluster.coverage.failure(Kind::Node, &Scope::All).unwrap_or("the dump holds none")
        );
    }
    let groups = match args.all {
        true => cluster.all::<Node>().map(|node| vec![node.meta.name.clone()]).collect(),
        false => vec![args.targets.resolve(&cluster)?],
    };
    let plan =
        plan::plan(&Survey::new(&cluster, now), &groups, &args.policy.policy(), &args.policy.filters());
    print("Plan", &plan, args.report.output, |wide| render::plan::text(&plan, args.all, wide))?;
    let exit = match plan.verdict {
        Verdict::Ready | Verdict::Waiting => Exit::Done,
        Verdict::Blocked => Exit::Blocked,
        Verdict::Unknown => Exit::Unknown,
    };
    // The process is about to end, and freeing a large cluster piece by piece takes a noticeable time.
    std::mem::forget((cluster, plan));
    Ok(exit)
}

#[derive(Serialize)]
struct BudgetList {
    unchecked: BTreeSet<String>,
    items: Vec<BudgetReport>,
}

pub async fn budgets(connection: &ConnectionArgs, args: BudgetsArgs) -> Result<Exit> {
    let mut namespace = connection.namespace.as_deref().filter(|_| !args.all_namespaces).map(Name::from);
    let (cluster, now) = if args.report.files.is_empty() {
        let api = connection.connection().open().await?;
        namespace = namespace.or_else(|| (!args.all_namespaces).then(|| api.default_namespace().into()));
        let kinds: Vec<_> = read::PLANNED
            .into_iter()
            .filter(|it| it.is_workload() || matches!(it, Kind::Pod | Kind::Budget))
            .collect();
        (read::once(&api, &kinds, &namespace.clone().unwrap_or_default()).await?, Timestamp::now())
    } else {
        from_files(&args.report)?
    };
    let survey = Survey::new(&cluster, now);
    survey.need(Kind::Budget, Scope::namespace(&namespace.clone().unwrap_or_default()));
    let chosen =
        cluster.all::<Budget>().filter(|it| namespace.as_ref().is_none_or(|only| it.meta.namespace == *only));
    let items: Vec<_> = chosen.map(|it| budget::report(&survey, it)).collect();
    let list =
        BudgetList { unchecked: survey.lacking().iter().map(|(kind, _)| kind.to_string()).collect(), items };
    print("BudgetList", &list, args.report.output, |wide| {
        render::budgets::text(&list.items, &list.unchecked, namespace.as_ref(), wide)
    })?;
    Ok(if list.unchecked.is_empty() { Exit::Done } else { Exit::Unknown })
}

pub async fn snapshot(connection: &ConnectionArgs) -> Result<Exit> {
    let api = connection.connection().open().await?;
    let forbidden = dump::write_snapshot(&api, &mut BufWriter::new(std::io::stdout().lock())).await?;
    if !forbidden.is_empty() {
        writeln!(
            std::io::stderr(),
            "warning: left out, since you may not read them: {}",
            join(forbidden, ", ")
        )?;
    }
    Ok(Exit::Done)
}

/// A snapshot is judged as of the moment it was taken.
fn from_files(report: &ReportArgs) -> Result<(Cluster, Timestamp)> {
    let dump = dump::read(&report.files)?;
    Ok((dump.cluster, dump.taken_at.unwrap_or_else(Timestamp::now)))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a, T> {
    api_version: &'static str,
    kind: &'static str,
    #[serde(flatten)]
    report: &'a T,
}

fn print(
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
