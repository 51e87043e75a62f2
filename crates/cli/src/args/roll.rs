//! The flags of `decant roll`.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use decant_engine::roll::{RollOptions, marked_nodes};
use decant_model::Name;
use decant_model::state::ClusterState;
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
    /// Run this with sh -c once a node is empty; the node's name is in $DECANT_NODE
    #[arg(long, value_name = "COMMAND", value_parser = script)]
    exec: Option<String>,
    /// A node is back only once it has a new boot ID; ssh's lost connection (status 255) is then no failure
    #[arg(long)]
    reboot: bool,
    /// Run this until it passes, before each node goes down and once it is back
    #[arg(long, value_name = "COMMAND", value_parser = script)]
    check: Option<String>,
    /// Why, for whoever finds the nodes cordoned; it is kept on each with your name
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub reason: Option<String>,
    #[command(flatten)]
    pacing: PacingArgs,
    #[command(flatten)]
    timing: TimingArgs,
    /// Print the rehearsal and change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_value = "none", default_missing_value = "client", action = clap::ArgAction::Set, value_parser = PossibleValuesParser::new(["none", "client"]).map(|mode| mode == "client"))]
    pub dry_run: bool,
    /// Output format; wide tells each step of each pod, json is one event a line
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

impl RollArgs {
    pub fn resolve(&self, cluster: &ClusterState) -> Result<(Vec<Name>, RollOptions)> {
        let nodes = self.nodes(cluster)?;
        let drain = self.timing.added_to(self.policy.options());
        let options = RollOptions {
            selector: self.targets.selector_text(),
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
        if marked.is_empty() {
            return self.targets.resolve_or_all(cluster);
        }
        Ok(self.targets.resolve_any(cluster)?.into_iter().chain(marked).sorted().dedup().collect())
    }
}
