//! `plan --all` on a generated snapshot at Kubernetes' largest supported size, and on a tenth of it.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::cost::Cost;
use super::verdict;
use crate::snapshot::large::{self, PODS_PER_NODE};

const RUNS: usize = 5;

pub fn run(decant: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    println!("NODES  PODS     FILE MiB  SECONDS  PEAK MiB  (median of {RUNS})");
    let mut results = Vec::new();
    for nodes in [500, 5000] {
        let snapshot = folder.path().join("snapshot.json");
        large::write(&snapshot, nodes)?;
        let Cost { time, peak_mib: peak } = Cost::median(RUNS, || measure(decant, &snapshot, nodes))?;
        let (pods, size, seconds) =
            (nodes * PODS_PER_NODE, snapshot.metadata()?.len() >> 20, time.as_secs_f64());
        println!("{nodes:<7}{pods:<9}{size:<10}{seconds:<9.2}{peak}");
        results.push((seconds, peak));
    }
    let ((tenth, _), (seconds, peak)) = (results[0], results[1]);
    println!("under 10 s and 1 GiB: {}", verdict(seconds < 10.0 && peak < 1024));
    println!(
        "{:.1} times as long as a tenth; target at most 12: {}",
        seconds / tenth,
        verdict(seconds / tenth <= 12.0)
    );
    Ok(())
}

fn measure(decant: &Path, snapshot: &Path, nodes: usize) -> Result<Cost> {
    let (cost, report) = Cost::of(Command::new(decant).args(["plan", "--all", "-f"]).arg(snapshot))?;
    let rated = report.lines().filter(|line| line.starts_with("node-")).count();
    ensure!(rated == nodes, "the plan rated {rated} of {nodes} nodes");
    Ok(cost)
}
