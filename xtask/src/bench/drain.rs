//! kubectl, Decant and a bare drainer on the same apps, each in a fresh control plane.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::{App, Sandbox, Scene, succeed};

use super::bare::BareDrainer;
use super::floor::{self, Setting};

const REPLICAS: usize = 4;
const OLD: &str = "old";

pub fn run(decant: &Path) -> Result<()> {
    let apps =
        |count| (0..count).map(|number| App::deployment(&format!("app-{number}"), REPLICAS).with_service());

    // With one, the control plane has little to do.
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
        "TOOL                   SECONDS  CONTROL PLANE CPU  APPS THAT LOST A READY POD  APPS WITH NONE READY"
    );
    let scene = set_up(apps, Setting::Defaults)?;
    let node = scene.node_name(OLD);
    measure("kubectl", &scene, || drop(succeed(scene.sandbox.kubectl().args(["drain", &node]))));
    drop(scene);

    for setting in Setting::ALL {
        let policy = setting.policy();
        let scene = set_up(apps, setting)?;
        let floor = floor::of_node(&scene, OLD, &policy, max_surge);
        let flag = format!("--withdraw={}", policy.withdraw);
        let time = measure(&format!("decant, {}", setting.name()), &scene, || {
            succeed(scene.sandbox.command(decant).args(["drain", &flag, &node]));
        });
        floor::report(time, floor);
        drop(scene);

        if setting != Setting::Defaults {
            let scene = set_up(apps, setting)?;
            let drainer = BareDrainer::new(&scene, apps, policy, max_surge);
            let name = format!("bare, {}", setting.name());
            let bare = measure(&name, &scene, || drainer.drain(&[OLD.to_owned()], 1));
            floor::report_beside_bare(time, bare);
        }
    }
    Ok(())
}

fn set_up(apps: &[App], setting: Setting) -> Result<Scene> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    scene.add_node(OLD);
    scene.deploy(apps);
    scene.add_node("new");
    setting.apply(&scene);
    Ok(scene)
}

fn measure(tool: &str, scene: &Scene, drain: impl FnOnce()) -> Duration {
    let observer = scene.observe();
    let cpu_before = floor::control_plane_seconds(scene);
    let started = Instant::now();
    drain();
    let time = started.elapsed();
    let cpu = floor::control_plane_seconds(scene) - cpu_before;

    let lowest = observer.lowest_ready();
    let below = |least| lowest.values().filter(|ready| **ready < least).count();
    println!("{tool:23}{:<9.1}{cpu:<19.1}{:<28}{}", time.as_secs_f64(), below(REPLICAS), below(1));
    time
}
