//! Failed requests on real nodes: with no drain, and under each drainer.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::real::{Exit, RealCluster, Tally, Way, web_app};
use decant_sandbox::{App, succeed};

use super::verdict;
use super::withdrawals::Withdrawals;

/// To each app, in each of the four ways.
const REQUESTS_PER_SECOND: u32 = 10;
const FEWEST_REQUESTS: usize = 100_000;
const UNDISTURBED: Duration = Duration::from_secs(20);
/// The load begins up to this long before a drain, or the drains would fall into step with the kubelet's tick.
const LONGEST_LEAD_MILLIS: u64 = 10_000;

/// One replica under `minAvailable: 1`, which kubectl alone can never evict.
const BUDGETED: &str = "min1";
const STATEFUL: &str = "stateful";

fn apps_that_exit(exit: Exit) -> [App; 4] {
    let name = |shape| format!("{shape}-{}", exit.name());
    let apps = [
        App::deployment(&name("one"), 1),
        App::deployment(&name(BUDGETED), 1).min_available(1),
        App::deployment(&name("three"), 3).max_unavailable(1),
        App::stateful_set(&name(STATEFUL), 3).max_unavailable(1),
    ];
    apps.map(|app| web_app(app, exit))
}

pub fn run(cluster: &RealCluster, decant: &Path, drains: usize) -> Result<()> {
    let scene = &cluster.scene;
    let (budgeted, mut apps): (Vec<_>, Vec<_>) =
        Exit::ALL.into_iter().flat_map(apps_that_exit).partition(|app| app.name.starts_with(BUDGETED));
    cluster.deploy_on_a(&apps);

    let load = cluster.load(&apps, REQUESTS_PER_SECOND);
    std::thread::sleep(UNDISTURBED);
    print(&format!("No drain, for {UNDISTURBED:?}"), &apps, &load.stop());

    let kubectl = || scene.sandbox.kubectl();
    measure(cluster, "kubectl drain", &apps, drains, kubectl);

    // After an odd number of drains, this puts them on the other node. The next drain brings them together.
    cluster.deploy_on_a(&budgeted);
    apps.extend(budgeted);
    apps.sort_by_key(|app| app.name.clone());
    let withdrawals = Withdrawals::watch(scene);
    let ours = measure(cluster, "decant drain", &apps, drains, || scene.sandbox.command(decant)).routed();
    let is_met = ours.failed() == 0 && ours.sent >= FEWEST_REQUESTS;
    println!("  target none of at least {FEWEST_REQUESTS}: {}", verdict(is_met));
    withdrawals.report();

    cluster.install_operator(&["controllers={gate}", "allNamespaces=true"]);
    cluster.await_gate();
    let gated = measure(cluster, "kubectl drain, with the gate", &apps, drains, kubectl);
    let deployments = gated.sum(&Way::ROUTED, |app| !app.starts_with(STATEFUL));
    println!("  Deployments: {deployments}; target none: {}", verdict(deployments.failed() == 0));
    let members = gated.sum(&Way::ROUTED, |app| app.starts_with(STATEFUL));
    println!("  StatefulSets: {members}; target none: {}", verdict(members.failed() == 0));
    Ok(())
}

/// Drains whichever node has the pods, again and again, and counts until every app is back.
fn measure(
    cluster: &RealCluster,
    title: &str,
    apps: &[App],
    drains: usize,
    drainer: impl Fn() -> Command,
) -> Tally {
    let scene = &cluster.scene;
    let mut tally = Tally::default();
    let mut draining = Duration::ZERO;
    for _ in 0..drains {
        let node = if scene.pods_on("a").len() >= scene.pods_on("b").len() { "a" } else { "b" };
        let load = cluster.load(apps, REQUESTS_PER_SECOND);
        std::thread::sleep(Duration::from_millis(fastrand::u64(..LONGEST_LEAD_MILLIS)));
        let started = Instant::now();
        succeed(drainer().args(["drain", &scene.node_name(node), "--timeout=4m"]));
        draining += started.elapsed();
        cluster.await_routes(apps);
        tally.merge(load.stop());
        scene.cordon(node, false);
    }
    let seconds = draining.as_secs_f64() / drains as f64;
    print(&format!("{title}, {drains} times, in {seconds:.0} s on average"), apps, &tally);
    tally
}

fn print(title: &str, apps: &[App], tally: &Tally) {
    println!("\n{title}");
    println!(
        "  APP                SERVICE, FRESH  TRAEFIK, FRESH  TRAEFIK, KEPT ALIVE  | SERVICE, KEPT ALIVE"
    );
    for App { name, .. } in apps {
        let [service, traefik, traefik_kept, service_kept] =
            Way::ALL.map(|way| tally.sum(&[way], |app| app == name).failed());
        println!("  {name:19}{service:<16}{traefik:<16}{traefik_kept:<21}| {service_kept}");
    }
    println!("  On fresh connections or through Traefik: {}", tally.routed());
    let kept_alive = tally.sum(&[Way::ServiceKeptAlive], |_| true);
    println!("  Kept alive straight through a Service, where no proxy can move them: {kept_alive}");
}
