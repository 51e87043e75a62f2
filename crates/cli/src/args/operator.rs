//! The operator's flags.

use std::net::SocketAddr;

use clap::Args;
use decant_core::time::Period;
use decant_core::{Name, assist};
use decant_operator::{Role, Settings};

use super::values::{lease_period, listen_address, switch, taint_pattern};
use super::{PolicyArgs, VolumeLimits};

#[derive(Args)]
#[command(mut_arg("all_namespaces", switch), mut_arg("leader_elect", |arg| switch(arg).default_value("true")))]
pub struct OperatorArgs {
    /// The controllers to run
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "surge", action = clap::ArgAction::Set)]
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
    #[command(flatten)]
    volumes: VolumeLimits,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl OperatorArgs {
    pub fn settings(&self, namespace: &str) -> Settings {
        let (policy, filters) = (self.policy.policy(), self.policy.filters());
        Settings {
            roles: self.controllers.iter().copied().collect(),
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
