//! The small cluster in the README's picture: a shop on six nodes.

use std::path::Path;

use anyhow::Result;
use decant_model::time::Period;
use serde_json::json;

use super::app::{App, Shape};
use super::objects::{self, node};

const NODES: [&str; 6] = ["east-1", "east-2", "north-1", "north-2", "west-1", "west-2"];

/// Its path, its shape, its pods' nodes, the seconds that they take to start, and its budget's `maxUnavailable`.
type Row = (&'static str, Shape, &'static [usize], u64, Option<usize>);

const APPS: [Row; 8] = [
    ("shop/storefront", Shape::Rolling, &[0, 2, 4], 25, Some(1)),
    ("shop/checkout", Shape::Rolling, &[0], 70, None),
    ("shop/cart", Shape::Rolling, &[2, 2], 45, None),
    ("shop/search", Shape::Rolling, &[3], 150, None),
    ("payments/gateway", Shape::Rolling, &[1, 5], 20, Some(1)),
    ("payments/ledger", Shape::StatefulSet, &[1, 3, 5], 50, Some(1)),
    ("platform/grafana", Shape::Recreate, &[4], 35, None),
    ("platform/ingress", Shape::Rolling, &[0, 3, 5], 10, Some(1)),
];

pub fn write(path: &Path) -> Result<()> {
    let nodes = NODES.into_iter().map(|name| node(name, name.trim_end_matches(['-', '1', '2'])));
    let apps = APPS.into_iter().enumerate().flat_map(|(number, row)| app(number, row).objects());
    objects::write(path, nodes.chain(apps))
}

fn app(number: usize, (path, shape, nodes, start_seconds, max_unavailable): Row) -> App {
    let (namespace, name) = path.split_once('/').unwrap_or_default();
    let container = json!({"resources": {"requests": {"cpu": "2", "memory": "4Gi"}}, "readinessProbe": {}});
    App {
        number,
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        shape,
        nodes: nodes.iter().map(|position| NODES[*position].to_owned()).collect(),
        pod_spec: json!({"containers": [container]}),
        start_time: Period::seconds(start_seconds),
        max_unavailable,
    }
}
