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

/// The targets are for a drain without withdrawal, which does the job that kubectl does.
struct Compared {
    kubectl: Measured,
    without_withdrawal: Measured,
    by_default: Measured,
}

pub fn run(decant: &Path) -> Result<()> {
    let apps =
        |count| (0..count).map(|number| App::deployment(&format!("app-{number}"), REPLICAS).with_service());

    println!("10 Deployments of 4 pods, maxUnavailable: 1, maxSurge: 100%");
    let Compared { kubectl, without_withdrawal, .. } =
        compare(decant, &apps(10).map(|app| app.max_unavailable(1).max_surge("100%")).collect::<Vec<_>>())?;
    let ratio = without_withdrawal.seconds / kubectl.seconds;
    println!(
        "  without withdrawal: ratio {ratio:.2}; target at most 0.33: {}\n",
        verdict(ratio <= 1.0 / 3.0)
    );

    println!("25 Deployments of 4 pods, no budgets, maxSurge: 25%");
    let Compared { without_withdrawal, by_default, .. } = compare(decant, &apps(25).collect::<Vec<_>>())?;
    // One extra pod at a time, and only the last one's shutdown is waited for.
    let floor = (START + Policy::default().settle.0).as_secs_f64() * REPLICAS as f64 + STOP.as_secs_f64();
    let limit = floor * 1.15 + 1.0;
    let is_met = without_withdrawal.seconds <= limit && without_withdrawal.went_down == 0;
    println!(
        "  without withdrawal: floor {floor:.1} s; target {limit:.1} s, no app down: {}",
        verdict(is_met)
    );
    let added = (by_default.seconds - without_withdrawal.seconds) / REPLICAS as f64;
    let most = 2.0 * Policy::default().withdraw.0.as_secs_f64() + 1.0;
    println!("  withdrawal adds {added:.1} s to a wave; target at most {most} s: {}", verdict(added <= most));
    Ok(())
}

fn compare(decant: &Path, apps: &[App]) -> Result<Compared> {
    println!("  TOOL                  SECONDS  APPS THAT LOST A READY POD  APPS WITH NONE READY");
    let row = |tool: &str, decant, flags| -> Result<Measured> {
        let measured = measure(decant, flags, apps)?;
        let Measured { seconds, lost_a_pod, went_down } = measured;
        println!("  {tool:22}{seconds:<9.1}{lost_a_pod:<28}{went_down}");
        Ok(measured)
    };
    Ok(Compared {
        kubectl: row("kubectl", None, &[])?,
        without_withdrawal: row("decant --withdraw=0", Some(decant), &["--withdraw=0"])?,
        by_default: row("decant", Some(decant), &[])?,
    })
}

fn measure(decant: Option<&Path>, flags: &[&str], apps: &[App]) -> Result<Measured> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    scene.add_node("old");
    scene.deploy(apps);
    scene.add_node("new");
    scene.behave("", Behaviour { start: Start::ReadyAfter(START), stop: Some(STOP), ..Behaviour::default() });
    let observer = scene.observe();

    let mut command = decant.map_or_else(|| scene.sandbox.kubectl(), |decant| scene.sandbox.command(decant));
    let started = Instant::now();
    let output = command.args(["drain", &scene.node_name("old")]).args(flags).output()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    let lowest = observer.lowest_ready();
    let below = |floor| lowest.values().filter(|ready| **ready < floor).count();
    Ok(Measured { seconds, lost_a_pod: below(REPLICAS), went_down: below(1) })
}
