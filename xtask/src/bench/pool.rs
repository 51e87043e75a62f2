//! Retiring 10 of 20 nodes: one NodeDrain, beside kubectl drain on each node in turn.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use decant_sandbox::{App, Behaviour, Release, Sandbox, Scene, Start, succeed};
use serde_json::json;

use super::drain::{START, STOP};
use super::verdict;

const NODES: usize = 10;
const APPS: usize = 20;
const REPLICAS: usize = 3;

pub fn run(decant: &Path) -> Result<()> {
    println!(
        "{APPS} Deployments of {REPLICAS} pods under maxUnavailable: 1, on {NODES} of {} nodes",
        2 * NODES
    );
    println!("TOOL                     SECONDS  POD RESTARTS  LOWEST READY  APPS THAT LOST A READY POD");
    let kubectl = measure("kubectl", |scene| {
        Box::new(move || {
            (0..NODES).for_each(|number| {
                _ = succeed(
                    scene.sandbox.kubectl().args(["drain", &scene.node_name(&format!("old-{number}"))]),
                )
            })
        })
    })?;
    // The defaults, and then less and less, since kubectl waits for nothing either.
    for (settle, withdraw) in [("2s", "5s"), ("2s", "0s"), ("0s", "0s")] {
        let ours = measure(&format!("settle {settle}, withdraw {withdraw}"), |scene| {
            let operator = Release::install(scene.sandbox.clone(), &[]).start(decant, &[]);
            operator.await_log("leading");
            Box::new(move || {
                let retiring = json!({"matchLabels": {"retiring": scene.name}});
                let spec = json!({"nodeSelector": retiring, "maxParallel": 3, "settle": settle, "withdraw": withdraw});
                scene.await_condition(&scene.add_node_drain("pool", spec), "Drained");
                drop(operator);
            })
        })?;
        println!("  ratio {:.2}; target at most 0.5: {}", ours / kubectl, verdict(ours / kubectl <= 0.5));
    }
    Ok(())
}

/// `prepare` returns the work that is timed.
fn measure(tool: &str, prepare: impl for<'s> FnOnce(&'s Scene) -> Box<dyn FnOnce() + 's>) -> Result<f64> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    let apps: Vec<_> = (0..APPS)
        .map(|number| {
            App::deployment(&format!("app-{number}"), REPLICAS)
                .max_unavailable(1)
                .max_surge("100%")
                .with_service()
        })
        .collect();
    scene.add_pools(NODES, &apps);
    scene.behave("", Behaviour { start: Start::ReadyAfter(START), stop: Some(STOP), ..Behaviour::default() });
    let (work, observer) = (prepare(&scene), scene.observe());
    let started = Instant::now();
    work();
    let seconds = started.elapsed().as_secs_f64();
    let (restarts, lowest) =
        (apps.iter().map(|app| observer.created(&app.name)).sum::<usize>(), observer.lowest_ready());
    let (least, harmed) =
        (lowest.values().min().unwrap_or(&0), lowest.values().filter(|ready| **ready < REPLICAS).count());
    println!("{tool:25}{seconds:<9.1}{restarts:<14}{least:<14}{harmed}");
    Ok(seconds)
}
