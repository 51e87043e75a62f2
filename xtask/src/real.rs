//! The tasks that run on real nodes.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use decant_sandbox::real::{Enclosure, Entry, IMAGES_VARIABLE, RealCluster};

use crate::build::{Profile, cargo};
use crate::image;

pub fn test(filter: Option<&str>) -> Result<()> {
    Enclosure::prepare()?;
    let images = image::for_real_nodes(Profile::Dev)?;
    let mut command = cargo();
    command.args(["test", "--workspace", "--locked", "--test", "real"]);
    // Each test has a cluster of its own, and two at once would starve each other's proxies.
    command.args(["--", "--test-threads=1"]).args(filter).env(IMAGES_VARIABLE, images);
    ensure!(command.status()?.success(), "some tests on real nodes failed");
    Ok(())
}

/// Builds the images, and runs this same command again in an enclosure. There `work` gets a cluster, and a `decant`.
pub fn run(
    profile: Profile,
    workers: &'static [&'static str],
    work: impl FnOnce(&RealCluster, &Path) -> Result<()>,
) -> Result<()> {
    let prepare = |command: &mut Command| {
        command.args(std::env::args_os().skip(1)).env(IMAGES_VARIABLE, image::for_real_nodes(profile)?);
        Ok(())
    };
    match Enclosure::enter(prepare)? {
        Entry::Inside(enclosure) => {
            println!("Starting a cluster with real kubelets, kube-proxy and Traefik...");
            work(&RealCluster::start(enclosure, workers)?, &image::folder(profile)?.join("decant"))
        }
        Entry::Ended(status) => std::process::exit(status.code().unwrap_or(1)),
    }
}
