//! How close a forecast comes to the time that the roll then takes, on random clusters and at every pace.

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::{App, Behaviour, Sandbox, Scene, Start, succeed};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{percentile, verdict};

const CLUSTERS: u64 = 21;
/// The rolls mostly wait, so this many share a control plane.
const AT_ONCE: usize = 7;
const NODE_SECONDS: u64 = 12;
const PACES: [&str; 3] = ["1", "3", "auto"];
const TARGET: f64 = 0.2;

struct Trial {
    scene: Scene,
    flags: Vec<String>,
}

pub fn run(decant: &Path) -> Result<()> {
    let mut errors = Vec::new();
    println!("CLUSTER  PARALLEL  FORECAST  ROLL");
    for wave in Vec::from_iter(0..CLUSTERS).chunks(AT_ONCE) {
        let sandbox = Sandbox::start()?;
        let trials = side_by_side(wave, |seed| Trial::new(&sandbox, *seed));
        let forecasts = trials.iter().map(|trial| trial.forecast(decant)).collect::<Result<Vec<_>>>()?;
        let times = side_by_side(&trials, |trial| trial.roll(decant));
        for ((seed, forecast), time) in wave.iter().zip(forecasts).zip(times) {
            println!("{seed:<9}{:10}{forecast:<10.0}{time:.0}", pace(*seed));
            errors.push((forecast - time).abs() / time);
        }
    }
    let (median, most) = (percentile(&mut errors, 0.5), percentile(&mut errors, 0.9));
    println!("off by {:.1}% at the median, and {:.1}% at the 90th percentile", median * 100.0, most * 100.0);
    println!("  target {:.0}% at the median: {}", TARGET * 100.0, verdict(median <= TARGET));
    Ok(())
}

fn side_by_side<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    thread::scope(|scope| {
        let running: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        running.into_iter().map(|it| it.join().expect("every roll succeeds")).collect()
    })
}

fn pace(seed: u64) -> &'static str {
    PACES[seed as usize % PACES.len()]
}

impl Trial {
    fn new(sandbox: &Arc<Sandbox>, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let scene = Scene::new(Arc::clone(sandbox), &format!("cluster-{seed}"));
        let nodes = rng.usize(5..=8);
        let apps: Vec<App> =
            (0..rng.usize(3..=7)).map(|number| random_app(&format!("app-{number}"), rng)).collect();
        let pods: usize = apps.iter().map(|app| app.replicas).sum();
        let room = json!({"pods": (pods.div_ceil(nodes) + rng.usize(2..=6)).to_string()});
        for node in 0..nodes {
            scene.add_node_with(&node.to_string(), json!({"status": {"allocatable": room}}));
        }
        let start = Start::ReadyAfter(Duration::from_secs(rng.u64(2..=5)));
        scene.behave("", Behaviour { stop: Some(Duration::from_secs(1)), ..start.into() });
        scene.deploy(&apps);
        let flags = format!("-l pool={} --downtime brief --parallel {}", scene.name, pace(seed));
        Self { scene, flags: flags.split(' ').map(str::to_owned).collect() }
    }

    /// It is left to find out how long the pods take to start.
    fn forecast(&self, decant: &Path) -> Result<f64> {
        let mut command = self.scene.sandbox.command(decant);
        command.args(["forecast", "-o=json", "--stop-time=1s", &format!("--node-time={NODE_SECONDS}s")]);
        let forecast: Value = serde_json::from_slice(&command.args(&self.flags).output()?.stdout)?;
        Ok(forecast["seconds"].as_f64().unwrap_or_default())
    }

    fn roll(&self, decant: &Path) -> f64 {
        let started = Instant::now();
        let exec = format!("--exec=sleep {NODE_SECONDS}");
        succeed(self.scene.sandbox.command(decant).args(["roll", &exec]).args(&self.flags));
        started.elapsed().as_secs_f64()
    }
}

fn random_app(name: &str, rng: &mut Rng) -> App {
    let replicas = rng.usize(1..=4);
    let app =
        if rng.u8(..3) == 0 { App::stateful_set(name, replicas) } else { App::deployment(name, replicas) };
    let app = if rng.bool() { app.max_unavailable(1) } else { app };
    if rng.bool() { app.with_service() } else { app }
}
