//! Every command and flag.

mod idle;
mod operator;
mod values;
mod volumes;

use std::path::PathBuf;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use decant_cluster::connect::Connection;
use decant_core::Name;
use decant_core::drain::Options;
use decant_core::labels::Selector;
use decant_core::policy::{Downtime, Filters, Policy};
use decant_core::time::Period;

pub use self::idle::{BaselineArgs, BaselineCommand, IdleArgs};
pub use self::operator::OperatorArgs;
use self::values::{node_name, node_selector, positive_period, seconds_or_period, switch};
pub use self::volumes::{RecoverArgs, VolumeLimits, VolumesArgs, VolumesCommand};

/// Takes nodes out of a Kubernetes cluster without downtime and without getting stuck.
#[derive(Parser)]
#[command(name = "decant", version, max_term_width = 100, args_override_self = true)]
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
    /// Finish or undo the moves in flight, and lift the cordons that Decant set
    Restore(RestoreArgs),
    /// Say what a drain would do and what would block it, from reads alone
    Plan(PlanArgs),
    /// Show each budget's computed and stored status, and what is wrong with it
    Budgets(BudgetsArgs),
    /// List the claims that are stranded on a lost node's disk, and what keeps each from being replaced
    Volumes(VolumesArgs),
    /// Record which workloads are add-ons, and compare with that record
    #[command(subcommand)]
    Baseline(BaselineCommand),
    /// Show which nodes hold only add-ons, and whether the cluster has any demand
    Idle(IdleArgs),
    /// Write what decisions need to standard output, for -f
    Snapshot,
    /// Unblock the drains that others start, from inside the cluster
    Operator(Box<OperatorArgs>),
    /// Print the operator's CustomResourceDefinitions
    Crds,
    /// Print a shell's completion script
    Completion {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// The kubeconfig file, in place of KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The namespace, for commands that look at one
    #[arg(short, long, global = true, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; repeat for more
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// How long one request may take; 0 for no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "1m", value_parser = seconds_or_period)]
    request_timeout: Period,
    /// Objects per page of a list; 0 for one page
    #[arg(long, global = true, value_name = "N", default_value_t = 500)]
    chunk_size: u32,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector"]))]
pub struct DrainArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// How many nodes to empty at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    /// Give up and hand pods back after this long; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "0")]
    timeout: Period,
    /// Label each node out of external load balancers once its pods' replacements serve
    #[arg(long)]
    exclude_from_load_balancers: bool,
    /// Print the plan and change nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_value = "none", default_missing_value = "client")]
    pub dry_run: DryRun,
    /// Output format; json is one event a line
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["nodes", "selector", "all"]))]
pub struct RestoreArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// Every node on which Decant has left anything
    #[arg(long)]
    pub all: bool,
    /// End the moves only, and leave the nodes cordoned
    #[arg(long)]
    pub keep_cordons: bool,
    /// With --all, once the operator is gone: remove all that it made, and lift only its own cordons
    #[arg(long, conflicts_with_all = ["nodes", "selector", "keep_cordons"])]
    pub uninstall: bool,
    /// Output format; json is one event a line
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
    pub policy: PolicyArgs,
}

#[derive(Args)]
pub struct BudgetsArgs {
    /// Look at every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct Targets {
    /// Nodes, as NAME or node/NAME
    #[arg(value_name = "NODE", value_parser = node_name)]
    pub nodes: Vec<Name>,
    /// The nodes with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = node_selector)]
    pub selector: Option<Selector>,
}

#[derive(Args)]
pub struct ReportArgs {
    /// Read a dump in place of the cluster: a file, a folder or -; repeat for more
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
}

#[derive(Args)]
#[allow(clippy::duplicated_attributes, reason = "each names another argument")]
#[command(next_help_heading = "Policy")]
#[command(
    mut_arg("force", switch),
    mut_arg("delete_emptydir_data", switch),
    mut_arg("ignore_daemonsets", switch)
)]
#[command(mut_arg("disable_eviction", switch), mut_arg("allow_zero_budgets", switch))]
pub struct PolicyArgs {
    /// A workload's last ready pod, if it cannot be replaced first: never (keep it), brief (evict it if there is somewhere for it to go) or any
    #[arg(long, value_name = "WHEN", default_value_t = Policy::default().downtime)]
    downtime: Downtime,
    /// Hand over pods under maxUnavailable: 0 or minAvailable: 100%
    #[arg(long)]
    allow_zero_budgets: bool,
    /// How long a replacement must have served before the old pod goes
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().settle)]
    settle: Period,
    /// The longest one pod may make no progress
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().ready_timeout, value_parser = positive_period)]
    ready_timeout: Period,
    /// How long a replacement may find no node before a plain eviction is considered
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().room_timeout)]
    room_timeout: Period,
    /// The most extra pods to run at once
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(i32).range(1..))]
    max_extra_pods: i32,
    /// Evict pods that have no controller
    #[arg(long)]
    force: bool,
    /// Evict pods that have emptyDir volumes, losing that data
    #[arg(long, alias = "delete-local-data")]
    delete_emptydir_data: bool,
    /// Accepted for kubectl's sake; DaemonSet pods are always skipped
    #[arg(long)]
    ignore_daemonsets: bool,
    /// Seconds that each pod gets to stop; negative for the pod's own setting
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i64,
    /// Move only the pods with these labels
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<Selector>,
    /// Delete pods instead of evicting them, past any budget; replacements still start first
    #[arg(long)]
    disable_eviction: bool,
    /// Stop waiting for a pod this many seconds after its grace period; 0 for never
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    skip_wait_for_delete_timeout: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Wide,
    Json,
    Yaml,
}

/// Neither mode sends a dry-run eviction, since some webhooks act on those.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    #[value(alias = "false")]
    None,
    #[value(alias = "true")]
    Client,
    Server,
}

impl ConnectionArgs {
    pub fn connection(&self) -> Connection {
        Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
            impersonate: self.impersonate.clone(),
            impersonate_groups: self.as_group.clone(),
            request_timeout: self.request_timeout,
            chunk_size: self.chunk_size,
        }
    }
}

impl DrainArgs {
    pub fn options(&self) -> Options {
        Options {
            parallel: self.parallel.into(),
            exclude_from_load_balancers: self.exclude_from_load_balancers,
            timeout: Some(self.timeout).filter(|timeout| *timeout != Period::ZERO),
            ..self.policy.options()
        }
    }
}

impl PolicyArgs {
    fn options(&self) -> Options {
        Options {
            policy: self.policy(),
            filters: self.filters(),
            parallel: 1,
            max_extra_pods: self.max_extra_pods,
            exclude_from_load_balancers: false,
            timeout: None,
        }
    }

    pub fn policy(&self) -> Policy {
        Policy {
            downtime: self.downtime,
            allow_zero_budgets: self.allow_zero_budgets,
            settle: self.settle,
            ready_timeout: self.ready_timeout,
            room_timeout: self.room_timeout,
            grace_period: Some(self.grace_period).filter(|seconds| *seconds >= 0),
            disable_eviction: self.disable_eviction,
        }
    }

    pub fn filters(&self) -> Filters {
        Filters {
            pod_selector: self.pod_selector.clone().unwrap_or_default(),
            force: self.force,
            delete_emptydir_data: self.delete_emptydir_data,
            skip_wait_for_delete: Some(self.skip_wait_for_delete_timeout)
                .filter(|it| *it > 0)
                .map(Period::seconds),
        }
    }
}
