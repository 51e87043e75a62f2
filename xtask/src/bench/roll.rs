//! Rolling a cluster: decant roll, beside a loop of kubectl drain and uncordon.
//!
//! Every roll has a control plane of its own. They mostly wait, so they all run at once.

use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use decant_sandbox::{App, Behaviour, Sandbox, Scene, Start, succeed};
use serde_json::json;

use super::verdict;

const POD_START: Duration = Duration::from_secs(4);
const POD_STOP: Duration = Duration::from_secs(1);
const NODE_OUT: Duration = Duration::from_secs(20);
const MOST_EVICTIONS_PER_POD: f64 = 1.4;

#[derive(Clone, Copy, PartialEq)]
enum Cluster {
    Nine,
    /// Each node has several pods under one budget.
    NineWithTightBudgets,
    ThirtyHalfFull,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Kubectl { lanes: usize },
    Decant { parallel: &'static str },
}

/// Each cluster, Decant's `--parallel`, the lanes of its peer, and the most of that peer's time that it may take.
const TARGETS: [(Cluster, &str, usize, f64); 5] = [
    (Cluster::Nine, "1", 1, 1.1),
    (Cluster::NineWithTightBudgets, "1", 1, 1.0),
    (Cluster::Nine, "3", 3, 0.85),
    (Cluster::Nine, "auto", 1, 0.65),
    (Cluster::ThirtyHalfFull, "auto", 1, 1.0 / 3.0),
];

struct Measured {
    seconds: f64,
    evictions_per_pod: f64,
    /// The workloads that had no ready pod at some time.
    outages: usize,
}

pub fn run(decant: &Path) -> Result<()> {
    let mut rolls: Vec<(Cluster, Tool)> = Vec::new();
    for (cluster, parallel, lanes, _) in TARGETS {
        let tools = [Tool::Kubectl { lanes }, Tool::Decant { parallel }];
        let new: Vec<_> =
            tools.map(|tool| (cluster, tool)).into_iter().filter(|it| !rolls.contains(it)).collect();
        rolls.extend(new);
    }
    let scenes = rolls.iter().map(|(cluster, _)| cluster.set_up()).collect::<Result<Vec<_>>>()?;
    let measured: Vec<Measured> = thread::scope(|scope| {
        let start = |(&(cluster, tool), scene): (&(Cluster, Tool), Scene)| {
            scope.spawn(move || measure(decant, cluster, tool, &scene))
        };
        let running: Vec<_> = rolls.iter().zip(scenes).map(start).collect();
        running.into_iter().map(|roll| roll.join().expect("every roll succeeds")).collect()
    });
    let of = |roll| &measured[rolls.iter().position(|it| *it == roll).expect("it was run")];

    println!("A pod starts in {POD_START:?}, and a node is out for {NODE_OUT:?}");
    println!("{:26}{:26}SECONDS  EVICTIONS A POD  OUTAGES  OF KUBECTL'S TIME", "CLUSTER", "TOOL");
    for (cluster, parallel, lanes, target) in TARGETS {
        let (peer, ours) = (of((cluster, Tool::Kubectl { lanes })), of((cluster, Tool::Decant { parallel })));
        let row = |tool: String, it: &Measured| {
            format!(
                "{:26}{tool:26}{:<9.0}{:<17.2}{:<9}",
                cluster.name(),
                it.seconds,
                it.evictions_per_pod,
                it.outages
            )
        };
        let share = ours.seconds / peer.seconds;
        let is_gentle = ours.outages == 0 && ours.evictions_per_pod <= MOST_EVICTIONS_PER_POD;
        println!("{}", row(format!("kubectl, {lanes} at a time"), peer));
        println!(
            "{}{share:.2}, target {target:.2}: {}; outages and evictions: {}",
            row(format!("decant --parallel {parallel}"), ours),
            verdict(share <= target),
            verdict(is_gentle)
        );
    }
    Ok(())
}

impl Cluster {
    fn name(self) -> &'static str {
        match self {
            Self::Nine => "9 nodes",
            Self::NineWithTightBudgets => "9 nodes, tight budgets",
            Self::ThirtyHalfFull => "30 nodes, half full",
        }
    }

    fn nodes(self) -> Vec<String> {
        let count = if self == Self::ThirtyHalfFull { 30 } else { 9 };
        (0..count).map(|number| format!("{number:02}")).collect()
    }

    /// Four pods to a node, and all that kubectl can drain: single replicas have no budget.
    fn apps(self) -> Vec<App> {
        let (singles, replicated, replicas, stateful) = match self {
            Self::Nine => (6, 8, 3, 2),
            Self::NineWithTightBudgets => (0, 2, 18, 0),
            Self::ThirtyHalfFull => (21, 27, 3, 6),
        };
        let single = |number| App::deployment(&format!("single-{number}"), 1);
        let web = |number| App::deployment(&format!("web-{number}"), replicas).max_unavailable(1);
        let db = |number| App::stateful_set(&format!("db-{number}"), 3).max_unavailable(1);
        let apps = (0..singles).map(single).chain((0..replicated).map(web)).chain((0..stateful).map(db));
        apps.map(App::with_service).collect()
    }

    fn set_up(self) -> Result<Scene> {
        let scene = Scene::new(Sandbox::start()?, "bench");
        let room = if self == Self::ThirtyHalfFull { json!({"pods": "8"}) } else { json!({}) };
        for node in self.nodes() {
            scene.add_node_with(&node, json!({"status": {"allocatable": room}}));
        }
        scene.deploy(&self.apps());
        scene.behave("", Behaviour { stop: Some(POD_STOP), ..Start::ReadyAfter(POD_START).into() });
        Ok(scene)
    }
}

fn measure(decant: &Path, cluster: Cluster, tool: Tool, scene: &Scene) -> Measured {
    let apps = cluster.apps();
    let observer = scene.observe();
    let started = Instant::now();
    match tool {
        Tool::Kubectl { lanes } => roll_with_kubectl(scene, cluster, lanes),
        Tool::Decant { parallel } => {
            let exec = format!("--exec=sleep {}", NODE_OUT.as_secs());
            succeed(scene.sandbox.command(decant).args(["roll", "--all", "--parallel", parallel, &exec]));
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    for app in &apps {
        scene.await_ready(&app.name, app.replicas);
    }

    let evictions: usize = apps.iter().map(|app| observer.created(&app.name)).sum();
    let pods: usize = apps.iter().map(|app| app.replicas).sum();
    let outages = observer.lowest_ready().values().filter(|ready| **ready == 0).count();
    Measured { seconds, evictions_per_pod: evictions as f64 / pods as f64, outages }
}

/// Each lane takes the next node as soon as it is free.
fn roll_with_kubectl(scene: &Scene, cluster: Cluster, lanes: usize) {
    let queue = Mutex::new(cluster.nodes().into_iter());
    let next = || queue.lock().expect("no holder panics").next();
    let lane = || {
        while let Some(node) = next().map(|short| scene.node_name(&short)) {
            succeed(scene.sandbox.kubectl().args(["drain", &node]));
            thread::sleep(NODE_OUT);
            succeed(scene.sandbox.kubectl().args(["uncordon", &node]));
        }
    };
    thread::scope(|scope| (0..lanes).for_each(|_| drop(scope.spawn(lane))));
}
