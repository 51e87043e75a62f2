//! The mirror's store and the disruption controller, fed in process: do their costs grow with the cluster?

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use decant_cluster::wire::Codec;
use decant_engine::Engine;
use decant_engine::disruption::Disruption;
use decant_model::objects::{Kind, Object};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_rules::view::ClusterView;
use decant_sandbox::controlled_by;
use serde_json::Value;

use super::population::{self, App, REPLICAS};

const SIZES: [usize; 4] = [10_000, 30_000, 75_000, 150_000];
const EVENTS: usize = 20_000;

pub fn run() -> Result<()> {
    let apps = population::apps(SIZES[3], true);
    let mut cluster = ClusterState::default();
    Kind::ALL.iter().for_each(|kind| _ = cluster.coverage.record((*kind, Scope::All), Ok(())));
    let (empty, mut fed) = (resident_bytes()?, 0);
    println!("PODS     BYTES PER POD  MICROSECONDS PER EVENT (decode, store, decide)");
    for pods in SIZES {
        let present = &apps[..pods / REPLICAS];
        for (kind, object) in present[fed..].iter().flat_map(objects) {
            cluster.apply(decode(kind, &object.to_string())?);
        }
        fed = present.len();
        let bytes = (resident_bytes()? - empty) / pods;

        let (mut spent, mut writes) = (0.0, 0);
        for number in 0..EVENTS {
            // A prime stride visits apps all over the cluster.
            let (kind, mut pod) =
                objects(&present[number / 2 * 7919 % fed]).pop().context("an app has pods")?;
            pod["status"]["conditions"] = population::conditions(number % 2 == 1);
            let (json, started) = (pod.to_string(), Instant::now());
            let object = decode(kind, &json)?;
            cluster.apply(object.clone());
            // A new engine each time, since there is no server to answer the last one's write.
            let mut engine = Engine::new(Disruption::default(), "bench".into());
            let output = engine.step(&ClusterView::new(&cluster, Timestamp::UNIX_EPOCH), &[object]);
            spent += started.elapsed().as_secs_f64();
            writes += output.batches.len();
        }
        ensure!(writes == EVENTS, "{EVENTS} events led to {writes} writes");
        println!("{pods:<9}{bytes:<15}{:.0}", spent * 1e6 / EVENTS as f64);
    }
    Ok(())
}

fn decode(kind: Kind, json: &str) -> Result<Object> {
    Ok((Codec::of(kind).object)(kind, json)?)
}

fn objects(app: &App) -> Vec<(Kind, Value)> {
    let stored = |kind: Kind, mut object: Value| {
        object["metadata"]["uid"] =
            format!("{:>36}", format!("{}{}", kind as u8, decant_sandbox::name_of(&object))).into();
        (object["apiVersion"], object["kind"]) = (kind.api().version.into(), kind.name().into());
        (kind, object)
    };
    let deployment = stored(Kind::Deployment, app.workload(&Value::Null));
    let replica_set = stored(Kind::ReplicaSet, app.workload(&controlled_by(&deployment.1)));
    let owners = controlled_by(&replica_set.1);
    let pods = (0..REPLICAS).map(|replica| stored(Kind::Pod, app.pod(replica, &owners)));
    [deployment, replica_set, stored(Kind::Budget, app.budget())].into_iter().chain(pods).collect()
}

fn resident_bytes() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status").context("this needs Linux")?;
    let kib = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kib.context("no VmRSS")?.parse::<usize>()? * 1024)
}
