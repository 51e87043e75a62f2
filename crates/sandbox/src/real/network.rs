//! The cluster's network: a bridge, and a network namespace for each node. Nothing leads anywhere else.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::download::run;
use crate::flags::SERVICE_RANGE;

/// The bridge's address, where the control plane and Traefik listen.
pub(super) const HUB: &str = "10.200.0.1";
pub(super) const POD_RANGE: &str = "10.244.0.0/16";

/// A node's place in the network.
pub(super) struct Host {
    pub name: String,
    /// Counting from 1.
    pub number: usize,
}

impl Host {
    pub fn address(&self) -> String {
        format!("10.200.0.{}", 10 + self.number)
    }

    pub fn pod_range(&self) -> String {
        format!("10.244.{}.0/24", self.number)
    }

    /// The file that stands for its network namespace.
    pub fn namespace(&self) -> PathBuf {
        PathBuf::from("/run/netns").join(&self.name)
    }

    fn route(&self) -> String {
        format!("route add {} via {}", self.pod_range(), self.address())
    }
}

/// The API server reaches Services, as it must for webhooks, through the proxy of `gateway`.
pub(super) fn create(hosts: &[Host], gateway: &Host) -> Result<()> {
    ip("link set lo up")?;
    ip("link add hub up type bridge")?;
    ip(&format!("address add {HUB}/24 dev hub"))?;
    for host in hosts {
        connect(host, hosts)?;
    }
    ip(&format!("route add {SERVICE_RANGE} via {}", gateway.address()))
}

fn connect(host: &Host, all: &[Host]) -> Result<()> {
    let Host { name, number } = host;
    ip(&format!("netns add {name}"))?;
    ip(&format!("link add node{number} up master hub type veth peer name eth0 netns {name}"))?;
    ip(&host.route())?;

    let on_node = |command: &str| ip(&format!("-netns {name} {command}"));
    on_node("link set lo up")?;
    on_node("link set eth0 up")?;
    on_node(&format!("address add {}/24 dev eth0", host.address()))?;
    // The hub has no default route, so this one only gives a Service's packets somewhere to start for.
    on_node(&format!("route add default via {HUB}"))?;
    all.iter().filter(|other| other.number != *number).try_for_each(|other| on_node(&other.route()))
}

/// Moves the calling thread into the network namespace that this file stands for.
#[cfg(target_os = "linux")]
pub(super) fn enter(namespace: &Path) -> Result<()> {
    use std::os::fd::AsFd;

    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

    let namespace = std::fs::File::open(namespace)?;
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn enter(_: &Path) -> Result<()> {
    anyhow::bail!("only Linux has network namespaces")
}

fn ip(command: &str) -> Result<()> {
    run(Command::new("ip").args(command.split(' '))).map(drop)
}
