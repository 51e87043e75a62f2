//! Both tools on the same apps, each in a fresh control plane.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::{App, Sandbox, Scene, succeed};

use super::floor;

const REPLICAS: usize = 4;

pub fn run(decant: &Path) -> Result<()> {
    let apps =
        |count| (0..count).map(|number| App::deployment(&format!("app-{number}"), REPLICAS).with_service());

    // With one, the control plane has little to do, and what is left above the floor is Decant's.
    for count in [1, 10] {
        println!("{count} × 4 pods, maxUnavailable: 1, maxSurge: 100%");
        let budgeted: Vec<_> = apps(count).map(|app| app.max_unavailable(1).max_surge("100%")).collect();
        compare(decant, &budgeted, REPLICAS)?;
        println!();
    }

    println!("25 × 4 pods, no budgets, maxSurge: 25%");
    compare(decant, &apps(25).collect::<Vec<_>>(), 1)
}

fn compare(decant: &Path, apps: &[App], max_surge: usize) -> Result<()> {
    println!(
        "TOOL                  SECONDS  CONTROL PLANE CPU  APPS THAT LOST A READY POD  APPS WITH NONE READY"
    );
    let scene = set_up(apps)?;
    measure("kubectl", &scene, scene.sandbox.kubectl().arg("drain"));
    drop(scene);

    for policy in floor::policies() {
        let scene = set_up(apps)?;
        let floor = floor::of_node(&scene, "old", &policy, max_surge);
        let flag = format!("--withdraw={}", policy.withdraw);
        let mut command = scene.sandbox.command(decant);
        command.args(["drain", &flag]);
        floor::report(measure(&format!("decant {flag}"), &scene, &mut command), floor);
    }
    Ok(())
}

fn set_up(apps: &[App]) -> Result<Scene> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    scene.add_node("old");
    scene.deploy(apps);
    scene.add_node("new");
    floor::slow_down_pods(&scene);
    Ok(scene)
}

fn measure(tool: &str, scene: &Scene, drain: &mut Command) -> Duration {
    let observer = scene.observe();
    let cpu_before = floor::control_plane_seconds(scene);
    let started = Instant::now();
    succeed(drain.arg(scene.node_name("old")));
    let time = started.elapsed();
    let cpu = floor::control_plane_seconds(scene) - cpu_before;

    let lowest = observer.lowest_ready();
    let below = |least| lowest.values().filter(|ready| **ready < least).count();
    println!("{tool:22}{:<9.1}{cpu:<19.1}{:<28}{}", time.as_secs_f64(), below(REPLICAS), below(1));
    time
}
