//! Both disruption controllers in turn, on the same cluster and from the same blank statuses.

use std::collections::HashSet;
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use anyhow::{Context, Result};
use decant_sandbox::{PATIENCE, Release, Sandbox, Usage, in_parallel, name_of};
use serde_json::{Value, json};

use super::percentile;
use super::population::{self, App, REPLICAS};

const PEER: &str = "kube-controller-manager";
const CHANGES: usize = 1000;

const FIGURES: [&str; 7] = [
    "peak resident MiB",
    "CPU s until every status is written",
    "  and the API server's",
    "seconds until every status is written",
    "CPU s for 1,000 readiness changes",
    "  and the API server's",
    "ms from pod change to status, median",
];

struct Bench<'b> {
    sandbox: &'b Sandbox,
    apps: &'b [App],
    budgets: Receiver<(Instant, Value)>,
}

pub fn run(decant: &Path, pods: usize, in_one_namespace: bool) -> Result<()> {
    let (sandbox, apps) = (Sandbox::start()?, population::apps(pods, in_one_namespace));
    let release = Release::install(sandbox.clone(), &["controllers={surge,drains,disruption}", "replicas=0"]);
    population::fill(&sandbox, &apps, true);
    let size = sandbox.client.get(&apps.first().context("too few pods")?.pod_path(0)).to_string().len();
    println!("{pods} pods of {size} bytes, and {} budgets", apps.len());
    let budgets = sandbox.client.changes("/apis/policy/v1/poddisruptionbudgets".to_owned());
    let bench = Bench { sandbox: &sandbox, apps: &apps, budgets };

    let flags = ["--controllers=disruption", "--kube-api-qps=100000", "--kube-api-burst=100000"];
    let theirs = bench.measure(|| sandbox.launch_with(PEER, &flags), |()| sandbox.usage(PEER))?;
    sandbox.stop(PEER);
    let start = |flags| Ok(release.start(decant, flags));
    let ours =
        bench.measure(|| start(&["--controllers=disruption", "--leader-elect=false"]), |it| it.usage())?;

    println!("{:40}{:>9}{:>9}{:>7}", "", "PEER", "DECANT", "RATIO");
    for ((name, theirs), ours) in FIGURES.into_iter().zip(theirs).zip(ours) {
        println!("{name:40}{theirs:9.2}{ours:9.2}{:7.2}", ours / theirs);
    }
    let default = start(&["--controllers=surge,drains", "--leader-elect=false", "--all-namespaces"])?;
    let written = "decant_writes_total{result=\"done\"}";
    decant_sandbox::wait_until("every EvictionAutoScaler", || {
        default.metric(written) >= 2.0 * apps.len() as f64
    });
    println!("the default operator peaks at {:.0} MiB", default.usage().context("no usage")?.peak_mib);
    Ok(())
}

impl Bench<'_> {
    fn measure<T>(
        &self,
        start: impl FnOnce() -> Result<T>,
        usage: impl Fn(&T) -> Option<Usage>,
    ) -> Result<[f64; 7]> {
        let client = &self.sandbox.client;
        in_parallel(self.apps, 4, |app| {
            let path = app.path("apis/policy/v1", &format!("poddisruptionbudgets/{}/status", app.name));
            client.patch(&path, &json!({"status": null}));
        });
        let server_cpu =
            || anyhow::Ok(self.sandbox.usage("kube-apiserver").context("this needs Linux")?.cpu_seconds);
        let (server_idle, started) = (server_cpu()?, Instant::now());
        let controller = start()?;
        let mut unwritten: HashSet<_> = self.apps.iter().map(|app| app.name.as_str()).collect();
        while !unwritten.is_empty() {
            let (_, budget) = self.budgets.recv_timeout(PATIENCE)?;
            if budget["status"]["currentHealthy"] == REPLICAS {
                unwritten.remove(name_of(&budget));
            }
        }
        let seconds = started.elapsed().as_secs_f64();
        let (synced, server_synced) = (usage(&controller).context("no usage")?, server_cpu()?);

        let mut delays = Vec::new();
        for app in self.apps.iter().cycle().take(CHANGES / 2) {
            for is_ready in [false, true] {
                let (sent, healthy) = (Instant::now(), REPLICAS - usize::from(!is_ready));
                client.patch(
                    &format!("{}/status", app.pod_path(0)),
                    &json!({"status": {"conditions": population::conditions(is_ready)}}),
                );
                let shows_it = |budget: &Value| {
                    name_of(budget) == app.name && budget["status"]["currentHealthy"] == healthy
                };
                let mut changes = std::iter::from_fn(|| self.budgets.recv_timeout(PATIENCE).ok());
                let (seen, _) = changes.find(|(_, budget)| shows_it(budget)).context("no status followed")?;
                delays.push(seen.duration_since(sent).as_secs_f64() * 1000.0);
            }
        }
        let end = usage(&controller).context("no usage")?;
        Ok([
            end.peak_mib,
            synced.cpu_seconds,
            server_synced - server_idle,
            seconds,
            end.cpu_seconds - synced.cpu_seconds,
            server_cpu()? - server_synced,
            percentile(&mut delays, 0.5),
        ])
    }
}
