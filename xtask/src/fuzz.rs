//! Builds `crates/fuzz` with libFuzzer's instrumentation, and runs it on one parser.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::build::{cargo, executable_of};

/// What cargo-fuzz asks of the compiler, less the sanitizers, which need nightly and guard against `unsafe`.
const COVERAGE: &str = "-C passes=sancov-module \
    -C llvm-args=-sanitizer-coverage-level=3 \
    -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
    -C llvm-args=-sanitizer-coverage-pc-table \
    -C llvm-args=-sanitizer-coverage-trace-compares";

const SAMPLE_DUMPS: [&str; 2] =
    ["crates/cli/tests/data/chart.yaml", "crates/cli/tests/data/snapshot-v1alpha1.json"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Parser {
    Dumps,
    Selectors,
    Quantities,
    Durations,
    Marks,
}

pub fn run(parser: Parser, seconds: u32) -> Result<()> {
    let value = parser.to_possible_value().context("the parser has no name")?;
    let name = value.get_name();
    let folder = Path::new("target/fuzz").join(name);
    let corpus = folder.join("corpus");
    std::fs::create_dir_all(&corpus)?;
    for (number, seed) in seeds(parser, name)?.iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed)?;
    }

    let status = Command::new(build()?)
        .env("DECANT_FUZZ", name)
        // So that one input always covers the same code.
        .env("RAYON_NUM_THREADS", "1")
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-artifact_prefix={}/", folder.display()))
        // An input that takes this many seconds counts as a hang.
        .arg("-timeout=30")
        .arg(&corpus)
        .status()?;
    ensure!(status.success(), "an input failed, and is kept in {}", folder.display());
    Ok(())
}

fn seeds(parser: Parser, name: &str) -> std::io::Result<Vec<String>> {
    if parser == Parser::Dumps {
        return SAMPLE_DUMPS.iter().map(std::fs::read_to_string).collect();
    }
    let lines = std::fs::read_to_string(format!("crates/fuzz/seeds/{name}.txt"))?;
    Ok(lines.lines().map(str::to_owned).collect())
}

fn build() -> Result<PathBuf> {
    let mut command = cargo();
    command.args(["build", "--locked", "--message-format=json-render-diagnostics"]);
    command.args(["--package", "decant-fuzz", "--features", "libfuzzer", "--profile", "fuzz"]);
    // With a target named, build scripts are spared the flags, with which they would not link.
    command.args(["--target", "host-tuple"]).env("RUSTFLAGS", COVERAGE);
    executable_of(command)
}
