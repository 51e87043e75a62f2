//! `plan --all` on a live cluster, beside kubectl's list of its pods.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use decant_sandbox::{Flaky, Sandbox};

use super::cost::Cost;
use super::{population, verdict};

const PODS: usize = 10_000;
const RUNS: usize = 3;

pub fn run(decant: &Path) -> Result<()> {
    let sandbox = Sandbox::start()?;
    population::fill(&sandbox, &population::apps(PODS, false), true);
    let proxy = Flaky::start(sandbox.port);
    let kubeconfig = sandbox.kubeconfig_via(proxy.port, None);

    println!("{PODS} pods (median of {RUNS})");
    println!("{:42}SECONDS  MiB SENT  PEAK MiB", "COMMAND");
    let row = |line: &str, program: &dyn Fn() -> Command, last_line: &str| -> Result<(f64, f64)> {
        let cost = Cost::median(RUNS, || {
            let mut command = program();
            command.args(line.split(' ').skip(1)).arg("--kubeconfig").arg(&kubeconfig);
            let (cost, report) = Cost::of(&mut command)?;
            ensure!(report.contains(last_line), "{line} did not print {last_line}");
            Ok(cost)
        })?;
        let seconds = cost.time.as_secs_f64();
        let mib = (proxy.take_byte_count() / RUNS) as f64 / f64::from(1 << 20);
        println!("{line:42}{seconds:<9.2}{mib:<10.1}{}", cost.peak_mib);
        Ok((seconds, mib))
    };
    let plan = || sandbox.command(decant);
    let (theirs, _) = row("kubectl get pods -A -o json", &|| sandbox.kubectl(), r#""kind": "List""#)?;
    let (seconds, sent) = row("decant plan --all", &plan, "node-99")?;
    let (_, uncompressed) = row("decant plan --all --disable-compression", &plan, "node-99")?;

    println!("{:.2} of kubectl's time; target at most 1: {}", seconds / theirs, verdict(seconds <= theirs));
    let share = sent / uncompressed;
    println!("{share:.2} of the uncompressed bytes; target at most 0.2: {}", verdict(share <= 0.2));
    Ok(())
}
