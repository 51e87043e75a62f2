//! What a roll costs a database's writers: under a loop of `kubectl drain`, and under Decant.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::real::{Database, Program, Writes};
use decant_sandbox::{Scene, succeed};

use super::verdict;
use crate::build::Profile;
use crate::real;

const NODES: [&str; 3] = ["a", "b", "c"];
/// How long each node stays empty.
const MAINTENANCE: Duration = Duration::from_secs(5);

pub fn run(rolls: usize) -> Result<()> {
    Program::Valkey.prefix()?;
    real::run(Profile::Release, &NODES, |cluster, decant| {
        for program in [Program::Valkey, Program::Etcd] {
            let mut database = Database::start(cluster, program)?;
            println!("\n{}", program.name());
            println!("  TOOL     SECONDS  ELECTIONS  WRITES  FAILED  LOST  SECONDS WITHOUT A LEADER");
            let (mut theirs, mut ours) = (Vec::new(), Vec::new());
            for _ in 0..rolls {
                theirs.push(measure(&mut database, "kubectl", || kubectl_loop(&cluster.scene)));
                ours.push(measure(&mut database, "decant", || decant_roll(&cluster.scene, decant)));
            }
            judge(&theirs, &ours);
            database.remove();
        }
        Ok(())
    })
}

fn kubectl_loop(scene: &Scene) {
    for node in NODES.map(|node| scene.node_name(node)) {
        succeed(scene.sandbox.kubectl().args(["drain", &node, "--timeout=4m"]));
        std::thread::sleep(MAINTENANCE);
        succeed(scene.sandbox.kubectl().args(["uncordon", &node]));
    }
}

fn decant_roll(scene: &Scene, decant: &Path) {
    let workers = format!("kubernetes.io/hostname!={}", scene.node_name("client"));
    let maintenance = format!("sleep {}", MAINTENANCE.as_secs());
    succeed(scene.sandbox.command(decant).args(["roll", "--hooks", "-l", &workers, "--exec", &maintenance]));
}

fn measure(database: &mut Database<'_>, tool: &str, roll: impl FnOnce()) -> Writes {
    let started = Instant::now();
    let writes = database.write_during(roll);
    let Writes { elections, acknowledged, failed, lost, without_leader } = writes;
    let (seconds, sent) = (started.elapsed().as_secs(), acknowledged + failed);
    println!(
        "  {tool:9}{seconds:<9}{elections:<11}{sent:<8}{failed:<8}{lost:<6}{:.1}",
        without_leader.as_secs_f64()
    );
    writes
}

fn judge(theirs: &[Writes], ours: &[Writes]) {
    let is_met = ours.iter().all(|roll| roll.elections == 1 && roll.lost == 0);
    println!("  target one election in each roll, and no write lost: {}", verdict(is_met));
    let [theirs, ours] = [theirs, ours].map(|rolls| {
        rolls.iter().map(|roll| roll.without_leader.as_secs_f64()).sum::<f64>() / rolls.len() as f64
    });
    let most = if theirs > 2.0 { theirs / 2.0 } else { theirs };
    println!(
        "  {ours:.1} s without a leader against {theirs:.1} s; target at most {most:.1} s: {}",
        verdict(ours <= most)
    );
}
