//! The operator's flags.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use decant_engine::idle::IdleOptions;
use decant_engine::surge::SurgeOptions;
use decant_model::labels::Selector;
use decant_model::time::Period;
use decant_model::{Name, programs};
use decant_operator::{GateSettings, Role, Settings};

use super::policy::PolicyArgs;
use super::values::{
    https_origin, listen_address, node_selector, period_between, positive_period, switch, taint_notice,
    taint_pattern,
};
use super::volumes::VolumeLimits;

#[derive(Args)]
#[allow(clippy::duplicated_attributes, reason = "each names another argument")]
#[command(mut_arg("all_namespaces", switch), mut_arg("observe", switch), mut_arg("leader_elect", |arg| switch(arg).default_value("true")))]
pub struct OperatorArgs {
    /// The controllers to run; idle and policies also run drains, and gate and protect also run surge
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "surge,drains", action = clap::ArgAction::Set)]
    controllers: Vec<Role>,
    /// Act in every namespace that is not labelled decant.dev/enabled=false
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Write only the Events, statuses and metrics that say what it would do
    #[arg(long)]
    observe: bool,
    /// Another taint that means a node is leaving; a trailing * matches any rest; repeat for more
    #[arg(long, value_name = "KEY", value_parser = taint_pattern)]
    leaving_taint: Vec<Name>,
    /// A taint after which a node has this long left, beside those of spot terminations; 0 for none; repeat for more
    #[arg(long, value_name = "KEY=DURATION", value_parser = taint_notice)]
    taint_deadline: Vec<(Name, Period)>,
    /// A file that holds the URL to notify as a NodeDrain's node starts, ends or needs a person
    #[arg(long, value_name = "FILE")]
    notify_url_file: Option<PathBuf>,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = listen_address)]
    metrics_addr: SocketAddr,
    /// Write only while holding the Lease named decant, in the namespace of -n or of this pod
    #[arg(long)]
    leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = period_between(3, 3600))]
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
    /// Where the gate listens
    #[arg(long, value_name = "ADDRESS", default_value = ":8443", value_parser = listen_address)]
    gate_addr: SocketAddr,
    /// Where the API server reaches the gate, in place of the Service decant-gate
    #[arg(long, value_name = "URL", value_parser = https_origin)]
    gate_url: Option<http::Uri>,
    /// How long each of the gate's certificates is valid
    #[arg(long, value_name = "DURATION", default_value = "2160h", value_parser = period_between(10, 10 * 365 * 24 * 3600))]
    gate_certificate_lifetime: Period,
    #[command(flatten)]
    volumes: VolumeLimits,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl OperatorArgs {
    fn taint_deadlines(&self) -> Vec<(Name, Period)> {
        let defaults = programs::SPOT_TAINTS.map(|(key, notice)| (key.into(), notice));
        let notices: BTreeMap<Name, Period> =
            defaults.into_iter().chain(self.taint_deadline.iter().cloned()).collect();
        notices.into_iter().filter(|(_, notice)| *notice != Period::ZERO).collect()
    }

    pub fn settings(&self, namespace: &str) -> Settings {
        Settings {
            roles: self.controllers.iter().flat_map(|role| role.with_helper()).collect(),
            only_observes: self.observe,
            drains: self.policy.options(),
            idle: IdleOptions {
                selector: self.idle_selector.clone().unwrap_or_default(),
                after: self.idle_after,
                min_nodes: self.idle_min_nodes,
                drain: self.policy.options(),
            },
            options: SurgeOptions {
                all_namespaces: self.all_namespaces,
                policy: self.policy.policy(),
                filters: self.policy.filters(),
                max_extra_pods: self.policy.max_extra_pods,
                has_gate: self.controllers.contains(&Role::Gate),
                own_namespace: namespace.into(),
                taint_deadlines: self.taint_deadlines(),
            },
            volumes: self.volumes.limits(),
            gate: GateSettings {
                address: self.gate_addr,
                url: self.gate_url.clone(),
                certificate_lifetime: self.gate_certificate_lifetime,
            },
            leaving_taints: self
                .leaving_taint
                .iter()
                .cloned()
                .chain(self.taint_deadlines().into_iter().map(|(key, _)| key))
                .collect(),
            notify_url_file: self.notify_url_file.clone(),
            metrics_address: self.metrics_addr,
            lease: self.leader_elect.then(|| (namespace.to_owned(), self.lease_duration)),
        }
    }
}
