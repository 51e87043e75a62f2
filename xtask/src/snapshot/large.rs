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
    let machines = (0..nodes).map(|number| node(&format!("node-{number}"), &format!("zone-{}", number % 3)));
    let apps = (0..nodes * PODS_PER_NODE / REPLICAS).flat_map(|number| app(number, nodes).objects());
    objects::write(path, machines.chain(apps))
}

fn app(number: usize, nodes: usize) -> App {
    let name = format!("app-{number}");
    // A prime stride scatters each app's pods over the nodes.
    let node_of = |replica| format!("node-{}", (number * REPLICAS + replica) * 7919 % nodes);
    App {
        number,
        namespace: format!("team-{}", number / 100),
        shape: if number % 10 == 2 { Shape::Recreate } else { Shape::Rolling },
        nodes: (0..REPLICAS).map(node_of).collect(),
        pod_spec: pod_spec(number, &name),
        start_time: Period::seconds(5 + number as u64 % 8 * 5),
        max_unavailable: Some(usize::from(number % 500 != 3)),
        name,
    }
}

fn pod_spec(number: usize, name: &str) -> Value {
    let requests = json!({"cpu": format!("{}m", 100 + number % 14 * 50), "memory": format!("{}Mi", 256 << (number % 4))});
    let tolerate = |key: &str| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute"});
    let mut spec = json!({"containers": [{"resources": {"requests": requests}}], "tolerations": [tolerate("not-ready"), tolerate("unreachable")]});
    match number % 5 {
        0 => {
            let term = json!({"labelSelector": selector(name), "topologyKey": keys::HOSTNAME});
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([term]);
        }
        1 => {
            let rule = json!({"maxSkew": 2, "topologyKey": keys::ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(name)});
            spec["topologySpreadConstraints"] = json!([rule]);
        }
        _ => {}
    }
    spec
}
