//! `decant lint`.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::Result;
use decant_cluster::dump::Manifests;
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_rules::lint;
use decant_rules::view::ClusterView;

use super::reports::print;
use crate::args::{ConnectionArgs, Format, LintArgs, LintFormat};
use crate::exit::Exit;
use crate::log;
use crate::render::lint::{Lint, Located};
use crate::render::{self, sarif};

pub fn run(connection: &ConnectionArgs, args: &LintArgs) -> Result<Exit> {
    let manifests = Manifests::read(&args.files, connection.namespace.as_deref().unwrap_or("default"))?;
    let findings = lint::findings(&ClusterView::new(&manifests.cluster, Timestamp::now()), args.drainer());
    let locate = |finding: Finding| Located {
        origin: manifests.origins.get(&finding.object).cloned().unwrap_or_default(),
        finding,
    };
    let mut findings: Vec<Located> = findings.into_iter().map(locate).collect();
    findings.sort_by_key(|it| (Reverse(it.finding.severity), it.origin.clone()));
    let lint = Lint { workloads: manifests.workloads, findings };

    if lint.workloads == 0 && args.output != LintFormat::Table {
        log::warn(render::lint::NO_WORKLOADS);
    }
    let as_report = |format| print("Lint", &lint, format, |_| render::lint::text(&lint));
    match args.output {
        LintFormat::Table => as_report(Format::Table)?,
        LintFormat::Json => as_report(Format::Json)?,
        LintFormat::Yaml => as_report(Format::Yaml)?,
        LintFormat::Sarif => writeln!(std::io::stdout(), "{:#}", sarif::log(&lint))?,
    }
    let has_failed = lint.findings.iter().any(|it| args.fails_on(it.finding.severity));
    Ok(if has_failed { Exit::Blocked } else { Exit::Done })
}
