//! The flags that say what a drain may do.

use clap::Args;
use decant_engine::drain::DrainOptions;
use decant_model::filters::Filters;
use decant_model::labels::Selector;
use decant_model::policy::{Downtime, Policy, Until};
use decant_model::time::Period;

use super::values::{pod_selector, positive_period, switch, withdrawal};

#[derive(Args)]
#[allow(clippy::duplicated_attributes, reason = "each names another argument")]
#[command(
    mut_arg("force", switch),
    mut_arg("delete_emptydir_data", switch),
    mut_arg("ignore_daemonsets", switch)
)]
#[command(
    mut_arg("disable_eviction", switch),
    mut_arg("allow_zero_budgets", switch),
    mut_arg("hooks", switch)
)]
pub struct PolicyArgs {
    /// The outages to accept: never, brief (those that end when the pod is back) or any [default: never, but a terminal asks]
    #[arg(long, value_name = "WHEN")]
    downtime: Option<Downtime>,
    /// End once the nodes are empty, or once every workload is replaced too; replaced also evicts no ready pod that cannot start again
    #[arg(long, value_name = "STATE", default_value_t = Policy::default().until)]
    until: Until,
    /// Hand over pods under maxUnavailable: 0 or minAvailable: 100%
    #[arg(long)]
    allow_zero_budgets: bool,
    /// Run the workloads' before-eviction and health-check commands; without this, you are asked
    #[arg(long)]
    hooks: bool,
    /// How long a replacement must have served before the old pod goes
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().settle)]
    settle: Period,
    /// How long proxies get to notice that a pod has left its Services, before it is evicted; at most 8s, or 0 for off
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().withdraw, value_parser = withdrawal)]
    withdraw: Period,
    /// The longest one pod may make no progress
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().ready_timeout, value_parser = positive_period)]
    ready_timeout: Period,
    /// How long a replacement may find no node before a plain eviction is considered
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().room_timeout)]
    room_timeout: Period,
    /// The most extra pods to run at once
    #[arg(long, value_name = "N", default_value_t = DrainOptions::default().max_extra_pods, value_parser = clap::value_parser!(i32).range(1..))]
    pub max_extra_pods: i32,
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
    /// Let the pods with these labels finish by themselves, for up to --wait-timeout; repeat for more
    #[arg(long, value_name = "SELECTOR", value_parser = pod_selector)]
    wait_for: Vec<Selector>,
    /// Move the pods with these labels only once their node's other pods have ended; repeat for more
    #[arg(long, value_name = "SELECTOR", value_parser = pod_selector)]
    last: Vec<Selector>,
    /// Delete pods instead of evicting them, past any budget; replacements still start first
    #[arg(long)]
    disable_eviction: bool,
    /// Stop waiting for a pod this many seconds after its grace period; 0 for never
    #[arg(long, value_name = "SECONDS", default_value_t = 0, allow_negative_numbers = true)]
    skip_wait_for_delete_timeout: i64,
}

impl PolicyArgs {
    pub fn options(&self) -> DrainOptions {
        DrainOptions {
            policy: self.policy(),
            filters: self.filters(),
            max_extra_pods: self.max_extra_pods,
            ..DrainOptions::default()
        }
    }

    pub fn has_downtime(&self) -> bool {
        self.downtime.is_some()
    }

    pub fn policy(&self) -> Policy {
        Policy {
            downtime: self.downtime.unwrap_or_default(),
            until: self.until,
            allow_zero_budgets: self.allow_zero_budgets,
            settle: self.settle,
            withdraw: self.withdraw,
            ready_timeout: self.ready_timeout,
            room_timeout: self.room_timeout,
            grace_period: Some(self.grace_period).filter(|seconds| *seconds >= 0),
            disable_eviction: self.disable_eviction,
            node_returns: false,
        }
    }

    pub fn filters(&self) -> Filters {
        Filters {
            pod_selector: self.pod_selector.clone().unwrap_or_default(),
            force: self.force,
            delete_emptydir_data: self.delete_emptydir_data,
            hooks: self.hooks,
            skip_wait_for_delete: u64::try_from(self.skip_wait_for_delete_timeout)
                .ok()
                .filter(|it| *it > 0)
                .map(Period::seconds),
            wait_for: self.wait_for.clone(),
            last: self.last.clone(),
            accepted: Default::default(),
        }
    }
}
