//! What real nodes need of the machine, and the programs that are fetched for them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::cgroups::Cgroups;
use crate::programs::{Programs, cached, from_conda_forge, from_debian};

/// With the libraries that they link, other than those of every Debian.
const DEBIAN_PACKAGES: &str = "containerd runc containernetworking-plugins libseccomp2 \
    nftables libnftables1 libnftnl11 libjansson4 libmnl0 libxtables12 libedit2";
const TRAEFIK: &str = "traefik=3.7.1";

/// Says why real nodes cannot run here, if they cannot.
pub(super) fn check_machine() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "they need Linux");
    ensure!(rustix::process::geteuid().is_root(), "they need root, to make namespaces and cgroups");
    ensure!(
        Cgroups::own()?.directory_of("cpu").is_some(),
        "they need cgroup v1, and this machine has only cgroup v2"
    );
    for (program, package) in [("apt-get", "Debian"), ("ip", "iproute2"), ("unshare", "util-linux")] {
        ensure!(Programs::on_path().locate(program).is_some(), "they need {program}, from {package}");
    }
    Ok(())
}

pub(super) struct NodePrograms {
    /// The folder that holds kubelet and kube-proxy.
    pub kubernetes: PathBuf,
    /// Where Debian's packages are unpacked.
    pub debian: PathBuf,
    pub traefik: PathBuf,
}

impl NodePrograms {
    pub fn find() -> Result<Self> {
        let kubelet = Programs::find()?.locate("kubelet");
        let kubernetes = kubelet.as_deref().and_then(|kubelet| kubelet.parent());
        let kubernetes =
            kubernetes.context("they need kubelet and kube-proxy, which come from conda-forge")?;
        Ok(Self {
            kubernetes: kubernetes.to_owned(),
            debian: cached("node-programs", |prefix| from_debian(prefix, &[DEBIAN_PACKAGES]))?,
            traefik: cached(&TRAEFIK.replace('=', "-"), |prefix| from_conda_forge(prefix, &[TRAEFIK]))?
                .join("bin/traefik"),
        })
    }
}
