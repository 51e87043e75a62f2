//! `plan --all` on a generated snapshot at Kubernetes' largest supported size, beside `jq empty`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cost::Cost;
use super::verdict;
use crate::snapshot::large::{self, PODS_PER_NODE};

const RUNS: usize = 3;
const NODES: usize = 5000;
const MOST_MIB: u64 = 400;

pub fn run(decant: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let snapshot = folder.path().join("snapshot.json");
    large::write(&snapshot, NODES)?;
    let size = snapshot.metadata()?.len() >> 20;
    println!("{NODES} nodes and {} pods in {size} MiB (median of {RUNS})", NODES * PODS_PER_NODE);

    println!("{:22}SECONDS  PEAK MiB", "COMMAND");
    let row = |name: &str, program: &Path, words: &[&str], rated_nodes: usize| -> Result<Cost> {
        let cost = Cost::median(RUNS, || {
            let (cost, report) = Cost::of(Command::new(program).args(words).arg(&snapshot))
                .with_context(|| format!("cannot measure {name}"))?;
            let rated = report.lines().filter(|line| line.starts_with("node-")).count();
            ensure!(rated >= rated_nodes, "{name} rated {rated} of {rated_nodes} nodes");
            Ok(cost)
        })?;
        println!("{name:22}{:<9.2}{}", cost.time.as_secs_f64(), cost.peak_mib);
        Ok(cost)
    };
    let jq = row("jq empty", Path::new("jq"), &["empty"], 0)?;
    row("decant plan node-0", decant, &["plan", "node-0", "-f"], 0)?;
    let all = row("decant plan --all", decant, &["plan", "--all", "-f"], NODES)?;

    let ratio = all.time.div_duration_f64(jq.time);
    println!("{ratio:.1} times jq's time; target at most 1: {}", verdict(ratio <= 1.0));
    println!("target at most {MOST_MIB} MiB: {}", verdict(all.peak_mib <= MOST_MIB));
    Ok(())
}
