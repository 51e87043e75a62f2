//! How long the operator takes from a cordon to its first write, as a watch sees them.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use decant_sandbox::{App, Release, Sandbox, Scene, wait_until};

use super::{percentile, verdict};

const ROUNDS: usize = 21;

pub fn run(decant: &Path) -> Result<()> {
    let release = Release::install(Sandbox::start()?, &["allNamespaces=true"]);
    let operator = release.start(decant, &["--settle=0s"]);
    operator.await_log("leading");
    let mut delays = Vec::new();
    for round in 0..ROUNDS {
        let scene = Scene::new(release.sandbox.clone(), &format!("round-{round}"));
        scene.add_node("old");
        scene.deploy(&[App::deployment("web", 1).min_available(1)]);
        scene.add_node("new");
        wait_until("the EvictionAutoScaler", || {
            scene.client.try_get(&scene.path("evictionautoscalers/web")).is_ok()
        });
        let changes = scene.client.changes(scene.path("pods"));
        let sent = Instant::now();
        scene.cordon("old", true);
        let (seen, pod) = changes.recv()?;
        ensure!(
            pod["metadata"]["ownerReferences"][0]["kind"] == "Deployment",
            "the first write was no handover"
        );
        delays.push(seen.duration_since(sent).as_secs_f64() * 1000.0);
        wait_until("the move to end", || scene.pods_on("old").is_empty());
    }
    let [median, worst] = [0.5, 1.0].map(|share| percentile(&mut delays, share));
    println!(
        "from sending a cordon to seeing the handover, {ROUNDS} rounds: median {median:.0} ms, worst {worst:.0} ms"
    );
    println!("target under 100 ms at the median: {}", verdict(median < 100.0));
    Ok(())
}
