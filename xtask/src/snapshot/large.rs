//! A cluster of any size for the benchmarks, in three zones. Its nodes are about 80% full.

use std::path::Path;

use anyhow::Result;
use decant_model::keys;
use decant_model::time::Period;
use serde_json::{Value, json};

use super::app::{App, Shape, selector};
use super::objects::{self, node};

pub const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 10;

pub fn write(path: &Path, nodes: usize) -> Result<()> {
    let apps = (0..nodes * PODS_PER_NODE / REPLICAS).flat_map(|number| app(number, nodes).objects());
    objects::write(path, self::nodes(nodes).chain(apps))
}

pub(super) fn nodes(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| node(&format!("node-{number}"), &format!("zone-{}", number % 3)))
}

/// The nodes of an app's pods. A prime stride scatters them.
pub(super) fn scattered(app: usize, nodes: usize) -> impl Iterator<Item = usize> {
    (0..REPLICAS).map(move |replica| (app * REPLICAS + replica) * 7919 % nodes)
}

fn app(number: usize, nodes: usize) -> App {
    let name = format!("app-{number}");
    App {
        number,
        namespace: format!("team-{}", number / 100),
        shape: if number % 10 == 2 { Shape::Recreate } else { Shape::Rolling },
        nodes: scattered(number, nodes).map(|node| format!("node-{node}")).collect(),
        pod_spec: pod_spec(number, &name),
        start_time: Period::seconds(5 + number as u64 % 8 * 5),
        max_unavailable: Some(usize::from(number % 500 != 3)),
        name,
    }
}

fn pod_spec(number: usize, name: &str) -> Value {
    let requests = json!({"cpu": format!("{}m", 100 + number % 14 * 50), "memory": format!("{}Mi", 256 << (number % 4))});
    let tolerate = |key: &str| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute"});
    let mut spec = match number % 5 {
        0 => anti_affinity(name),
        1 => spread(name),
        _ => json!({}),
    };
    spec["containers"] = json!([{"resources": {"requests": requests}}]);
    spec["tolerations"] = json!([tolerate("not-ready"), tolerate("unreachable")]);
    spec
}

/// The part of a pod's spec that keeps an app to one pod on each node.
pub(super) fn anti_affinity(app: &str) -> Value {
    let term = json!({"labelSelector": selector(app), "topologyKey": keys::HOSTNAME});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

/// The part of a pod's spec that spreads an app over the zones.
pub(super) fn spread(app: &str) -> Value {
    let rule = json!({"maxSkew": 2, "topologyKey": keys::ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(app)});
    json!({"topologySpreadConstraints": [rule]})
}
