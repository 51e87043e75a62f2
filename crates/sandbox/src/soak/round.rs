//! One script, played in a scene of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::judge;
use super::script::{Budget, Drainer, Fault, Kind, SPELL, Script, Workload};
use crate::flaky::Flaky;
use crate::process::Guarded;
use crate::{
    App, Behaviour, NODE_DRAINS, Observer, Sandbox, Scene, Start, has_condition, is_ready, name_of,
    wait_until, wait_up_to,
};

/// An eviction that was granted and then lost closes its budget for two minutes.
const PATIENCE: Duration = Duration::from_secs(180);
const LEAVING: [&str; 2] = ["a", "b"];
/// The second can be lost.
const STAYING: [&str; 2] = ["c", "d"];

pub struct Round<'r> {
    pub script: &'r Script,
    decant: &'r Path,
    scene: Scene,
    observer: Observer,
    proxy: Flaky,
    processes: Vec<Guarded>,
    log: PathBuf,
    /// The pods that went with a node.
    lost: Vec<Value>,
    drains: usize,
}

fn app(workload: &Workload) -> App {
    let (name, replicas) = (&workload.name, workload.replicas);
    // A rollout by itself then never costs a ready pod.
    let strategy =
        json!({"strategy": {"rollingUpdate": {"maxSurge": workload.max_surge, "maxUnavailable": 0}}});
    let app = match workload.kind {
        Kind::Deployment => App::deployment(name, replicas).spec(strategy),
        Kind::ScaledDeployment => App::deployment(name, replicas).annotated("decant.dev/surge", "scale"),
        Kind::StatefulSet => App::stateful_set(name, replicas),
        Kind::ScaledStatefulSet => App::stateful_set(name, replicas).annotated("decant.dev/surge", "scale"),
    };
    match workload.budget {
        Budget::None => app,
        Budget::MinAvailable(count) => app.min_available(count),
        Budget::MinPercent(percent) => app.min_available(format!("{percent}%")),
        Budget::MaxUnavailable(count) => app.max_unavailable(count),
    }
    .with_service()
}

impl<'r> Round<'r> {
    pub fn set_up(script: &'r Script, sandbox: &Arc<Sandbox>, decant: &'r Path) -> Self {
        let scene = Scene::new(sandbox.clone(), &format!("seed-{}", script.seed));
        scene.client.patch(
            &format!("/api/v1/namespaces/{}", scene.name),
            &json!({"metadata": {"labels": {"decant.dev/enabled": "true"}}}),
        );
        LEAVING.iter().for_each(|node| scene.add_node(node));
        scene.deploy(&Vec::from_iter(script.apps.iter().map(app)));
        STAYING.iter().for_each(|node| scene.add_node(node));
        let (observer, proxy, log) = (scene.observe(), Flaky::start(sandbox.port), sandbox.scratch_file());
        let round = Self {
            script,
            decant,
            scene,
            observer,
            proxy,
            processes: Vec::new(),
            log,
            lost: Vec::new(),
            drains: 0,
        };
        round.let_pods_start();
        round
    }

    fn let_pods_start(&self) {
        for app in &self.script.apps {
            let [start, stop] = [app.start_millis, app.start_millis / 4].map(Duration::from_millis);
            self.scene.behave(
                &app.name,
                Behaviour { start: Start::ReadyAfter(start), stop: Some(stop), ..Behaviour::default() },
            );
        }
    }

    pub fn is_the_operators(&self) -> bool {
        matches!(self.script.drainer, Drainer::NodeDrain | Drainer::Kubectl)
    }

    fn resource(&self, app: usize) -> String {
        let workload = &self.script.apps[app];
        let is_set = matches!(workload.kind, Kind::StatefulSet | Kind::ScaledStatefulSet);
        format!("{}/{}", if is_set { "statefulsets" } else { "deployments" }, workload.name)
    }

