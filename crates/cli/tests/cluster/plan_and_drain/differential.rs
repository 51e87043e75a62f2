//! Random small clusters, each planned and then drained. `DECANT_SEED` plays one of them alone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use decant_model::policy::Downtime;

use super::draw::{self, THEMES};
use super::tally::Tally;
use super::trial::Trial;
use crate::support::*;

/// Rounds mostly wait for timeouts, so many can share a control plane.
const AT_ONCE: usize = 10;

#[test]
fn plans_agree_with_real_drains() {
    let seeds: Vec<u64> = match std::env::var("DECANT_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => seeds(THEMES).collect(),
    };
    let _machine = take_the_machine();
    let sandbox = Sandbox::start().unwrap();
    let rounds = in_parallel(&seeds, AT_ONCE, |&seed| {
        (seed, catch_unwind(AssertUnwindSafe(|| play(&sandbox, seed))).ok())
    });

    let tally = Tally::of(rounds.iter().flat_map(|(_, trials)| trials.iter().flatten()));
    println!("{} rounds\n{tally}", rounds.len());
    let agree = |trials: &Vec<Trial>| trials.iter().all(|trial| trial.disagreement().is_none());
    let failed: Vec<_> = rounds
        .iter()
        .filter(|(_, trials)| !trials.as_ref().is_some_and(agree))
        .map(|(seed, _)| seed)
        .collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with DECANT_SEED");
    if seeds.len() as u64 >= THEMES {
        assert!(tally.never_seen().is_empty(), "these never occurred: {:?}", tally.never_seen());
    }
}

fn play(sandbox: &Arc<Sandbox>, seed: u64) -> Vec<Trial> {
    let scene = Scene::new(Arc::clone(sandbox), &format!("seed-{seed}"));
    let mut round = draw::round(seed);
    round.build(&scene);
    let mut trials = vec![Trial::run(&scene, round.drained, &round.options)];
    // A refusal leaves the cluster as it was, so the rest of the round can still be tried.
    if trials[0].is_refused {
        round.options.policy.downtime = round.options.policy.downtime.max(Downtime::Brief);
        round.options.filters.force = true;
        round.options.filters.delete_emptydir_data = true;
        trials.push(Trial::run(&scene, round.drained, &round.options));
    }
    for disagreement in trials.iter().filter_map(Trial::disagreement) {
        let workloads: Vec<_> = round.workloads.iter().map(|workload| format!("  {workload:?}")).collect();
        println!("seed {seed}: {:?}\n{}\n{disagreement}\n", round.features, workloads.join("\n"));
    }
    trials
}
