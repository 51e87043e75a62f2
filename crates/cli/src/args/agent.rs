//! The agent's flags.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use decant_model::Name;
use decant_model::time::Period;

use super::values::{node_name, positive_period};

/// A program and its arguments.
#[derive(Clone)]
pub struct HostCommand(pub Vec<String>);

// Neither way to reboot is a default, so that nobody reboots a machine by trying this command out.
#[derive(Args)]
#[command(group = ArgGroup::new("reboot").required(true).args(["reboot_signal", "reboot_command"]))]
pub struct AgentArgs {
    /// The node on which it runs
    #[arg(long, value_name = "NAME", env = "DECANT_NODE", value_parser = node_name)]
    pub node: Name,
    /// The node needs a reboot while this file exists
    #[arg(long, value_name = "FILE", default_value = "/var/run/reboot-required")]
    pub sentinel_file: PathBuf,
    /// Or while this command, run on the host, exits with 0
    #[arg(long, value_name = "CMD", value_parser = host_command, conflicts_with = "sentinel_file")]
    pub sentinel_command: Option<HostCommand>,
    /// How often to look at the sentinel
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = positive_period)]
    pub period: Period,
    /// Reboot by sending this signal to process 1; systemd reboots on 39
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i32).range(1..=64))]
    pub reboot_signal: Option<i32>,
    /// Reboot by running this command on the host
    #[arg(long, value_name = "CMD", value_parser = host_command)]
    pub reboot_command: Option<HostCommand>,
    /// Where the kernel gives the machine's boot ID
    #[arg(long, value_name = "FILE", default_value = "/proc/sys/kernel/random/boot_id")]
    pub boot_id_file: PathBuf,
}

/// It is split as a shell would, and run without one, since some hosts have none.
fn host_command(text: &str) -> Result<HostCommand, String> {
    let words = shlex::split(text).filter(|words| !words.is_empty());
    words
        .map(HostCommand)
        .ok_or_else(|| "expected a program and its arguments, with every quote closed".to_owned())
}
