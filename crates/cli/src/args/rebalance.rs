//! The flags of `decant rebalance`.

use clap::Args;
use decant_engine::drain::DrainOptions;
use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::policy::Policy;
use decant_model::time::Period;

use super::report::Format;
use super::values::{positive_period, switch, withdrawal};

#[derive(Args)]
#[allow(clippy::duplicated_attributes, reason = "each names another argument")]
#[command(mut_arg("allow_zero_budgets", switch), mut_arg("delete_emptydir_data", switch))]
pub struct RebalanceArgs {
    /// The workloads, such as web or deployment/web; without any, all of the namespace
    #[arg(value_name = "WORKLOAD", conflicts_with = "all_namespaces")]
    pub workloads: Vec<Name>,
    /// Look at every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Say which spreads are broken and which pod would move first, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Hand over pods under maxUnavailable: 0 or minAvailable: 100%
    #[arg(long)]
    allow_zero_budgets: bool,
    /// Move pods that have emptyDir volumes, losing that data
    #[arg(long)]
    delete_emptydir_data: bool,
    /// How long a replacement must have served before the old pod goes
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().settle)]
    settle: Period,
    /// How long proxies get to notice that a pod has left its Services, before it is evicted; at most 8s, or 0 for off
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().withdraw, value_parser = withdrawal)]
    withdraw: Period,
    /// The longest one pod may make no progress
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().ready_timeout, value_parser = positive_period)]
    ready_timeout: Period,
    /// Output format; wide tells each step of each pod, json is one event a line
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
}

impl RebalanceArgs {
    pub fn options(&self) -> DrainOptions {
        let Self { allow_zero_budgets, delete_emptydir_data, settle, withdraw, ready_timeout, .. } = *self;
        DrainOptions {
            policy: Policy { allow_zero_budgets, settle, withdraw, ready_timeout, ..Policy::default() },
            filters: Filters { delete_emptydir_data, ..Filters::default() },
            ..DrainOptions::default()
        }
    }
}
