//! Clusters whose shape could make a plan's cost grow faster than their size.

use std::path::Path;

use anyhow::Result;
use decant_model::time::Period;
use serde_json::{Value, json};

use super::app::{App, Shape};
use super::{large, objects};

/// The processors of a node, in thousandths.
const NODE_CPU: usize = 16_000;

#[derive(Clone, Copy)]
pub enum Awkward {
    /// One Deployment that is spread over zones, with 20 pods on each node.
    Spread,
    /// One Deployment with a pod on every node, whose pods repel each other.
    AntiAffine,
    /// Deployments of 10 whose pods repel each other, with 25 pods on each node.
    ManyAntiAffine,
    /// Deployments of 10, with 25 pods on each node and no room for another.
    Full,
    /// One StatefulSet, with 3 members on each node. Members are not alike, so they cannot be folded.
    Stateful,
    /// Deployments of 10 in one namespace, with 10 pods on each node and one budget over them all.
    OneBudget,
}

impl Awkward {
    pub fn write(self, path: &Path, nodes: usize) -> Result<()> {
        let apps: Vec<App> = match self {
            Self::Spread => {
                let homes = (0..nodes * 20).map(|replica| replica % (nodes - nodes % 3));
                vec![app(0, homes, large::spread("app-0"), 100)]
            }
            Self::AntiAffine => vec![app(0, 0..nodes, large::anti_affinity("app-0"), 100)],
            Self::ManyAntiAffine => {
                let rules = |number| large::anti_affinity(&format!("app-{number}"));
                (0..nodes * 5 / 2).map(|it| app(it, large::scattered(it, nodes), rules(it), 100)).collect()
            }
            Self::Full => {
                let cpu = NODE_CPU / 25;
                (0..nodes * 5 / 2).map(|it| app(it, large::scattered(it, nodes), json!({}), cpu)).collect()
            }
            Self::Stateful => {
                let homes = (0..nodes * 3).map(|member| member % nodes);
                vec![App { shape: Shape::StatefulSet, ..app(0, homes, json!({}), 100) }]
            }
            Self::OneBudget => {
                let unbudgeted = |number| App {
                    namespace: "shop".to_owned(),
                    max_unavailable: None,
                    ..app(number, large::scattered(number, nodes), json!({}), 100)
                };
                (0..nodes).map(unbudgeted).collect()
            }
        };
        let budget = matches!(self, Self::OneBudget).then(|| budget_over_all(nodes * 10));
        objects::write(path, large::nodes(nodes).chain(apps.iter().flat_map(App::objects)).chain(budget))
    }
}

fn app(number: usize, homes: impl Iterator<Item = usize>, mut pod_spec: Value, millicores: usize) -> App {
    pod_spec["containers"] = json!([{"resources": {"requests": {"cpu": format!("{millicores}m")}}}]);
    App {
        number,
        name: format!("app-{number}"),
        namespace: format!("team-{}", number / 100),
        shape: Shape::Rolling,
        nodes: homes.map(|home| format!("node-{home}")).collect(),
        pod_spec,
        start_time: Period::seconds(10),
        max_unavailable: Some(1),
    }
}

fn budget_over_all(pods: usize) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": "all", "namespace": "shop", "uid": "all"},
        "spec": {"selector": {}, "maxUnavailable": 1},
        "status": {"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": pods - 1, "disruptionsAllowed": 1},
    })
}
