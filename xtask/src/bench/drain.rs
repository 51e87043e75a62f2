//! Both tools on the same apps, each in a fresh control plane.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use decant_model::policy::Policy;
use decant_sandbox::{App, Behaviour, Sandbox, Scene, Start};

use super::verdict;

pub const START: Duration = Duration::from_secs(3);
pub const STOP: Duration = Duration::from_secs(1);
const REPLICAS: usize = 4;

struct Measured {
    seconds: f64,
    lost_a_pod: usize,
    went_down: usize,
}

pub fn run(decant: &Path) -> Result<()> {
    let apps =
        |count| (0..count).map(|number| App::deployment(&format!("app-{number}"), REPLICAS).with_service());

    println!("10 Deployments of 4 pods, maxUnavailable: 1, maxSurge: 100%");
    let [kubectl, ours] =
        compare(decant, &apps(10).map(|app| app.max_unavailable(1).max_surge("100%")).collect::<Vec<_>>())?;
    let ratio = ours.seconds / kubectl.seconds;
    println!("  ratio {ratio:.2}; target at most 0.33: {}\n", verdict(ratio <= 1.0 / 3.0));

    println!("25 Deployments of 4 pods, no budgets, maxSurge: 25%");
    let [_, ours] = compare(decant, &apps(25).collect::<Vec<_>>())?;
    // One extra pod at a time, and only the last one's shutdown is waited for.
    let floor = (START + Policy::default().settle.0).as_secs_f64() * REPLICAS as f64 + STOP.as_secs_f64();
    let limit = floor * 1.15 + 1.0;
    let is_met = ours.seconds <= limit && ours.went_down == 0;
    println!("  floor {floor:.1} s; target at most {limit:.1} s with no app down: {}", verdict(is_met));
    Ok(())
}

fn compare(decant: &Path, apps: &[App]) -> Result<[Measured; 2]> {
    println!("  TOOL     SECONDS  APPS THAT LOST A READY POD  APPS WITH NONE READY");
    let measured = [measure(None, apps)?, measure(Some(decant), apps)?];
    for (tool, Measured { seconds, lost_a_pod, went_down }) in ["kubectl", "decant"].iter().zip(&measured) {
        println!("  {tool:9}{seconds:<9.1}{lost_a_pod:<28}{went_down}");
    }
    Ok(measured)
}

fn measure(decant: Option<&Path>, apps: &[App]) -> Result<Measured> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    scene.add_node("old");
    scene.deploy(apps);
    scene.add_node("new");
    scene.behave("", Behaviour { start: Start::ReadyAfter(START), stop: Some(STOP), ..Behaviour::default() });
    let observer = scene.observe();

    let mut command = decant.map_or_else(|| scene.sandbox.kubectl(), |decant| scene.sandbox.command(decant));
    let started = Instant::now();
    let output = command.args(["drain", &scene.node_name("old")]).output()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    let lowest = observer.lowest_ready();
    let below = |floor| lowest.values().filter(|ready| **ready < floor).count();
    Ok(Measured { seconds, lost_a_pod: below(REPLICAS), went_down: below(1) })
}