    pub fn suffer(&mut self, fault: Fault) {
        let scene = &self.scene;
        match fault {
            Fault::Drain => self.drain("10s"),
            // Of two drains, the other goes on.
            Fault::Kill => drop(self.processes.pop()),
            Fault::Network(weather) => self.proxy.suffer(weather, SPELL),
            Fault::Uncordon => scene.cordon(LEAVING[0], false),
            Fault::LoseNode => self.lost.extend(scene.lose_node(STAYING[1])),
            Fault::Scale(app, count) => {
                _ = scene.patch(&self.resource(app), json!({"spec": {"replicas": count}}))
            }
            Fault::NeverStart(app) => scene.behave(&self.script.apps[app].name, Start::Unready),
            Fault::Rollout(app) => {
                _ = scene.patch(
                    &self.resource(app),
                    json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}),
                )
            }
            Fault::BadRollout(app) => {
                [Fault::NeverStart(app), Fault::Rollout(app)].into_iter().for_each(|fault| self.suffer(fault))
            }
            Fault::RestartApiServer | Fault::RestartControllerManager => unreachable!("the stage does these"),
        }
    }

    fn nodes(&self) -> [String; 2] {
        LEAVING.map(|node| self.scene.node_name(node))
    }

    /// Starts the drain, in place of one that is running. NodeDrains pile up instead.
    fn drain(&mut self, ready_timeout: &str) {
        self.processes.clear();
        let nodes = self.nodes();
        self.processes = match self.script.drainer {
            Drainer::Cli => vec![self.start_decant(&["drain"], &nodes, ready_timeout)],
            Drainer::TwoClis => {
                nodes.chunks(1).map(|node| self.start_decant(&["drain"], node, ready_timeout)).collect()
            }
            Drainer::Roll => vec![self.start_decant(&["roll", "--exec=true"], &nodes, ready_timeout)],
            Drainer::Kubectl => {
                let sandbox = &self.scene.sandbox;
                let cache = format!("--cache-dir={}.cache", self.log.display());
                let kubectl = PathBuf::from(sandbox.kubectl().get_program());
                vec![self.start(&kubectl, sandbox.port, &["drain", &cache], &nodes)]
            }
            Drainer::NodeDrain => {
                self.drains += 1;
                // The other rounds' nodes count as unavailable.
                let spec = json!({"nodeNames": nodes, "maxParallel": 1000, "readyTimeout": ready_timeout});
                self.scene.add_node_drain(&self.drains.to_string(), spec);
                Vec::new()
            }
        };
    }

    fn start_decant(&self, command: &[&str], nodes: &[String], ready_timeout: &str) -> Guarded {
        let flags =
            ["--downtime=brief", "--settle=200ms", "--withdraw=200ms", "--ready-timeout", ready_timeout];
        self.start(self.decant, self.proxy.port, &[command, &flags].concat(), nodes)
    }

    fn start(&self, program: &Path, port: u16, words: &[&str], nodes: &[String]) -> Guarded {
        let mut arguments: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        arguments.extend_from_slice(nodes);
        arguments.push(format!("--kubeconfig={}", self.scene.sandbox.kubeconfig_via(port, None).display()));
        Guarded::run(program, &arguments, &self.log).expect("the drain starts")
    }

    /// Undoes the drain, as whoever began it would.
    fn undo(&mut self) {
        self.processes.clear();
        let scene = &self.scene;
        match self.script.drainer {
            Drainer::Cli | Drainer::TwoClis | Drainer::Roll => {
                let mut restore = scene.sandbox.command(self.decant);
                restore.arg("restore").args(self.nodes());
                // A pod that it reports as held is let go once the workload has caught up with being fixed.
                wait_up_to(PATIENCE, "restore to succeed", || {
                    self.fix_pods();
                    let output = restore.output().expect("restore starts");
                    let is_held = String::from_utf8_lossy(&output.stdout).contains("pod-held");
                    assert!(output.status.success() || is_held, "restore failed: {output:?}");
                    output.status.success().then_some(())
                });
            }
            Drainer::Kubectl => LEAVING.iter().for_each(|node| scene.cordon(node, false)),
            Drainer::NodeDrain => {
                let paths = Vec::from_iter(
                    (1..=self.drains)
                        .map(|number| format!("{NODE_DRAINS}/{}", scene.node_name(&number.to_string()))),
                );
                paths.iter().for_each(|path| drop(scene.client.try_delete(path)));
                wait_until("the NodeDrains to go", || {
                    paths.iter().all(|path| scene.client.try_get(path).is_err_and(|it| it.code == 404))
                });
            }
        }
        self.await_rest();
    }

    /// The faults stop, and the round is judged.
    pub fn finish(&mut self) {
        self.let_pods_start();
        if self.script.faults.iter().any(|(_, fault)| *fault == Fault::LoseNode) {
            // The scheduler can bind a pod to a node that has just gone.
            self.suffer(Fault::LoseNode);
        }
        self.fix_pods();
        self.undo();
        if self.script.goes_on {
            self.drain_to_the_end();
            self.undo();
        }
        let lowest = self.observer.lowest_ready();
        for (position, Workload { name, .. }) in self.script.apps.iter().enumerate() {
            let lost = self.lost.iter().filter(|pod| pod["metadata"]["labels"]["app"] == *name).count();
            let (floor, promise) = judge::floor(self.script, position, lost);
            assert!(
                lowest[name] >= floor,
                "{name} fell to {} ready pods, below {floor}: {promise}",
                lowest[name]
            );
        }
    }

    fn drain_to_the_end(&mut self) {
        self.drain("10m");
        let last = format!("{NODE_DRAINS}/{}", self.scene.node_name(&self.drains.to_string()));
        let mut has_ended = || match self.script.drainer {
            Drainer::NodeDrain => has_condition(&self.scene.client.get(&last), "Drained", "True"),
            _ => self.processes.iter_mut().all(Guarded::has_exited),
        };
        wait_up_to(PATIENCE, "the drain to end", || has_ended().then_some(()));
        assert!(self.processes.iter_mut().all(Guarded::has_succeeded), "with no faults, the drain failed");
        // A roll gives its nodes back.
        if self.script.drainer != Drainer::Roll {
            assert!(
                LEAVING.iter().all(|node| self.scene.pods_on(node).is_empty()),
                "with no faults, the drain left pods on {:?}",
                self.nodes()
            );
        }
    }

    fn fix_pods(&self) {
        for pod in self
            .scene
            .pods()
            .iter()
            .filter(|pod| pod["status"]["phase"] == "Running" && has_condition(pod, "Ready", "False"))
        {
            let (path, patch) = (
                self.scene.path(&format!("pods/{}/status", name_of(pod))),
                json!({"status": crate::kubelet::readiness(true)}),
            );
            // It may have gone meanwhile.
            let _ = crate::RUNTIME.block_on(self.scene.client.call(http::Method::PATCH, &path, &patch));
        }
    }

    fn await_rest(&self) {
        let started = Instant::now();
        wait_up_to(Duration::MAX, "the round to come to rest", || {
            self.fix_pods();
            let leftover = self.leftover();
            assert!(
                leftover.is_none() || started.elapsed() < PATIENCE,
                "once the faults had stopped, {}",
                leftover.unwrap_or_default()
            );
            leftover.is_none().then_some(())
        });
    }

    fn leftover(&self) -> Option<String> {
        let scene = &self.scene;
        let miscounted = self.script.apps.iter().enumerate().find_map(|(position, app)| {
            let (wanted, pods) = (judge::final_replicas(self.script, position), scene.pods_of(&app.name));
            let replicas = scene.get(&self.resource(position))["spec"]["replicas"].take();
            let is_right = replicas == wanted && pods.len() == wanted && pods.iter().all(is_ready);
            (!is_right).then(|| {
                format!(
                    "{} has {} pods and {replicas} replicas, not {wanted} ready ones",
                    app.name,
                    pods.len()
                )
            })
        });
        miscounted.or_else(|| self.objects().iter().find_map(judge::trace))
    }

    fn objects(&self) -> Vec<Value> {
        let paths = ["pods", "deployments", "replicasets", "statefulsets", "poddisruptionbudgets"]
            .map(|resource| self.scene.path(resource));
        let nodes = format!("/api/v1/nodes?labelSelector=pool%3D{}", self.scene.name);
        paths.iter().chain([&nodes]).flat_map(|path| self.scene.client.list(path)).collect()
    }

    /// What someone looking into a failure needs.
    pub fn account(&self) -> String {
        let events = self.scene.client.list(&self.scene.path("events"));
        let tell = |it: &Value| {
            format!(
                "{} {} {} {}\n",
                it["metadata"]["creationTimestamp"],
                it["involvedObject"]["name"],
                it["reason"],
                it["message"]
            )
        };
        let state =
            self.objects().into_iter().chain(self.scene.client.list(NODE_DRAINS)).map(|it| format!("{it}\n"));
        std::fs::read_to_string(&self.log).unwrap_or_default()
            + &events.iter().map(tell).chain(state).collect::<String>()
    }
}
