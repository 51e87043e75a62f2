//! `cargo xtask test` and `cargo xtask soak`.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::build::{Profile, build, cargo};
use crate::{generate, real};

const DRAIN_TESTS: [&str; 4] = ["promises::", "hazards::", "draining::", "scaling::"];
const CARGO_TEST: [&str; 4] = ["test", "--workspace", "--locked", "--no-fail-fast"];

pub fn run(rounds: Option<u32>, with_real_nodes: bool, filter: Option<&str>) -> Result<()> {
    generate::run(true)?;
    // Installed here, so that no test's deadline includes a download.
    decant_sandbox::install()?;
    ensure!(cargo().args(CARGO_TEST).arg("--no-run").status()?.success(), "the build failed");

    let mut simulations = simulations(filter)?;
    std::thread::scope(|threads| {
        let simulated = threads.spawn(move || simulations.output());
        let on_real_nodes = if with_real_nodes { real::test(filter) } else { Ok(()) };
        let others = all_others(rounds, filter);

        let simulated = simulated.join().expect("running a command does not panic")?;
        std::io::stderr().write_all(&simulated.stderr)?;
        std::io::stdout().write_all(&simulated.stdout)?;
        ensure!(simulated.status.success(), "some simulations failed");
        on_real_nodes.and(others)
    })
}

/// They need nothing but the processor, so they take the time in which the other tests wait for a cluster.
fn simulations(filter: Option<&str>) -> Result<Command> {
    let cargo = cargo();
    let mut command = Command::new("nice");
    command.args(["-n", "19"]).arg(cargo.get_program()).args(CARGO_TEST);
    for (removed, _) in cargo.get_envs() {
        command.env_remove(removed);
    }
    // Naming the package instead would build it again, with fewer features.
    for test in std::fs::read_dir("crates/simtest/tests")?.chain(std::fs::read_dir("crates/sim/tests")?) {
        command.arg("--test").args(test?.path().file_stem());
    }
    // This is for the simulator's seeded properties. The other libraries' tests take only seconds.
    command.arg("--lib").args(filter);
    Ok(command)
}

fn all_others(rounds: Option<u32>, filter: Option<&str>) -> Result<()> {
    let tests = |filters: &[&str]| {
        let mut command = cargo();
        // The tests mostly wait for the cluster, so more of them than cores can run at once.
        command
            .args(CARGO_TEST)
            .args(["--exclude", "decant-simtest", "--exclude", "decant-sim", "--", "--test-threads=7"])
            .args(filters);
        // Several control planes share the cores, and Go would spend a fifth of their time looking for work.
        command.env("GOMAXPROCS", "1");
        command.envs(rounds.map(|rounds| ("DECANT_ROUNDS", rounds.to_string())));
        command
    };
    ensure!(tests(filter.as_slice()).status()?.success(), "some tests failed");
    if filter.is_none() {
        eprintln!("The drain tests again, with Decant in place of Kubernetes' disruption controller");
        let mut again = tests(&DRAIN_TESTS);
        let mut again = again.env(decant_sandbox::DISRUPTION_VARIABLE, build(Profile::Dev)?).spawn()?;
        // Both mostly wait, so they run side by side.
        let soaked = soak(0..6);
        ensure!(again.wait()?.success(), "some tests failed");
        soaked?;
    }
    Ok(())
}

pub fn soak(seeds: std::ops::Range<u64>) -> Result<()> {
    // A copy, so that a build meanwhile does not change what is being tested.
    let folder = tempfile::tempdir()?;
    let decant = folder.path().join("decant");
    std::fs::copy(build(Profile::Dev)?, &decant)?;
    decant_sandbox::soak::run(&decant, seeds, Path::new("target/soak"))
}
