//! Each random cluster is built once for each drainer, forecast, and then upgraded. `DECANT_SEED` plays one alone.

use std::sync::Arc;

use super::draw::Cluster;
use super::upgrade::{self, Upgrade};
use crate::support::*;

const DRAINERS: [&str; 2] = ["kubectl", "decant"];
/// The upgrades mostly wait, so this many seeds share a control plane.
const SEEDS_AT_ONCE: usize = 5;

struct Round {
    drainer: &'static str,
    scene: Scene,
    cluster: Cluster,
}

#[derive(Debug, Default)]
struct Score {
    workloads: usize,
    went_down: usize,
    blocked: usize,
    marked_as_depending: usize,
    wrong: Vec<String>,
}

#[test]
fn forecasts_agree_with_real_upgrades() {
    let seeds: Vec<u64> = match std::env::var("DECANT_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => seeds(3).collect(),
    };
    let _machine = take_the_machine();
    let mut scores = DRAINERS.map(|drainer| (drainer, Score::default()));
    for wave in seeds.chunks(SEEDS_AT_ONCE) {
        let sandbox = Sandbox::start().unwrap();
        let rounds: Vec<_> =
            wave.iter().flat_map(|seed| DRAINERS.map(|it| Round::new(&sandbox, *seed, it))).collect();
        // In phases, so that no upgrade is slowed by another round's forecast.
        in_parallel(&rounds, rounds.len(), |round| round.cluster.build(&round.scene));
        let forecasts: Vec<_> = rounds.iter().map(Round::forecast).collect();
        let upgrades = in_parallel(&rounds, rounds.len(), Round::upgrade);
        for ((round, forecast), upgrade) in rounds.iter().zip(&forecasts).zip(&upgrades) {
            let (_, score) = scores.iter_mut().find(|(drainer, _)| *drainer == round.drainer).unwrap();
            score.add(round, forecast, upgrade);
        }
    }

    for (drainer, score) in &scores {
        println!("{drainer}, on {} clusters: {}", seeds.len(), score.summary());
    }
    for (_, score) in &scores {
        assert!(score.wrong.is_empty(), "{}", score.wrong.join("\n"));
        assert!(seeds.len() == 1 || (score.went_down > 0 && score.blocked > 0), "too little happened");
    }
}

impl Round {
    fn new(sandbox: &Arc<Sandbox>, seed: u64, drainer: &'static str) -> Self {
        let scene = Scene::new(Arc::clone(sandbox), &format!("{drainer}-{seed}"));
        Self { drainer, scene, cluster: Cluster::draw(seed) }
    }

    fn forecast(&self) -> Value {
        let line =
            format!("forecast -l pool=@ -n @ --drainer {} -o json {}", self.drainer, upgrade::assumptions());
        let output = decant(&self.scene, &line).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    fn upgrade(&self) -> Upgrade {
        let run = if self.drainer == "kubectl" { upgrade::with_kubectl } else { upgrade::with_decant };
        upgrade::watch(&self.scene, || run(&self.scene, &self.cluster))
    }
}

impl Score {
    fn add(&mut self, round: &Round, forecast: &Value, upgrade: &Upgrade) {
        let rows = forecast["workloads"].as_array().unwrap();
        for workload in &round.cluster.workloads {
            let row = rows.iter().find(|row| row["name"] == workload.name).unwrap_or(&Value::Null);
            let foreseen = (row["downSeconds"].as_u64() > Some(0), row["blocks"] == true);
            let happened = (upgrade.down.contains(workload.name), upgrade.blocked.contains(workload.name));
            self.workloads += 1;
            self.went_down += usize::from(happened.0);
            self.blocked += usize::from(happened.1);
            if row["dependsOnPlacement"] == true {
                self.marked_as_depending += 1;
            } else if foreseen != happened {
                let (scene, cluster) = (&round.scene.name, &round.cluster);
                self.wrong
                    .push(format!("{scene}: (down, blocks) was {happened:?} for {row}\n  in {cluster:?}"));
            }
        }
    }

    fn summary(&self) -> String {
        let Self { workloads, went_down, blocked, marked_as_depending, wrong, .. } = self;
        format!(
            "of {workloads} workloads {went_down} went down and {blocked} blocked; {marked_as_depending} were marked as \
             depending on placement, and {} were forecast wrongly",
            wrong.len(),
        )
    }
}
