//! kubectl and Decant on the same apps, each in a fresh control plane.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use decant_sandbox::{App, Sandbox, Scene, succeed};

use super::slow_pods_down;

const REPLICAS: usize = 4;
const OLD: &str = "old";

pub fn run(decant: &Path) -> Result<()> {
    let apps =
        |count| (0..count).map(|number| App::deployment(&format!("app-{number}"), REPLICAS).with_service());

    // With one, the control plane has little to do.
    for count in [1, 10] {
        println!("{count} × 4 pods, maxUnavailable: 1, maxSurge: 100%");
        let budgeted: Vec<_> = apps(count).map(|app| app.max_unavailable(1).max_surge("100%")).collect();
        compare(decant, &budgeted)?;
        println!();
    }

    println!("25 × 4 pods, no budgets, maxSurge: 25%");
    compare(decant, &apps(25).collect::<Vec<_>>())
}

fn compare(decant: &Path, apps: &[App]) -> Result<()> {
    println!("TOOL                   SECONDS  APPS THAT LOST A READY POD  APPS WITH NONE READY");
    measure("kubectl", apps, |scene| scene.sandbox.kubectl(), &[])?;
    measure("decant", apps, |scene| scene.sandbox.command(decant), &[])?;
    // This does the job that kubectl does.
    measure("decant --withdraw 0", apps, |scene| scene.sandbox.command(decant), &["--withdraw=0"])
}

fn measure(name: &str, apps: &[App], tool: impl Fn(&Scene) -> Command, flags: &[&str]) -> Result<()> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    scene.add_node(OLD);
    scene.deploy(apps);
    scene.add_node("new");
    slow_pods_down(&scene);

    let observer = scene.observe();
    let started = Instant::now();
    succeed(tool(&scene).args(["drain", &scene.node_name(OLD)]).args(flags));
    let seconds = started.elapsed().as_secs_f64();

    let lowest = observer.lowest_ready();
    let below = |least| lowest.values().filter(|ready| **ready < least).count();
    println!("{name:23}{seconds:<9.1}{:<28}{}", below(REPLICAS), below(1));
    Ok(())
}
