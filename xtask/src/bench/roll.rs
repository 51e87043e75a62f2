//! Taking 12 nodes in turn: decant roll, beside a loop of kubectl drain and uncordon.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::{App, Sandbox, Scene, succeed};
use itertools::iproduct;

use super::floor::{self, Setting};
use super::verdict;

const NODES: usize = 12;
const MAINTENANCE_SECONDS: u64 = 2;

struct Measured {
    time: Duration,
    evictions_per_pod: f64,
    /// The workloads that had no ready pod at some time.
    outages: usize,
}

pub fn run(decant: &Path) -> Result<()> {
    let pods: usize = apps().iter().map(|app| app.replicas).sum();
    println!(
        "{pods} pods of {} workloads on {NODES} nodes, each of which is out for {MAINTENANCE_SECONDS} s",
        apps().len()
    );
    println!("TOOL                                SECONDS  EVICTIONS  PER POD  OUTAGES");
    let scene = set_up(Setting::Defaults)?;
    measure("kubectl", &scene, || {
        for node in (0..NODES).map(|number| scene.node_name(&node(number))) {
            succeed(scene.sandbox.kubectl().args(["drain", &node]));
            succeed(Command::new("sleep").arg(MAINTENANCE_SECONDS.to_string()));
            succeed(scene.sandbox.kubectl().args(["uncordon", &node]));
        }
    });
    drop(scene);

    for (parallel, setting) in iproduct!([1, 3], [Setting::Defaults, Setting::NoTick]) {
        let scene = set_up(setting)?;
        let policy = setting.policy();
        let turn = |number| {
            let draining = floor::of_node(&scene, &node(number), &policy, 1);
            draining + Duration::from_secs(MAINTENANCE_SECONDS) + policy.settle.0
        };
        // The first node goes alone. Nodes that are out together also wait for each other's budgets and surges,
        // which this leaves out.
        let floor = turn(0) + floor::in_turn((1..NODES).map(turn), parallel);

        let parallel = format!("--parallel={parallel}");
        let exec = format!("--exec=sleep {MAINTENANCE_SECONDS}");
        let measured = measure(&format!("decant roll {parallel}, {}", setting.name()), &scene, || {
            succeed(scene.sandbox.command(decant).args(["roll", "--all", &parallel, &exec]));
        });
        let is_met = measured.evictions_per_pod <= 1.2 && measured.outages == 0;
        println!("  target at most 1.2 evictions a pod, and no outage: {}", verdict(is_met));
        floor::report(measured.time, floor);
    }
    Ok(())
}

fn node(number: usize) -> String {
    format!("{number:02}")
}

/// All that kubectl can drain: single replicas have no budget.
fn apps() -> Vec<App> {
    let single = |number| App::deployment(&format!("single-{number}"), 1);
    let replicated = |number| App::deployment(&format!("web-{number}"), 3).max_unavailable(1);
    let stateful = |number| App::stateful_set(&format!("db-{number}"), 3).max_unavailable(1);
    let apps = (0..12).map(single).chain((0..10).map(replicated)).chain((0..2).map(stateful));
    apps.map(App::with_service).collect()
}

fn set_up(setting: Setting) -> Result<Scene> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    for number in 0..NODES {
        scene.add_node(&node(number));
    }
    scene.deploy(&apps());
    setting.apply(&scene);
    Ok(scene)
}

fn measure(tool: &str, scene: &Scene, roll: impl FnOnce()) -> Measured {
    let apps = apps();
    let observer = scene.observe();
    let started = Instant::now();
    roll();
    let time = started.elapsed();
    for app in &apps {
        scene.await_ready(&app.name, app.replicas);
    }

    let evictions: usize = apps.iter().map(|app| observer.created(&app.name)).sum();
    let pods: usize = apps.iter().map(|app| app.replicas).sum();
    let evictions_per_pod = evictions as f64 / pods as f64;
    let outages = observer.lowest_ready().values().filter(|ready| **ready == 0).count();
    println!("{tool:36}{:<9.0}{evictions:<11}{evictions_per_pod:<9.2}{outages}", time.as_secs_f64());
    Measured { time, evictions_per_pod, outages }
}
