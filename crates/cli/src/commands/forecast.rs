//! `decant forecast`.

use std::io::Write;

use anyhow::Result;
use decant_model::objects::Kind;
use decant_rules::finding;
use decant_rules::view::ClusterView;
use decant_sim::forecast::forecast;

use super::reports::{print, read_whole, require_nodes};
use crate::args::{ConnectionArgs, ForecastArgs, ForecastFormat, Format};
use crate::exit::Exit;
use crate::render::forecast::{html, markdown, text};

pub async fn run(connection: &ConnectionArgs, args: &ForecastArgs) -> Result<Exit> {
    let policies = args.maintenance_policy.as_ref().map(|_| Kind::MaintenancePolicy);
    let (cluster, now) = read_whole(connection, &args.files, policies.as_slice()).await?;
    require_nodes(&cluster)?;
    let view = ClusterView::new(&cluster, now);
    let (nodes, options) = args.resolve(&view, connection.namespace.as_deref())?;
    let mut forecast = forecast(&view, &nodes, &options);
    finding::address(forecast.all_findings_mut(), &connection.reader(), &cluster);

    let as_report = |format| print("Forecast", &forecast, format, |wide| text::report(&forecast, wide));
    match args.output {
        ForecastFormat::Table => as_report(Format::Table)?,
        ForecastFormat::Wide => as_report(Format::Wide)?,
        ForecastFormat::Json => as_report(Format::Json)?,
        ForecastFormat::Yaml => as_report(Format::Yaml)?,
        ForecastFormat::Markdown => {
            std::io::stdout().write_all(markdown::report(&forecast, now).as_bytes())?
        }
        ForecastFormat::Html => std::io::stdout().write_all(html::report(&forecast, now).as_bytes())?,
    }
    // The process is about to end, and freeing a large cluster piece by piece takes a noticeable time.
    std::mem::forget(cluster);
    Ok(forecast.verdict.into())
}
