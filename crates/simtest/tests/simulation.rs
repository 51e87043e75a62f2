//! The seeded rounds that every test run plays, and proof that they can fail.

use decant_simtest::consolidation::{self, Company};
use decant_simtest::faults::Safeguard;
use decant_simtest::occurrence::Occurrence;
use decant_simtest::round::{self, Tracing};
use decant_simtest::scenario::Scenario;
use decant_simtest::tally::Tally;
use decant_simtest::upgrade::Runner;

const ROUNDS: u64 = 1_000;

#[test]
fn every_promise_is_kept_and_everything_occurs() {
    let tally = Tally::of_seeds(0..ROUNDS, Scenario::random, None);
    println!("{tally}");
    assert!(tally.has_passed(), "replay a seed with `cargo xtask simulate --seed N`");
}

#[test]
fn a_tally_fails_if_something_never_occurred() {
    let tally = Tally::of_seeds(0..1, Scenario::random, None);
    assert!(tally.broken.is_empty());
    assert!(!tally.has_passed());
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| round::play(Scenario::random(seed), None, Tracing::On).trace;
    for seed in 0..50 {
        assert_eq!(trace(seed), trace(seed), "seed {seed}");
        assert_ne!(trace(seed)[1..], trace(seed + 1)[1..], "seed {seed}");
    }
}

#[test]
fn without_any_one_safeguard_a_workload_loses_pods() {
    for safeguard in [Safeguard::Intent, Safeguard::FreshRead, Safeguard::ServingCheck] {
        let loses_pods = |seed| {
            let report = round::play(Scenario::random(seed), Some(safeguard), Tracing::Off);
            report.broken.is_some_and(|breach| breach.contains("must keep") || breach.contains("must leave"))
        };
        // Few rounds need any one safeguard, and any change to the engine changes which those are.
        assert!((0..10 * ROUNDS).any(loses_pods), "{safeguard:?}");
    }
}

#[test]
fn nothing_is_harmed_without_consent_and_every_spread_is_kept() {
    let tally = Tally::of_seeds(0..ROUNDS / 4, Scenario::random_harm, None);
    assert!(tally.broken.is_empty(), "{tally}\nreplay a seed with `cargo xtask simulate --harm --seed N`");
}

#[test]
fn without_any_one_safeguard_there_is_harm() {
    for (safeguard, harm) in [
        (Safeguard::ServingCheck, "as the primary"),
        (Safeguard::JobLimits, "failed for good"),
        (Safeguard::Hooks, "before its hook"),
        (Safeguard::Hooks, "before the health check"),
        (Safeguard::Rebalancing, "lost its spread"),
    ] {
        let does_it = |seed| {
            let report = round::play(Scenario::random_harm(seed), Some(safeguard), Tracing::Off);
            report.broken.is_some_and(|breach| breach.contains(harm))
        };
        assert!((0..ROUNDS).any(does_it), "{safeguard:?}");
    }
}

#[test]
fn policies_keep_every_promise_with_agents_that_die_and_lag() {
    let tally = Tally::of_seeds(0..ROUNDS / 4, Scenario::random_policy, None);
    assert!(
        tally.broken.is_empty(),
        "{tally}\nreplay a seed with `cargo xtask simulate --policies --seed N`"
    );
    let endings = [true, false].map(|is_done| Occurrence::Ending(Runner::Policy, is_done));
    for occurrence in [Occurrence::KilledAgent, Occurrence::StaleOrder].into_iter().chain(endings) {
        assert!(tally.has_met(occurrence), "{occurrence}");
    }
}

#[test]
fn an_agent_that_does_not_first_take_its_order_reboots_an_open_node() {
    let does_it = |seed| {
        let report =
            round::play(Scenario::random_policy(seed), Some(Safeguard::TakingTheOrder), Tracing::Off);
        report.broken.is_some_and(|breach| breach.contains("while it was open"))
    };
    assert!((0..ROUNDS).any(does_it));
}

#[test]
fn beside_the_operator_an_autoscaler_settles_with_as_few_moves_and_buys_no_node() {
    for seed in 0..ROUNDS / 25 {
        let alone = consolidation::play(seed, Company::Alone);
        assert!(alone.has_settled && alone.nodes_removed > 0, "seed {seed}: {alone:?}");
        for company in [Company::Surge, Company::Gate] {
            let beside = consolidation::play(seed, company);
            let account = format!("seed {seed}, {company:?}: {beside:?}, and alone {alone:?}");
            assert!(beside.has_settled && beside.nodes_bought <= alone.nodes_bought, "{account}");
            assert!(
                beside.moves * 10 <= alone.moves * 12 && beside.nodes_removed == alone.nodes_removed,
                "{account}"
            );
            assert!(company != Company::Gate || beside.worst_shortfall == 0, "{account}");
        }
    }
}

#[test]
fn without_the_mark_on_a_handed_over_pod_it_buys_nodes_that_nothing_needs() {
    let bought = |company| -> usize {
        (0..ROUNDS / 25).map(|seed| consolidation::play(seed, company).nodes_bought).sum()
    };
    assert!(bought(Company::GateWithoutMarks) > bought(Company::Alone));
}
