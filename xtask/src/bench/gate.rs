//! The gate's answers over TLS, beside its floor: a dry run, which it admits without a look.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use decant_sandbox::{Release, Sandbox, eviction_review, gate_flags, wait_until};

use super::{percentile, population, verdict};

const PODS: usize = 10_000;

pub fn run(decant: &Path) -> Result<()> {
    let (sandbox, apps) = (Sandbox::start()?, population::apps(PODS, false));
    let release =
        Release::install(sandbox.clone(), &["controllers={gate}", "allNamespaces=true", "replicas=0"]);
    population::fill(&sandbox, &apps, false);
    let [listen, register] = gate_flags();
    let operator = release.start(decant, &[&listen, &register]);
    operator.await_log("leading");
    let (gate, path) = sandbox.gate();

    println!("{PODS} pods; round trips to the leader's gate, one for each of {} Deployments", apps.len());
    println!("REQUEST                 MEDIAN ms  P99 ms");
    let mut worst: f64 = 0.0;
    for (name, is_dry_run) in
        [("dry run (the floor)", true), ("first eviction, held", false), ("retry, held", false)]
    {
        let mut delays = Vec::new();
        for app in &apps {
            let mut review = eviction_review(&app.namespace, &app.pod_name(0), is_dry_run);
            // Off a node that is staying, the gate moves one pod at a time for each user.
            review["request"]["userInfo"]["username"] = app.pod_path(0).into();
            let sent = Instant::now();
            let answer = gate.post(&path, &review);
            delays.push(sent.elapsed().as_secs_f64() * 1000.0);
            ensure!(answer["response"]["allowed"] == is_dry_run, "{answer}");
            // Each request's own write ends before the next is timed, or the API server would have both cores.
            wait_until("the request to be recorded", || {
                is_dry_run || sandbox.client.get(&app.pod_path(0))["metadata"]["annotations"].is_object()
            });
        }
        let [median, p99] = [0.5, 0.99].map(|share| percentile(&mut delays, share));
        println!("{name:24}{median:<11.2}{p99:.2}");
        worst = worst.max(p99);
    }
    println!("target under 5 ms at p99: {}", verdict(worst < 5.0));
    Ok(())
}
