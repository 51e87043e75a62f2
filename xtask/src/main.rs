//! `cargo xtask`: the project's demo, tests, benchmarks and generators.

mod bench;
mod build;
mod demo;
mod dist;
mod fuzz;
mod generate;
mod image;
mod picture;
mod real;
mod snapshot;
mod test;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};

use crate::build::{Profile, build, cargo};

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Show kubectl drain stuck on a few apps, and decant drain finishing
    Demo {
        /// Leave the cluster up to play with, until Ctrl-C
        #[arg(long)]
        keep: bool,
        /// Use real nodes, and count failed requests; needs root
        #[arg(long, conflicts_with = "keep")]
        real: bool,
    },
    /// Run all tests, installing the control plane if need be
    Test {
        /// Run this many rounds of the differential tests
        #[arg(long, value_name = "N")]
        rounds: Option<u32>,
        /// Also run the tests on real nodes, or only those; needs root
        #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "too")]
        real: Option<RealTests>,
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Drain seeded random clusters under random faults, and check the promises
    Soak {
        #[arg(long, value_name = "N", default_value_t = 200)]
        rounds: u64,
        /// Of the first round; the others count on from it
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
    },
    /// Play seeded drains under faults on a simulated cluster, and check the promises
    #[command(disable_help_flag = true)]
    Simulate {
        /// --rounds, --seed, --upgrades, --harm, --policies, --without or --help
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Feed one parser what libFuzzer makes up; needs a C++ compiler
    Fuzz {
        parser: fuzz::Parser,
        #[arg(long, value_name = "N", default_value_t = 600)]
        seconds: u32,
    },
    /// Build the release archive, its checksum and a krew manifest in target/dist
    Dist {
        /// Pack every platform's programs, from folders in this one such as linux-amd64, and build none
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
        /// Where the archive will be published, for the manifest
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// Then drain a sandbox with the archive, and with `cargo install` of the last commit
        #[arg(long)]
        verify: bool,
    },
    /// Build the operator's image, as an OCI archive in target/dist
    Image {
        /// Also push it, as REGISTRY/decant, with the login that docker or podman has stored
        #[arg(long, value_name = "REGISTRY")]
        push: Option<String>,
    },
    /// Measure a release build
    #[command(subcommand)]
    Bench(Bench),
    /// Write the CRDs and the generated pages of the manual
    Gen {
        /// Fail if they are stale, and write nothing
        #[arg(long)]
        check: bool,
        /// Write the README's picture of a forecast instead; needs chromium
        #[arg(long, conflicts_with = "check")]
        picture: bool,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RealTests {
    Too,
    Only,
}

#[derive(Subcommand)]
enum Bench {
    /// Failed requests on real nodes, under kubectl drain, decant drain and the gate; needs root
    Requests {
        /// How often each drainer drains
        #[arg(long, value_name = "N", default_value_t = 10)]
        drains: usize,
    },
    /// A roll of real etcd and Valkey under a steady writer, beside a loop of kubectl drain; needs root
    Databases {
        /// How often each tool rolls each database
        #[arg(long, value_name = "N", default_value_t = 3)]
        rolls: usize,
    },
    /// decant drain beside kubectl drain
    Drain,
    /// decant plan --all on a snapshot of 5,000 nodes, beside jq empty; needs jq
    Plan,
    /// decant plan on clusters of awkward shapes, at two sizes
    Growth,
    /// decant plan --all on a cluster of 10,000 pods, beside kubectl get pods
    Live,
    /// decant forecast on snapshots of 50 and 500 nodes
    Forecast,
    /// A NodeDrain over 10 of 20 nodes, beside a loop of kubectl drain
    Pool,
    /// A forecast's time, beside that of the roll, on 21 random clusters
    Accuracy,
    /// decant roll over 9 and 30 nodes at every pace, beside a loop of kubectl drain and uncordon
    Roll,
    /// The operator's delay from a cordon to its first write
    React,
    /// The disruption controller beside kube-controller-manager's
    Footprint {
        #[arg(long, value_name = "N", default_value_t = 10_000)]
        pods: usize,
        /// Put every budget in one namespace
        #[arg(long)]
        one_namespace: bool,
    },
}

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    match Task::parse() {
        Task::Demo { real: true, .. } => real::run(Profile::Dev, &["a", "b"], demo::real::run),
        Task::Demo { keep, .. } => demo::simulated::run(&build(Profile::Dev)?, keep),
        Task::Test { real: Some(RealTests::Only), filter, .. } => real::test(filter.as_deref()),
        Task::Test { rounds, real, filter } => test::run(rounds, real.is_some(), filter.as_deref()),
        Task::Image { push } => image::run(push.as_deref()),
        Task::Bench(Bench::Requests { drains }) => {
            real::run(Profile::Release, &["a", "b"], |cluster, decant| {
                bench::requests::run(cluster, decant, drains)
            })
        }
        Task::Bench(Bench::Databases { rolls }) => bench::databases::run(rolls),
        Task::Bench(Bench::Drain) => bench::drain::run(&build(Profile::Release)?),
        Task::Bench(Bench::Plan) => bench::plan::run(&build(Profile::Release)?),
        Task::Bench(Bench::Growth) => bench::growth::run(&build(Profile::Release)?),
        Task::Bench(Bench::Live) => bench::live::run(&build(Profile::Release)?),
        Task::Bench(Bench::Forecast) => bench::forecast::run(&build(Profile::Release)?),
        Task::Bench(Bench::React) => bench::react::run(&build(Profile::Release)?),
        Task::Bench(Bench::Footprint { pods, one_namespace }) => {
            bench::footprint::run(&build(Profile::Release)?, pods, one_namespace)
        }
        Task::Bench(Bench::Pool) => bench::pool::run(&build(Profile::Release)?),
        Task::Bench(Bench::Accuracy) => bench::accuracy::run(&build(Profile::Release)?),
        Task::Bench(Bench::Roll) => bench::roll::run(&build(Profile::Release)?),
        Task::Soak { rounds, seed } => test::soak(seed..seed.saturating_add(rounds)),
        Task::Simulate { arguments } => simulate(&arguments),
        Task::Fuzz { parser, seconds } => fuzz::run(parser, seconds),
        Task::Dist { from, base_url, verify } => dist::run(from.as_deref(), base_url.as_deref(), verify),
        Task::Gen { picture: true, .. } => picture::run(&build(Profile::Dev)?),
        Task::Gen { check, .. } => generate::run(check),
    }
}

fn simulate(arguments: &[String]) -> Result<()> {
    let run = ["run", "--quiet", "--release", "--package", "decant-simtest", "--"];
    ensure!(cargo().args(run).args(arguments).status()?.success(), "the simulation failed");
    Ok(())
}
