//! The same apps under load on real nodes, drained twice: by kubectl, then by Decant.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use decant_sandbox::App;
use decant_sandbox::real::{Exit, RealCluster, Tally, Way, web_app};

const REQUESTS_PER_SECOND: u32 = 20;

pub fn run(cluster: &RealCluster, decant: &Path) -> Result<()> {
    let apps = [
        web_app(App::deployment("checkout", 1), Exit::Graceful),
        web_app(App::deployment("search", 3).max_unavailable(1).max_surge(3), Exit::Graceful),
        web_app(App::stateful_set("cache", 2).max_unavailable(1), Exit::Abrupt),
    ];
    cluster.deploy_on_a(&apps);
    let scene = &cluster.scene;
    let drain = |name: &str, mut drainer: Command, node: &str| -> Result<Tally> {
        println!("\n$ {name} drain {}", scene.node_name(node));
        let load = cluster.load(&apps, REQUESTS_PER_SECOND);
        ensure!(drainer.args(["drain", &scene.node_name(node)]).status()?.success(), "{name} drain failed");
        cluster.await_routes(&apps);
        scene.cordon(node, false);
        Ok(load.stop())
    };
    let with_kubectl = drain("kubectl", scene.sandbox.kubectl(), "a")?;
    let with_decant = drain("decant", scene.sandbox.command(decant), "b")?;

    println!("\nFailed requests, on fresh connections and through Traefik\n");
    println!("APP       REPLICAS  KUBECTL DRAIN  DECANT DRAIN");
    let row = |name: &str, replicas: usize, is_counted: &dyn Fn(&str) -> bool| {
        let [kubectl, decant] = [&with_kubectl, &with_decant].map(|tally| {
            let count = tally.sum(&Way::ROUTED, is_counted);
            format!("{} of {}", count.failed(), count.sent)
        });
        println!("{name:10}{replicas:<10}{kubectl:15}{decant}");
    };
    for app in &apps {
        row(&app.name, app.replicas, &|name| name == app.name);
    }
    row("all", apps.iter().map(|app| app.replicas).sum(), &|_| true);
    Ok(())
}
