//! The commands, and the flags of those that move pods.

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use decant_engine::drain::DrainOptions;
use decant_rules::finding::Code;

use super::agent::AgentArgs;
use super::connection::ConnectionArgs;
use super::forecast::ForecastArgs;
use super::idle::{BaselineCommand, IdleArgs};
use super::lint::LintArgs;
use super::operator::OperatorArgs;
use super::policy::PolicyArgs;
use super::rebalance::RebalanceArgs;
use super::report::{DrainFormat, Format, ReportArgs};
use super::roll::RollArgs;
use super::targets::Targets;
use super::timing::{DeadlineArgs, TimingArgs};
use super::unused::kubectl_only_flags;
use super::values::{finding_code, reason};
use super::volumes::VolumesArgs;

/// Takes nodes out of a Kubernetes cluster without downtime and without getting stuck.
#[derive(Parser)]
#[command(name = "decant", version, max_term_width = 100, args_override_self = true, args = kubectl_only_flags())]
#[command(
    after_help = "Exit status: 0 done, 1 error, 2 usage, 3 blocked, 4 could not tell, 130 interrupted."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Cordon and empty nodes, starting each pod's replacement first
    Drain(DrainArgs),
    /// Drain each node in turn, run a command on it, and wait until it is back
    Roll(Box<RollArgs>),
    /// Finish or undo the moves in flight, and lift the cordons that Decant set
    Restore(RestoreArgs),
    /// Restore broken topology spread constraints, starting each replacement first
    Rebalance(RebalanceArgs),
    /// Mark nodes as unschedulable, as kubectl does
    Cordon(CordonArgs),
    /// Mark nodes as schedulable, whoever cordoned them
    Uncordon(CordonArgs),
    /// Say what a drain would do and what would block it, without changing anything
    Plan(PlanArgs),
    /// Simulate a whole upgrade: what goes down, what blocks, and how long it takes
    Forecast(Box<ForecastArgs>),
    /// Show the nodes that are leaving, who is draining each, and what holds that drain
    Status(ReportArgs),
    /// Check manifests for what would block a drain or cause an outage
    Lint(LintArgs),
    /// Show each budget's computed and stored status, and what is wrong with it
    Budgets(BudgetsArgs),
    /// List or replace the claims that are stranded on a lost node's disk
    Volumes(VolumesArgs),
    /// Record which workloads are add-ons, and compare with that record
    #[command(subcommand)]
    Baseline(BaselineCommand),
    /// Show which nodes hold only add-ons, and whether the cluster has any demand
    Idle(IdleArgs),
    /// Print a snapshot of the cluster, which other commands read with -f
    Snapshot,
    /// Run in the cluster: help other tools' drains, and run NodeDrains and policies
    Operator(Box<OperatorArgs>),
    /// Run on a node: report that it needs a reboot, and reboot it when ordered
    Agent(AgentArgs),
    /// Run a command in the host's mount namespace, for the agent
    #[command(hide = true)]
    OnHost {
        #[arg(last = true, required = true)]
        words: Vec<String>,
    },
    /// Print the operator's CustomResourceDefinitions
    Crds,
    /// Say what a finding's code means, and what to do about it
    Explain {
        /// Such as budget-zero; without it, all are listed
        #[arg(value_parser = finding_code)]
        code: Option<Code>,
    },
    /// Print Decant's version, and the versions of Kubernetes that it supports
    Version {
        /// Output format
        #[arg(short, long, value_name = "FORMAT", default_value = "table")]
        output: Format,
    },
    /// Print a script that completes commands, flags, nodes, contexts and namespaces
    Completion {
        /// The shell; kubectl gives the program kubectl_complete-decant, for `kubectl decant`
        #[arg(value_parser = ["bash", "elvish", "fish", "powershell", "zsh", "kubectl"])]
        shell: String,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector"]))]
pub struct DrainArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// How many nodes to empty at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    /// Why the nodes are drained; it is stored on each node with your user name
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    pub reason: Option<String>,
    #[command(flatten)]
    timing: TimingArgs,
    /// Print the plan and change nothing; server also asks admission about the cordons and handovers
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_value = "none", default_missing_value = "client", ignore_case = true)]
    pub dry_run: DryRun,
    /// Output format; wide shows each step of each pod, json is one event a line, and kubectl is kubectl's lines and exit statuses
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: DrainFormat,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector"]))]
pub struct CordonArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// Change nothing; server asks whether the change would be admitted
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_value = "none", default_missing_value = "client", ignore_case = true)]
    pub dry_run: DryRun,
    /// Use kubectl's exit status for a usage error too; the lines are always kubectl's
    #[arg(short, long, value_name = "FORMAT", value_parser = ["kubectl"])]
    output: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector", "all", "standing_budgets"]))]
pub struct RestoreArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// Every node on which Decant has left a cordon, a taint or an annotation
    #[arg(long)]
    pub all: bool,
    /// End the moves only, and leave the nodes cordoned
    #[arg(long)]
    pub keep_cordons: bool,
    /// With --all, once the operator is gone: remove all that it made, and lift only its own cordons
    #[arg(long, conflicts_with_all = ["nodes", "selector", "keep_cordons"])]
    pub uninstall: bool,
    /// Only delete the budgets that the protect controller made, once that is turned off
    #[arg(long, conflicts_with_all = ["keep_cordons", "uninstall", "output"])]
    pub standing_budgets: bool,
    /// Output format; wide shows each step of each pod, json is one event a line
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector", "all"]))]
pub struct PlanArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// Rate every node, each as if it left alone
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    deadline: DeadlineArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Args)]
pub struct BudgetsArgs {
    /// Look at every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

/// Neither mode sends a dry-run eviction, since some webhooks act on those.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    #[value(aliases = ["false", "f", "0"])]
    None,
    #[value(aliases = ["true", "t", "1"])]
    Client,
    Server,
}

impl DrainArgs {
    pub fn options(&self) -> DrainOptions {
        DrainOptions { parallel: self.parallel.into(), ..self.timing.added_to(self.policy.options()) }
    }
}

impl PlanArgs {
    pub fn options(&self) -> DrainOptions {
        self.deadline.added_to(self.policy.options())
    }
}
