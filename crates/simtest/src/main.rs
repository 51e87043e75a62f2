//! `cargo xtask simulate`.

use std::process::ExitCode;

use clap::Parser;
use decant_simtest::faults::Safeguard;
use decant_simtest::round::{self, Tracing};
use decant_simtest::scenario::Scenario;
use decant_simtest::tally::Tally;

/// Play seeded drains under faults on a simulated cluster, and check the promises
#[derive(Parser)]
#[command(name = "cargo xtask simulate")]
struct Arguments {
    /// How many seeds to play, counting from 0
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    rounds: u64,
    /// Play only this seed, and print all that happens
    #[arg(long, value_name = "N", conflicts_with = "rounds")]
    seed: Option<u64>,
    /// Have every seed play several rolls and NodeDrains at once, as one in eight does anyway
    #[arg(long)]
    upgrades: bool,
    /// Have every seed play primaries, quorums, a Job and spread constraints
    #[arg(long, conflicts_with = "upgrades")]
    harm: bool,
    /// Have every seed play a MaintenancePolicy, with agents that die and lag
    #[arg(long, conflicts_with_all = ["upgrades", "harm"])]
    policies: bool,
    /// Take a safeguard away, to see a promise break
    #[arg(long, value_name = "SAFEGUARD")]
    without: Option<Safeguard>,
}

fn main() -> ExitCode {
    let Arguments { rounds, seed, upgrades, harm, policies, without } = Arguments::parse();
    let draw = match (upgrades, harm, policies) {
        (true, ..) => Scenario::random_upgrades,
        (_, true, _) => Scenario::random_harm,
        (.., true) => Scenario::random_policy,
        _ => Scenario::random,
    };
    let has_passed = match seed {
        Some(seed) => {
            let report = round::play(draw(seed), without, Tracing::On);
            println!("{}", report.trace.join("\n"));
            report.broken.is_none()
        }
        None => {
            let tally = Tally::of_seeds(0..rounds, draw, without);
            println!("{tally}");
            // Those alone do not reach all that a drain can meet with.
            if upgrades || harm || policies { tally.broken.is_empty() } else { tally.has_passed() }
        }
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
