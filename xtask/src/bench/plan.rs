//! `plan --all` on a generated snapshot at Kubernetes' largest supported size, and on a tenth of it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use decant_model::objects::Kind;
use serde_json::{Value, json};

use super::verdict;

const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 10;
const RUNS: usize = 5;
const TIME: &str = "2026-01-01T00:00:00Z";

pub fn run(decant: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    println!("NODES  PODS     FILE MiB  SECONDS  PEAK MiB  (median of {RUNS})");
    let mut results = Vec::new();
    for nodes in [500, 5000] {
        let snapshot = folder.path().join("snapshot.json");
        write_snapshot(&snapshot, nodes)?;
        let mut runs = (0..RUNS).map(|_| measure(decant, &snapshot, nodes)).collect::<Result<Vec<_>>>()?;
        runs.sort();
        let (time, peak) = runs[RUNS / 2];
        let (pods, size, seconds) =
            (nodes * PODS_PER_NODE, snapshot.metadata()?.len() >> 20, time.as_secs_f64());
        println!("{nodes:<7}{pods:<9}{size:<10}{seconds:<9.2}{peak}");
        results.push((seconds, peak));
    }
    let ((tenth, _), (seconds, peak)) = (results[0], results[1]);
    println!("under 10 s and 1 GiB: {}", verdict(seconds < 10.0 && peak < 1024));
    println!(
        "{:.1} times as long as a tenth; target at most 12: {}",
        seconds / tenth,
        verdict(seconds / tenth <= 12.0)
    );
    Ok(())
}

/// The time, and the peak resident MiB as Linux reports it.
fn measure(decant: &Path, snapshot: &Path, nodes: usize) -> Result<(Duration, u64)> {
    let report = snapshot.with_extension("txt");
    let started = Instant::now();
    let mut child = Command::new(decant)
        .args(["plan", "--all", "-f"])
        .arg(snapshot)
        .stdout(File::create(&report)?)
        .spawn()?;
    let mut peak_kib = 0;
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let high_water = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak_kib = high_water.unwrap_or(peak_kib);
        std::thread::sleep(Duration::from_millis(2));
    }
    let time = started.elapsed();
    let rated = fs::read_to_string(report)?.lines().filter(|line| line.starts_with("node-")).count();
    ensure!(
        rated == nodes && peak_kib > 0,
        "the plan rated {rated} of {nodes} nodes, at a peak of {peak_kib} KiB"
    );
    Ok((time, peak_kib >> 10))
}

fn write_snapshot(path: &Path, nodes: usize) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let read = json!(Kind::ALL.iter().map(ToString::to_string).collect::<Vec<_>>());
    write!(
        out,
        r#"{{"apiVersion":"decant.dev/v1alpha1","kind":"Snapshot","takenAt":"{TIME}","read":{read},"items":["#
    )?;
    let apps = (0..nodes * PODS_PER_NODE / REPLICAS).flat_map(|number| app(number, nodes));
    for (position, object) in (0..nodes).map(node).chain(apps).enumerate() {
        write!(out, "{}\n{object}", if position == 0 { "" } else { "," })?;
    }
    writeln!(out, "]}}")?;
    Ok(out.flush()?)
}

fn object(kind: Kind, metadata: Value, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"], rest["metadata"]) =
        (kind.api().version.into(), kind.name().into(), metadata);
    rest
}

fn node(number: usize) -> Value {
    let name = format!("node-{number}");
    let labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("zone-{}", number % 3)});
    let status = json!({"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    object(Kind::Node, json!({"name": name, "uid": name, "labels": labels}), json!({"status": status}))
}

/// A Deployment with its ReplicaSet, pods, budget, Service and slice. The nodes end up about 80% full.
fn app(number: usize, nodes: usize) -> Vec<Value> {
    let (name, namespace) = (format!("app-{number}"), format!("team-{}", number / 100));
    let labels =
        json!({"app": name, "app.kubernetes.io/part-of": namespace, "pod-template-hash": "5d8f7c9b6d"});
    let selector = json!({"matchLabels": {"app": name}});
    let uid = |part: usize| format!("{number:08x}-0000-4000-8000-{part:012x}");
    let metadata = |name: &str, part, owner: Option<(&str, &str, usize)>| {
        let owners = owner.map(|(kind, name, part)| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid(part), "controller": true}]));
        json!({"name": name, "namespace": namespace, "uid": uid(part), "creationTimestamp": TIME, "labels": labels, "ownerReferences": owners})
    };
    let requests = json!({"cpu": format!("{}m", 100 + number % 14 * 50), "memory": format!("{}Mi", 256 << (number % 4))});
    let tolerate = |key: &str| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute"});
    let mut spec = json!({"containers": [{"resources": {"requests": requests}}], "tolerations": [tolerate("not-ready"), tolerate("unreachable")]});
    match number % 5 {
        0 => {
            let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([term]);
        }
        1 => {
            let key = "topology.kubernetes.io/zone";
            spec["topologySpreadConstraints"] = json!([{"maxSkew": 2, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]);
        }
        _ => {}
    }

    let set = format!("{name}-5d8f7c9b6d");
    let strategy = json!({"type": if number % 10 == 2 { "Recreate" } else { "RollingUpdate" }});
    let workload = json!({"spec": {"replicas": REPLICAS, "selector": selector, "strategy": strategy, "template": {"metadata": {"labels": labels}}}});
    let spare = usize::from(number % 500 != 3);
    let status = json!({"expectedPods": REPLICAS, "currentHealthy": REPLICAS, "desiredHealthy": REPLICAS - spare, "disruptionsAllowed": spare});
    let endpoints: Vec<_> = (0..REPLICAS)
        .map(|replica| json!({"targetRef": {"uid": uid(10 + replica)}, "conditions": {"ready": true}}))
        .collect();
    let slice = json!({"name": name, "namespace": namespace, "labels": {"kubernetes.io/service-name": name}});
    let mut objects = vec![
        object(Kind::Deployment, metadata(&name, 0, None), workload.clone()),
        object(Kind::ReplicaSet, metadata(&set, 1, Some(("Deployment", &name, 0))), workload),
        object(
            Kind::Budget,
            metadata(&name, 2, None),
            json!({"spec": {"selector": selector, "maxUnavailable": spare}, "status": status}),
        ),
        object(Kind::Service, metadata(&name, 3, None), json!({"spec": {"selector": {"app": name}}})),
        object(Kind::EndpointSlice, slice, json!({"endpoints": endpoints})),
    ];
    for replica in 0..REPLICAS {
        // A prime stride scatters each app's pods over the nodes.
        spec["nodeName"] = format!("node-{}", (number * REPLICAS + replica) * 7919 % nodes).into();
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": TIME}]});
        let metadata = metadata(&format!("{set}-{replica:05}"), 10 + replica, Some(("ReplicaSet", &set, 1)));
        objects.push(object(Kind::Pod, metadata, json!({"spec": spec, "status": status})));
    }
    objects
}
