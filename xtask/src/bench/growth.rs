//! How a plan's cost grows with a cluster of an awkward shape.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::cost::Cost;
use super::verdict;
use crate::snapshot::shapes::Awkward;

const RUNS: usize = 3;
const MOST_GROWTH: f64 = 15.0;
const ONE_ZONE: &str = "--selector=topology.kubernetes.io/zone=zone-0";

/// Each with its full number of nodes, and those that are planned.
const SHAPES: [(&str, Awkward, usize, &str); 6] = [
    ("one Deployment of 4,000, spread over zones", Awkward::Spread, 200, "--all"),
    ("one Deployment of 1,000, anti-affine", Awkward::AntiAffine, 1000, "--all"),
    ("one zone of 1,000 anti-affine Deployments", Awkward::ManyAntiAffine, 400, ONE_ZONE),
    ("10,000 pods and no room", Awkward::Full, 400, "--all"),
    ("one StatefulSet of 600", Awkward::Stateful, 200, "--all"),
    ("one budget over 2,000 pods", Awkward::OneBudget, 200, "--all"),
];

pub fn run(decant: &Path) -> Result<()> {
    let snapshot = tempfile::NamedTempFile::new()?;
    println!("Seconds on one thread (median of {RUNS})");
    println!("{:45}NODES  TENTH  WHOLE  RATIO  AT MOST {MOST_GROWTH}", "SHAPE");
    for (name, shape, nodes, targets) in SHAPES {
        let seconds = |nodes| -> Result<f64> {
            shape.write(snapshot.path(), nodes)?;
            Ok(Cost::median(RUNS, || measure(decant, snapshot.path(), targets))?.time.as_secs_f64())
        };
        let (tenth, whole) = (seconds(nodes / 10)?, seconds(nodes)?);
        let ratio = whole / tenth;
        println!("{name:45}{nodes:<7}{tenth:<7.2}{whole:<7.2}{ratio:<7.1}{}", verdict(ratio <= MOST_GROWTH));
    }
    Ok(())
}

fn measure(decant: &Path, snapshot: &Path, targets: &str) -> Result<Cost> {
    let mut command = Command::new(decant);
    command.args(["plan", targets, "-o", "json", "-f"]).arg(snapshot).env("RAYON_NUM_THREADS", "1");
    let (cost, report) = Cost::of(&mut command)?;
    ensure!(serde_json::from_str::<Value>(&report)?["nodes"][0].is_object(), "no node was planned");
    Ok(cost)
}
