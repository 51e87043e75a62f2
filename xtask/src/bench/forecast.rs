//! `forecast` of 500 nodes and 15,000 pods, and of a tenth of that.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::cost::Cost;
use super::verdict;
use crate::snapshot::large::{self, PODS_PER_NODE};

const RUNS: usize = 3;
const UPGRADES: [&str; 5] =
    ["--drainer decant", "--strategy replace", "--drainer kubectl", "--parallel 5", "--parallel 10%"];

pub fn run(decant: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (tenth, whole) = (folder.path().join("tenth.json"), folder.path().join("whole.json"));
    large::write(&tenth, 50)?;
    large::write(&whole, 500)?;
    println!("Seconds for 50 and 500 nodes with {PODS_PER_NODE} pods each (median of {RUNS})");
    println!("{:<34}50    500    RATIO  PEAK MiB  UNDER 10 s  AT MOST 15 TIMES", "FLAGS");
    for flags in UPGRADES {
        // By default the smaller one would be played more closely, which would flatter the ratio.
        let small = Cost::median(RUNS, || {
            measure(decant, &tenth, &format!("{flags} --plays 2 --resolution 30s"), 50)
        })?;
        let large = Cost::median(RUNS, || measure(decant, &whole, flags, 500))?;
        let seconds = large.time.as_secs_f64();
        let ratio = seconds / small.time.as_secs_f64();
        println!(
            "{flags:<34}{:<6.2}{seconds:<7.2}{ratio:<7.1}{:<10}{:<12}{}",
            small.time.as_secs_f64(),
            large.peak_mib,
            verdict(seconds < 10.0),
            verdict(ratio <= 15.0)
        );
    }
    Ok(())
}

fn measure(decant: &Path, snapshot: &Path, flags: &str, nodes: usize) -> Result<Cost> {
    let mut command = Command::new(decant);
    command.args(["forecast", "-o", "json", "-f"]).arg(snapshot).args(flags.split(' '));
    let (cost, report) = Cost::of(&mut command)?;
    let played = serde_json::from_str::<Value>(&report)?["nodes"].as_array().map_or(0, Vec::len);
    ensure!(played == nodes, "the forecast played {played} of {nodes} nodes");
    Ok(cost)
}
