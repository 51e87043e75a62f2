//! The cluster that a seed stands for. Its workloads share the nodes' room, and the real scheduler places them.

use std::time::Duration;

use decant_model::keys::ZONE;
use fastrand::Rng;

use crate::support::*;

const NODES: [(&str, &str); 4] = [("a", "east"), ("b", "west"), ("c", "east"), ("d", "west")];
const APPS: [&str; 6] = ["one", "two", "three", "four", "five", "six"];
pub const STOP_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Cluster {
    pub nodes: Vec<&'static str>,
    /// Each pod asks for one.
    cpus_per_node: usize,
    pub workloads: Vec<Workload>,
}

#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    pub shape: Shape,
    replicas: usize,
    budget: Budget,
    placement: Placement,
    has_service: bool,
    start_time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Rolling,
    Recreate,
    StatefulSet,
}

#[derive(Clone, Copy, Debug)]
enum Budget {
    None,
    Min(usize),
    Max(usize),
}

/// In the order in which they are deployed, so that the choosiest find room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Placement {
    /// It selects the first node by name.
    Pinned,
    /// Its pods happen to be on the first node, as those of a cluster that has grown are.
    Huddled,
    OnePerNode,
    InOneZone,
    Anywhere,
}

impl Cluster {
    pub fn draw(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let nodes: Vec<_> = NODES.iter().take(random.usize(3..=4)).map(|(name, _)| *name).collect();
        let mut workloads: Vec<_> =
            APPS.iter().take(random.usize(4..=6)).map(|name| Workload::draw(name, random)).collect();
        workloads.sort_by_key(|workload| workload.placement);

        let pods_of = |is_counted: fn(Placement) -> bool| -> usize {
            workloads.iter().filter(|it| is_counted(it.placement)).map(|it| it.replicas).sum()
        };
        let one_per_node = workloads.iter().filter(|it| it.placement == Placement::OnePerNode).count();
        let on_the_first = pods_of(|it| it <= Placement::Huddled) + one_per_node;
        let in_the_east = on_the_first + one_per_node + pods_of(|it| it == Placement::InOneZone);
        let least = pods_of(|_| true).div_ceil(nodes.len()).max(on_the_first).max(in_the_east.div_ceil(2));
        Self { nodes, cpus_per_node: least + pick(random, &[0, 2, 20, 20]), workloads }
    }

    /// Returns once nothing in the scene is changing any more.
    pub fn build(&self, scene: &Scene) {
        let room = json!({"cpu": self.cpus_per_node.to_string()});
        let add_node = |(name, zone): &(&str, &str)| {
            let status = json!({"capacity": room, "allocatable": room});
            scene.add_node_with(name, json!({"metadata": {"labels": {ZONE: zone}}, "status": status}));
        };
        let deploy = |is_due: &dyn Fn(Placement) -> bool| {
            let due = self.workloads.iter().filter(|it| is_due(it.placement));
            scene.deploy(&due.map(|it| it.app(scene)).collect::<Vec<_>>());
        };
        for workload in &self.workloads {
            let start = Start::ReadyAfter(workload.start_time);
            scene.behave(workload.name, Behaviour { stop: Some(STOP_TIME), ..start.into() });
        }
        add_node(&NODES[0]);
        deploy(&|placement| placement <= Placement::Huddled);
        NODES[1..self.nodes.len()].iter().for_each(add_node);
        for turn in [Placement::OnePerNode, Placement::InOneZone, Placement::Anywhere] {
            deploy(&|placement| placement == turn);
        }
    }
}

impl Workload {
    fn draw(name: &'static str, random: &mut Rng) -> Self {
        let replicas = pick(random, &[1, 1, 2, 2, 3]);
        let budgets = [
            Budget::None,
            Budget::None,
            Budget::Max(1),
            Budget::Max(1),
            Budget::Min(1),
            Budget::Min(replicas),
        ];
        let placement = match random.u8(..16) {
            0 => Placement::Pinned,
            1 | 2 => Placement::Huddled,
            3..=5 => Placement::OnePerNode,
            6 | 7 => Placement::InOneZone,
            _ => Placement::Anywhere,
        };
        Self {
            name,
            shape: pick(
                random,
                &[Shape::Rolling, Shape::Rolling, Shape::Rolling, Shape::Recreate, Shape::StatefulSet],
            ),
            replicas,
            budget: if random.u8(..20) == 0 { Budget::Max(0) } else { pick(random, &budgets) },
            placement,
            has_service: random.bool(),
            start_time: Duration::from_secs(random.u64(1..=2)),
        }
    }

    fn app(&self, scene: &Scene) -> App {
        let app = match self.shape {
            Shape::Rolling => App::deployment(self.name, self.replicas),
            Shape::Recreate => App::deployment(self.name, self.replicas).recreate(),
            Shape::StatefulSet => App::stateful_set(self.name, self.replicas),
        };
        let app = match self.budget {
            Budget::None => app,
            Budget::Min(least) => app.min_available(least),
            Budget::Max(most) => app.max_unavailable(most),
        };
        let app = match self.placement {
            Placement::Pinned => app.pod(json!({"nodeSelector": {HOSTNAME: scene.node_name("a")}})),
            Placement::OnePerNode => app.apart_by(HOSTNAME),
            Placement::InOneZone => app.pod(json!({"nodeSelector": {ZONE: "east"}})),
            Placement::Huddled | Placement::Anywhere => app,
        };
        let app = app.container(json!({"resources": {"requests": {"cpu": "1"}}}));
        if self.has_service { app.with_service() } else { app }
    }
}
