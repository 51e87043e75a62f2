//! The operator's flags.

use std::net::SocketAddr;

use clap::Args;
use decant_core::labels::Selector;
use decant_core::time::Period;
use decant_core::{Name, assist, idle};
use decant_operator::{Role, Settings};

use super::values::{lease_period, listen_address, node_selector, positive_period, switch, taint_pattern};
use super::{PolicyArgs, VolumeLimits};

#[derive(Args)]
#[command(mut_arg("all_namespaces", switch), mut_arg("leader_elect", |arg| switch(arg).default_value("true")))]
pub struct OperatorArgs {
    /// The controllers to run; idle also runs drains
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "surge,drains", action = clap::ArgAction::Set)]
    controllers: Vec<Role>,
    /// Act in every namespace that is not labelled decant.dev/enabled=false
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Another taint that means a node is leaving; a trailing * matches any rest; repeat for more
    #[arg(long, value_name = "KEY", value_parser = taint_pattern)]
    leaving_taint: Vec<Name>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = listen_address)]
    metrics_addr: SocketAddr,
    /// Write only while holding the Lease named decant, in the namespace of -n or of this pod
    #[arg(long)]
    leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_period)]
    lease_duration: Period,
    /// The nodes that the idle controller may release
    #[arg(long, value_name = "SELECTOR", value_parser = node_selector, required_if_eq("controllers", "idle"))]
    idle_selector: Option<Selector>,
    /// How long a node must have been idle before it is released
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_period)]
    idle_after: Period,
    /// How many of the matching nodes always stay open
    #[arg(long, value_name = "N", default_value_t = 1)]
    idle_min_nodes: usize,
    #[command(flatten)]
    volumes: VolumeLimits,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl OperatorArgs {
    pub fn settings(&self, namespace: &str) -> Settings {
        let (policy, filters) = (self.policy.policy(), self.policy.filters());
        Settings {
            roles: self.controllers.iter().flat_map(|role| role.with_helper()).collect(),
            drains: self.policy.options(),
            idle: idle::Options {
                selector: self.idle_selector.clone().unwrap_or_default(),
                after: self.idle_after,
                min_nodes: self.idle_min_nodes,
                policy,
                filters: filters.clone(),
            },
            options: assist::Options {
                all_namespaces: self.all_namespaces,
                policy,
                filters,
                max_extra_pods: self.policy.max_extra_pods,
            },
            volumes: self.volumes.limits(),
            leaving_taints: self.leaving_taint.clone(),
            metrics_address: self.metrics_addr,
            lease: self.leader_elect.then(|| (namespace.to_owned(), self.lease_duration)),
        }
    }
}
