//! Retiring 10 of 20 nodes: one NodeDrain, beside kubectl drain on each node in turn.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use decant_sandbox::{App, Release, Sandbox, Scene, succeed};
use serde_json::json;

use super::slow_pods_down;

const NODES: usize = 10;
const APPS: usize = 20;
const REPLICAS: usize = 3;
const PARALLEL: usize = 3;

pub fn run(decant: &Path) -> Result<()> {
    println!(
        "{APPS} Deployments of {REPLICAS} pods under maxUnavailable: 1, on {NODES} of {} nodes",
        2 * NODES
    );
    println!("TOOL                      SECONDS  POD RESTARTS  LOWEST READY  APPS THAT LOST A READY POD");
    let scene = set_up()?;
    measure("kubectl", &scene, || {
        for node in old_nodes() {
            succeed(scene.sandbox.kubectl().args(["drain", &scene.node_name(&node)]));
        }
    });
    drop(scene);

    for withdraw in ["5s", "0s"] {
        let scene = set_up()?;
        let operator = Release::install(scene.sandbox.clone(), &["replicas=0"]).start(decant, &[]);
        operator.await_log("leading");
        let retiring = json!({"matchLabels": {"retiring": scene.name}});
        let spec = json!({"nodeSelector": retiring, "maxParallel": PARALLEL, "withdraw": withdraw});
        measure(&format!("NodeDrain, withdraw: {withdraw}"), &scene, || {
            scene.await_condition(&scene.add_node_drain("pool", spec), "Drained");
        });
    }
    Ok(())
}

fn old_nodes() -> impl Iterator<Item = String> {
    (0..NODES).map(|number| format!("old-{number}"))
}

fn apps() -> Vec<App> {
    let app = |number| App::deployment(&format!("app-{number}"), REPLICAS).max_unavailable(1);
    (0..APPS).map(|number| app(number).max_surge("100%").with_service()).collect()
}

fn set_up() -> Result<Scene> {
    let scene = Scene::new(Sandbox::start()?, "bench");
    scene.add_pools(NODES, &apps());
    slow_pods_down(&scene);
    Ok(scene)
}

fn measure(tool: &str, scene: &Scene, retire: impl FnOnce()) {
    let observer = scene.observe();
    let started = Instant::now();
    retire();
    let time = started.elapsed();

    let restarts: usize = apps().iter().map(|app| observer.created(&app.name)).sum();
    let lowest = observer.lowest_ready();
    let least = lowest.values().min().unwrap_or(&0);
    let harmed = lowest.values().filter(|ready| **ready < REPLICAS).count();
    println!("{tool:26}{:<9.1}{restarts:<14}{least:<14}{harmed}", time.as_secs_f64());
}
