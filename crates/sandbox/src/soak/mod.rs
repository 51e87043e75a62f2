//! Seeded random clusters, drained under random faults, and judged by what a watch saw of them.
//!
//! Rounds run in waves that share a control plane and an operator, so each also suffers the others' restarts.
//! A seed fixes a round's cluster and its faults, but not their timing against the controllers.

mod judge;
mod round;
mod script;
mod vault;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};

use self::round::Round;
use self::script::{Fault, Script};
use self::vault::Vault;
use crate::flaky::Flaky;
use crate::{Release, Replica, Sandbox, in_parallel};

const WAVE: usize = 10;
const WAVES_PER_CONTROL_PLANE: usize = 4;

/// The logs of rounds that fail are kept in `folder`.
pub fn run(decant: &Path, seeds: Range<u64>, folder: &Path) -> Result<()> {
    let (seeds, mut failures, mut tally) = (Vec::from_iter(seeds), 0, BTreeMap::<String, usize>::new());
    std::fs::create_dir_all(folder)?;
    for batch in seeds.chunks(WAVE * WAVES_PER_CONTROL_PLANE) {
        let mut stage = Stage::start(decant)?;
        let vault = Vault::strand(&stage.release.sandbox);
        for wave in batch.chunks(WAVE) {
            let scripts: Vec<_> = wave.iter().map(|seed| Script::draw(*seed)).collect();
            scripts
                .iter()
                .flat_map(Script::ingredients)
                .for_each(|name| *tally.entry(name).or_default() += 1);
            let failed = stage.play(&scripts, folder)?;
            println!("seeds {} to {}: {failed} failed", wave[0], wave[wave.len() - 1]);
            failures += failed;
        }
        if let Err(complaint) = outcome(|| vault.check()) {
            println!("FAILED beside seeds {} to {}: {complaint}", batch[0], batch[batch.len() - 1]);
            failures += 1;
        }
    }
    println!(
        "{} rounds, with {}",
        seeds.len(),
        Vec::from_iter(tally.iter().map(|(name, count)| format!("{count} {name}"))).join(", ")
    );
    ensure!(failures == 0, "{failures} failed; `cargo xtask soak --seed N --rounds 1` runs one again");
    Ok(())
}

/// The sandbox's helpers panic when a wait runs out, which here is one round's failure.
fn outcome(work: impl FnOnce()) -> Result<(), String> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|panic| panic.downcast_ref::<String>().cloned().unwrap_or_default())
}

struct Stage<'s> {
    decant: &'s Path,
    release: Release,
    proxy: Flaky,
    operator: Option<Replica>,
    /// Of the operators that have been killed.
    log: String,
}

impl<'s> Stage<'s> {
    fn start(decant: &'s Path) -> Result<Self> {
        let values = [
            "controllers={surge,drains,volumes}",
            "replicas=0",
            "policy.downtime=brief",
            "policy.settle=200ms",
            "policy.withdraw=200ms",
            "policy.readyTimeout=10s",
            "volumes.grace=2s",
        ];
        let mut release = Release::install(Sandbox::start()?, &values);
        let proxy = Flaky::start(release.sandbox.port);
        release.port = proxy.port;
        let mut stage = Self { decant, release, proxy, operator: None, log: String::new() };
        stage.restart_operator();
        Ok(stage)
    }

    fn operator_log(&self) -> String {
        self.log.clone()
            + &self.operator.as_ref().and_then(|it| std::fs::read_to_string(&it.log).ok()).unwrap_or_default()
    }

    fn restart_operator(&mut self) {
        self.log = self.operator_log();
        self.operator = None;
        self.operator = Some(self.release.start(self.decant, &["--lease-duration=4s"]));
    }

    /// Returns how many rounds failed.
    fn play(&mut self, scripts: &[Script], folder: &Path) -> Result<usize> {
        let sandbox = self.release.sandbox.clone();
        let mut rounds = in_parallel(scripts, WAVE, |script| Round::set_up(script, &sandbox, self.decant));
        let mut timeline: Vec<_> = rounds
            .iter()
            .enumerate()
            .flat_map(|(position, round)| {
                round.script.faults.iter().map(move |(at, fault)| (*at, position, *fault))
            })
            .collect();
        timeline.sort_by_key(|(at, ..)| *at);
        let started = Instant::now();
        for (at, position, fault) in timeline {
            std::thread::sleep(at.saturating_sub(started.elapsed()));
            match fault {
                Fault::RestartApiServer => sandbox.launch("kube-apiserver")?,
                Fault::RestartControllerManager => sandbox.launch("kube-controller-manager")?,
                Fault::Kill if rounds[position].is_the_operators() => self.restart_operator(),
                Fault::Network(weather) if rounds[position].is_the_operators() => {
                    self.proxy.suffer(weather, script::SPELL)
                }
                fault => rounds[position].suffer(fault),
            }
        }

        // A ReplicaSet whose watch missed a pod's creation waits five minutes for it, unless its controller restarts.
        if scripts
            .iter()
            .flat_map(|script| &script.faults)
            .any(|(_, fault)| *fault == Fault::RestartApiServer)
        {
            sandbox.launch("kube-controller-manager")?;
        }
        let rounds = Vec::from_iter(rounds.into_iter().map(Mutex::new));
        let verdicts = in_parallel(&rounds, WAVE, |round| {
            let mut round = round.lock().expect("no holder panics");
            outcome(|| round.finish()).err().map(|complaint| (round.script, complaint, round.account()))
        });
        let complaints = Vec::from_iter(verdicts.into_iter().flatten());
        for (script, complaint, account) in &complaints {
            let path = folder.join(format!("seed-{}.log", script.seed));
            std::fs::write(&path, format!("{script:?}\n{account}\n{}", self.operator_log()))?;
            println!("FAILED seed {}: {complaint} ({})", script.seed, path.display());
        }
        Ok(complaints.len())
    }
}
