//! The flags of `decant roll`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use decant_engine::roll::{RollOptions, marked_nodes};
use decant_model::Name;
use decant_model::objects::Window;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use itertools::Itertools;

use super::pacing::PacingArgs;
use super::policy::PolicyArgs;
use super::report::Format;
use super::targets::Targets;
use super::timing::TimingArgs;
use super::values::{reason, script};

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector", "all"]))]
pub struct RollArgs {
    #[command(flatten)]
    targets: Targets,
    /// Every node
    #[arg(long)]
    all: bool,
    /// Run this with sh -c before a node's drain; if it fails, the node is passed over
    #[arg(long, value_name = "COMMAND", value_parser = script)]
    before: Option<String>,
    /// Run this with sh -c once a node is empty; the node's name is in $DECANT_NODE
    #[arg(long, value_name = "COMMAND", value_parser = script)]
    exec: Option<String>,
    /// The command reboots the node: wait for a new boot ID, and accept ssh's exit status 255
    #[arg(long)]
    reboot: bool,
    /// Run this until it passes, before each node goes down and once it is back
    #[arg(long, value_name = "COMMAND", value_parser = script)]
    check: Option<String>,
    /// Why the nodes are rolled; it is stored on each node with your user name
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub reason: Option<String>,
    /// Start nodes only within this, such as '0 22 * * 1-5=6h', in UTC unless it begins with TZ=ZONE; repeat for more
    #[arg(long = "window", value_name = "CRON=DURATION", value_parser = window)]
    windows: Vec<Window>,
    /// Write what happened, beside what was forecast, to this .md, .html or .json file; a dry run writes none
    #[arg(long, value_name = "FILE", value_parser = ReportFile::parse)]
    pub report: Option<ReportFile>,
    #[command(flatten)]
    pacing: PacingArgs,
    #[command(flatten)]
    timing: TimingArgs,
    /// Show how the roll would go, and change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_value = "none", default_missing_value = "client", action = clap::ArgAction::Set, value_parser = PossibleValuesParser::new(["none", "client"]).map(|mode| mode == "client"))]
    pub dry_run: bool,
    /// Output format; wide shows each step of each pod, json is one event a line
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Clone)]
pub struct ReportFile {
    pub path: PathBuf,
    pub format: ReportFormat,
}

#[derive(Clone, Copy)]
pub enum ReportFormat {
    Markdown,
    Html,
    Json,
}

impl ReportFile {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let path = PathBuf::from(text);
        let format = match path.extension().and_then(|it| it.to_str()).map(str::to_lowercase).as_deref() {
            Some("md" | "markdown") => ReportFormat::Markdown,
            Some("html" | "htm") => ReportFormat::Html,
            Some("json") => ReportFormat::Json,
            _ => return Err("expected a name that ends in .md, .html or .json"),
        };
        Ok(Self { path, format })
    }
}

fn window(text: &str) -> Result<Window, String> {
    let zoned = text.trim().strip_prefix("TZ=").and_then(|rest| rest.split_once(' '));
    let (time_zone, rest) = zoned.map_or((None, text), |(zone, rest)| (Some(zone.to_owned()), rest));
    let (cron, duration) = rest.rsplit_once('=').ok_or("expected CRON=DURATION, such as '0 22 * * *=6h'")?;
    let duration = duration.trim().parse().map_err(|error| format!("{error}"))?;
    let window = Window { cron: cron.trim().to_owned(), duration, time_zone };
    decant_engine::window::opening(&window, Timestamp::now()).map(|_| window)
}

impl RollArgs {
    pub fn selector(&self) -> String {
        self.targets.selector_text().unwrap_or_default()
    }

    pub fn resolve(&self, cluster: &ClusterState) -> Result<(Vec<Name>, RollOptions)> {
        let nodes = self.nodes(cluster)?;
        let drain = self.timing.added_to(self.policy.options());
        let options = RollOptions {
            selector: self.targets.selector_text(),
            windows: self.windows.clone(),
            before: self.before.clone(),
            exec: self.exec.clone(),
            check: self.check.clone(),
            reboots: self.reboot,
            ..self.pacing.resolve(cluster, &nodes, drain)?
        };
        Ok((nodes, options))
    }

    /// A selector also stands for the nodes that it chose in a run that has not finished.
    fn nodes(&self, cluster: &ClusterState) -> Result<Vec<Name>> {
        let selector = self.targets.selector.as_ref();
        let marked = selector
            .map(|it| marked_nodes(cluster, &it.to_string(), self.exec.as_deref()))
            .unwrap_or_default();
        if selector.is_none() {
            return self.targets.resolve_or_all(cluster);
        }
        Ok(self.targets.resolve_any(cluster)?.into_iter().chain(marked).sorted().dedup().collect())
    }
}
