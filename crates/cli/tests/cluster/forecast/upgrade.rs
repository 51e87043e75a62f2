//! Real upgrades. Where one blocks, a person leaves that workload's pods where they are, and it goes on.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use decant_cluster::api::Api;
use decant_cluster::connect::Connection;
use decant_cluster::mirror::{Mirror, State};
use decant_cluster::{run_loop, scope};
use decant_engine::Output;
use decant_engine::command::{Command, CommandEnd, Purpose};
use decant_engine::drain::{Conclusion, DrainOptions, Ended, Task};
use decant_engine::roll::{Roll, RollOptions};
use decant_model::objects::Kind;
use decant_model::policy::{Downtime, Policy};
use decant_model::state::Scope;
use decant_model::text::join;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;

use super::draw::{Cluster, STOP_TIME, Shape};
use crate::support::*;

/// As in a real upgrade, it is well above the time that a pod takes to start.
const NODE_TIME: Duration = Duration::from_secs(8);
/// Enough for five of kubectl's tries.
const DRAIN_TIMEOUT: Period = Period::seconds(23);

/// What happened.
pub struct Upgrade {
    pub down: BTreeSet<String>,
    pub blocked: BTreeSet<String>,
}

fn policy() -> Policy {
    Policy {
        downtime: Downtime::Brief,
        settle: Period::seconds(1),
        withdraw: Period::seconds(1),
        ready_timeout: Period::seconds(20),
        room_timeout: Period::seconds(4),
        ..Policy::default()
    }
}

/// What a forecast has to be told about these upgrades. It is left to find out how long pods take to start.
pub fn assumptions() -> String {
    let Policy { downtime, settle, withdraw, ready_timeout, room_timeout, .. } = policy();
    format!(
        "--node-time {} --node-timeout {DRAIN_TIMEOUT} --stop-time {} --settle {settle} --withdraw {withdraw} \
         --ready-timeout {ready_timeout} --room-timeout {room_timeout} --downtime {downtime}",
        Period(NODE_TIME),
        Period(STOP_TIME),
    )
}

/// `run` returns the workloads that blocked.
pub fn watch(scene: &Scene, run: impl FnOnce() -> BTreeSet<String>) -> Upgrade {
    let observer = scene.observe();
    let blocked = run();
    let down = observer.lowest_ready().into_iter().filter(|(_, lowest)| *lowest == 0).map(|(app, _)| app);
    Upgrade { down: down.collect(), blocked }
}

pub fn with_kubectl(scene: &Scene, cluster: &Cluster) -> BTreeSet<String> {
    let mut blocked = BTreeSet::new();
    for node in &cluster.nodes {
        let others = format!("app notin (none,{})", join(&blocked, ","));
        let mut drain = real_kubectl(scene, &format!("drain @{node} --timeout {DRAIN_TIMEOUT}"));
        drain.args(["--pod-selector", &others]);
        if Running::start(drain).finish().code != Some(0) {
            let app_of = |pod: &Value| pod["metadata"]["labels"]["app"].as_str().unwrap().to_owned();
            blocked.extend(scene.pods_on(node).iter().map(app_of));
        }
        // The machine's maintenance.
        std::thread::sleep(NODE_TIME);
        scene.cordon(node, false);
    }
    blocked
}

pub fn with_decant(scene: &Scene, cluster: &Cluster) -> BTreeSet<String> {
    let mut blocked = BTreeSet::new();
    loop {
        let conclusion = roll(scene, cluster);
        if conclusion.result == Ended::Done {
            return blocked;
        }
        // A workload's budget, ReplicaSet and pods all begin with its name.
        let blockers = conclusion.findings.iter().filter(|finding| finding.blocks());
        let names: BTreeSet<_> = blockers.filter_map(|it| it.object.name.split('-').next()).collect();
        let is_new = |name: &str| names.contains(name) && !blocked.contains(name);
        let blocking: Vec<_> = cluster.workloads.iter().filter(|it| is_new(it.name)).collect();
        assert!(
            !blocking.is_empty(),
            "{}: no further workload blocks: {:#?}",
            scene.name,
            conclusion.findings
        );
        for workload in blocking {
            let resource = if workload.shape == Shape::StatefulSet { "statefulsets" } else { "deployments" };
            let skip = json!({"metadata": {"annotations": {keys::DRAIN: "skip"}}});
            scene.patch(&format!("{resource}/{}", workload.name), skip);
            blocked.insert(workload.name.to_owned());
        }
    }
}

/// In this process, since `decant roll` would first ask the simulator that is on trial here.
fn roll(scene: &Scene, cluster: &Cluster) -> Conclusion {
    let nodes: Vec<Name> = cluster.nodes.iter().map(|short| scene.node_name(short).into()).collect();
    let drain = DrainOptions { policy: policy(), ..DrainOptions::default() };
    let selector = Some(format!("pool={}", scene.name));
    let options = RollOptions { selector, exec: Some("maintain".to_owned()), ..RollOptions::new(drain) };
    let connection = Connection { kubeconfig: Some(scene.sandbox.kubeconfig()), ..Connection::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mirror = Mirror::new(Api::connect(&connection).await.unwrap());
        scope::require(&mirror, [(Kind::Node, Scope::All)].into()).await.unwrap();
        scope::prepare_drain(&mirror, &nodes, &options.drain).await.unwrap();
        let roll = mirror.read(|state| {
            Roll::new(&ClusterView::new(&state.cluster, Timestamp::now()), nodes, &options, &"test".into())
        });
        let roll =
            run_loop::run(&mirror, roll, &[], &mut Machine::default(), tokio::time::sleep(PATIENCE * 3))
                .await;
        roll.conclusion().unwrap()
    })
}

/// The command that is running, and when it ends.
#[derive(Default)]
struct Machine(Option<(Command, Instant)>);

impl run_loop::Observer<Roll> for Machine {
    fn stepped(&mut self, _: &mut Roll, output: &Output, _: &State) {
        if let Some(command) = output.commands.first().filter(|_| self.0.is_none()) {
            let takes = if command.purpose == Purpose::AwaitEarlierExec { Duration::ZERO } else { NODE_TIME };
            self.0 = Some((command.clone(), Instant::now() + takes));
        }
    }

    async fn next_command_end(&mut self) -> (Command, CommandEnd) {
        let Some((command, end)) = self.0.clone() else { return std::future::pending().await };
        tokio::time::sleep_until(end.into()).await;
        self.0 = None;
        (command, CommandEnd::SUCCESS)
    }
}
