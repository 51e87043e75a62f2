//! Nodes for pods, one more for clients, and Traefik in front of every app.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::enclosure::Enclosure;
use super::http::{self, Target};
use super::load::{Load, Stream};
use super::network::{self, HUB, Host};
use super::node::{Node, NodeTemplate};
use super::programs::NodePrograms;
use super::tally::Way;
use crate::flags::Nodes;
use crate::process::Guarded;
use crate::{App, PATIENCE, Sandbox, Scene, has_condition, wait_until};

/// Names the folder of OCI archives that every node is given.
pub const IMAGES_VARIABLE: &str = "DECANT_SANDBOX_IMAGES";
/// The weight of the control plane, Traefik and the program that drives them, beside one for each node.
const HUB_PROCESSES: usize = 3;

pub struct RealCluster {
    _traefik: Guarded,
    nodes: Mutex<Vec<Node>>,
    /// It holds no pods, so that no drain touches the load's own way in.
    client_host: Host,
    workers: &'static [&'static str],
    /// The namespace `shop`, with the nodes. Declared last, since it holds the others' files.
    pub scene: Scene,
}

impl RealCluster {
    pub fn start(enclosure: Enclosure, workers: &'static [&'static str]) -> Result<Self> {
        let images = std::env::var_os(IMAGES_VARIABLE).map(PathBuf::from);
        let images = images.context("there are no images for the nodes; run this through `cargo xtask`")?;
        let programs = NodePrograms::find()?;
        let hub = enclosure.cgroups.child("hub");
        hub.create(HUB_PROCESSES)?;
        hub.join()?;

        let host = |number, name: &str| Host { number, name: format!("shop-{name}") };
        let mut hosts: Vec<Host> =
            (1..).zip(workers.iter().chain(&["client"])).map(|(number, name)| host(number, name)).collect();
        network::create(&hosts, &hosts[workers.len()])?;
        let scene = Scene::new(Arc::new(Sandbox::start_for(Nodes::Real { hub: HUB })?), "shop");

        let client_host = hosts.remove(workers.len());
        let template =
            NodeTemplate { scene: &scene, programs: &programs, cgroups: &enclosure.cgroups, images: &images };
        let mut nodes =
            hosts.iter().map(|host| template.start(host, json!([]))).collect::<Result<Vec<_>>>()?;
        nodes.push(template.start(&client_host, json!([{"key": "clients-only", "effect": "NoSchedule"}]))?);
        let cluster = Self {
            _traefik: start_traefik(&scene, &programs)?,
            nodes: Mutex::new(nodes),
            client_host,
            workers,
            scene,
        };
        cluster.await_nodes()?;
        Ok(cluster)
    }

    fn await_nodes(&self) -> Result<()> {
        let client = &self.scene.client;
        let takes_pods = |node: Value| {
            let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
            has_condition(&node, "Ready", "True") && taints.all(|taint| taint["key"] == "clients-only")
        };
        for node in self.nodes.lock().expect("no holder panics").iter_mut() {
            let path = format!("/api/v1/nodes/{}", node.name);
            let is_ready = || client.try_get(&path).is_ok_and(takes_pods);
            crate::allow_time_for(PATIENCE / 2, || node.has_exited() || is_ready());
            if !is_ready() {
                let logs = ["node.log", "containerd.log", "kubelet.log"].map(|name| node.log(name));
                bail!("node {} did not start:\n{}", node.name, logs.join("\n"));
            }
        }
        Ok(())
    }

    /// Returns at once, as `reboot` does.
    pub fn reboot(&self, short: &str) {
        let mut nodes = self.nodes.lock().expect("no holder panics");
        let node = nodes.iter_mut().find(|node| node.name == self.scene.node_name(short));
        node.expect("one of the nodes").boot().expect("the node boots");
    }

    /// Starts the nodes again that have shut themselves down, and returns their names.
    pub fn power_on(&self) -> Vec<String> {
        let mut names = Vec::new();
        for node in self.nodes.lock().expect("no holder panics").iter_mut() {
            if node.has_exited() {
                node.boot().expect("the node boots");
                names.push(node.name.clone());
            }
        }
        names
    }

    /// Makes an empty file on the node. One under `/run` lasts until the node reboots.
    pub fn touch(&self, short: &str, path: &str) {
        let nodes = self.nodes.lock().expect("no holder panics");
        let node = nodes.iter().find(|node| node.name == self.scene.node_name(short));
        std::fs::write(node.and_then(|node| node.file(path)).expect("a running node"), "")
            .expect("room for a file");
    }

    pub fn deploy_on_a(&self, apps: &[App]) {
        self.deploy_on(&["a"], apps);
    }

    /// Starts the apps on these nodes, each with an Ingress, and returns once every pod takes requests.
    pub fn deploy_on(&self, nodes: &[&str], apps: &[App]) {
        let scene = &self.scene;
        let others = || self.workers.iter().filter(|worker| !nodes.contains(worker));
        others().for_each(|other| scene.cordon(other, true));
        for App { name, .. } in apps {
            let backend = json!({"service": {"name": name, "port": {"number": 80}}});
            let rule = json!({"host": name, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
            scene.create("ingresses", json!({"metadata": {"name": name}, "spec": {"rules": [rule]}}));
        }
        scene.deploy(apps);
        others().for_each(|other| scene.cordon(other, false));
        self.await_routes(apps);
    }

    /// Waits until the apps are at full strength, and neither proxy has an old idea of them.
    pub fn await_routes(&self, apps: &[App]) {
        for app in apps {
            self.scene.await_ready(&app.name, app.replicas);
        }
        // Enough in a row to have gone to every endpoint that a proxy knows.
        let is_routed = |stream: &Stream| (0..20).all(|_| http::post_once(&stream.target, "/work/0").is_ok());
        for stream in self.streams(apps).iter().filter(|stream| !stream.way.keeps_alive()) {
            wait_until(&format!("a route to {}", stream.target.host), || is_routed(stream));
        }
    }

    /// Sends each app this many requests a second in each way, until the load is stopped.
    pub fn load(&self, apps: &[App], rate: u32) -> Load {
        Load::start(self.client_host.namespace(), self.streams(apps), rate)
    }

    fn streams(&self, apps: &[App]) -> Vec<Stream> {
        let mut streams = Vec::new();
        for App { name, .. } in apps {
            let service = self.scene.get(&format!("services/{name}"));
            let cluster_ip = service["spec"]["clusterIP"].as_str().expect("a cluster IP");
            for way in Way::ALL {
                let address = if way.is_through_traefik() { HUB } else { cluster_ip };
                streams.push(Stream { way, target: Target::new(address, name) });
            }
        }
        streams
    }

    /// Sends SIGKILL to the processes of a pod's first container.
    pub fn kill(&self, pod: &Value) {
        let container = pod["status"]["containerStatuses"][0]["containerID"].as_str().expect("a container");
        let cgroup = container.trim_start_matches("containerd://");
        // Only the enclosure's own processes show here.
        let processes = std::fs::read_dir("/proc").expect("a /proc").flatten();
        let in_container = processes.filter(|process| {
            std::fs::read_to_string(process.path().join("cgroup")).is_ok_and(|text| text.contains(cgroup))
        });
        let ids: Vec<Pid> = in_container
            .filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?))
            .collect();
        assert!(!ids.is_empty(), "container {cgroup} has no process");
        for id in ids {
            kill_process(id, Signal::KILL).expect("the process is ours");
        }
    }

    /// Has a pod of the sample app fail its readiness probe from now on.
    pub fn fail(&self, pod: &Value) {
        let target = Target::new(pod["status"]["podIP"].as_str().expect("a pod IP"), "pod");
        http::post_once(&target, "/fail").expect("the pod answers");
    }
}

/// With its default timings.
fn start_traefik(scene: &Scene, programs: &NodePrograms) -> Result<Guarded> {
    let arguments = [
        &format!("KUBECONFIG={}", scene.sandbox.kubeconfig().display()),
        &programs.traefik.display().to_string(),
        &format!("--entrypoints.web.address={HUB}:80"),
        "--providers.kubernetesingress",
        "--global.checknewversion=false",
        "--global.sendanonymoususage=false",
    ];
    Guarded::run("env".as_ref(), &arguments.map(String::from), &scene.sandbox.file("traefik.log"))
}
