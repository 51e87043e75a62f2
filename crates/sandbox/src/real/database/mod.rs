//! A replicated database on real nodes, under a steady writer.
//!
//! Each of three nodes has one member, with its data and its address, so a member that is evicted starts again once
//! its node is back. The hooks are those that the manual prints.

mod connection;
mod etcd;
mod valkey;
mod writer;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub use self::writer::Writes;
use super::cluster::RealCluster;
use crate::programs::{Programs, cached, from_conda_forge};
use crate::{Scene, merge, name_of, wait_until};

const MANUAL: &str = include_str!("../../../../../docs/guides/databases.md");
const VALKEY: &str = "valkey-server=9.1.0";
const WORKERS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Etcd,
    /// With a Sentinel beside each member.
    Valkey,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::Valkey => "valkey",
        }
    }

    /// Where it is installed. The first call may download it, so make that outside the enclosure.
    pub fn prefix(self) -> Result<PathBuf> {
        match self {
            Self::Etcd => {
                let client =
                    Programs::find()?.locate("etcdctl").context("there is no etcdctl beside etcd")?;
                Ok(client.ancestors().nth(2).context("a prefix")?.to_owned())
            }
            Self::Valkey => cached(&VALKEY.replace('=', "-"), |prefix| from_conda_forge(prefix, &[VALKEY])),
        }
    }

    /// The manifest in the manual that has its name.
    fn manifest(self) -> Result<Value> {
        let blocks = MANUAL.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next());
        let mut manifests = blocks.filter_map(|block| serde_saphyr::from_str::<Value>(block).ok());
        manifests.find(|it| it["metadata"]["name"] == self.name()).context("the manual lacks its manifest")
    }
}

pub struct Database<'c> {
    program: Program,
    scene: &'c Scene,
    /// The members' addresses.
    members: Vec<String>,
    /// That of its Service.
    service: String,
    writes_so_far: usize,
}

impl<'c> Database<'c> {
    /// Its first leader is on any of the nodes.
    pub fn start(cluster: &'c RealCluster, program: Program) -> Result<Self> {
        let (scene, name) = (&cluster.scene, program.name());
        let address_of = |node| {
            let node = scene.client.get(&scene.node_path(node));
            Some(node["status"]["addresses"][0]["address"].as_str()?.to_owned())
        };
        let members: Vec<String> =
            WORKERS.into_iter().map(address_of).collect::<Option<_>>().context("an address")?;
        let (app, port) = match program {
            Program::Etcd => (etcd::app(&program.prefix()?, &members), etcd::PORT),
            Program::Valkey => (valkey::app(&program.prefix()?, &members), valkey::PORT),
        };
        let mut app =
            app.pod(json!({"hostNetwork": true})).apart_by("kubernetes.io/hostname").max_unavailable(1);
        merge(&mut app.workload, program.manifest()?);
        scene.deploy(&[app]);
        let spec = json!({"selector": {"app": name}, "ports": [{"port": port}]});
        let service = scene.create("services", json!({"metadata": {"name": name}, "spec": spec}));
        let service = service["spec"]["clusterIP"].as_str().context("a cluster IP")?.to_owned();
        let database = Self { program, scene, members, service, writes_so_far: 0 };
        database.await_health();
        Ok(database)
    }

    /// Waits until every member is back and has caught up, and the leader has its label.
    fn await_health(&self) {
        self.scene.await_ready(self.program.name(), WORKERS.len());
        let is_healthy = || match self.program {
            Program::Etcd => etcd::is_healthy(&self.members),
            Program::Valkey => valkey::is_healthy(&self.members),
        };
        // Enough in a row to have gone to every endpoint that a proxy knows.
        wait_until("the database to be healthy", || is_healthy() && (0..20).all(|_| self.write("00000000")));
        self.leader().iter().for_each(|leader| self.label(leader));
    }

    /// Its address.
    fn leader(&self) -> Option<String> {
        match self.program {
            Program::Etcd => etcd::leader(&self.members),
            Program::Valkey => valkey::leader(&self.members),
        }
    }

    /// Whether the write was acknowledged.
    fn write(&self, key: &str) -> bool {
        match self.program {
            Program::Etcd => etcd::write(&self.service, key),
            Program::Valkey => valkey::write(&self.members, key),
        }
    }

    /// An answer that holds every stored key.
    fn keys(&self) -> Option<String> {
        match self.program {
            Program::Etcd => etcd::keys(&self.service),
            Program::Valkey => valkey::keys(&self.members),
        }
    }

    /// Does what an operator or a sidecar would: only the leader has `role=primary`.
    fn label(&self, leader: &str) {
        for pod in self.scene.pods_of(self.program.name()) {
            let role = json!((pod["status"]["podIP"] == leader).then_some("primary"));
            if pod["metadata"]["labels"]["role"] != role {
                let path = self.scene.path(&format!("pods/{}", name_of(&pod)));
                // It may just have gone.
                let _ = self.scene.client.try_patch(&path, &json!({"metadata": {"labels": {"role": role}}}));
            }
        }
    }

    pub fn remove(self) {
        self.scene.client.delete(&self.scene.path(&format!("statefulsets/{}", self.program.name())));
        wait_until("its pods to go", || self.scene.pods_of(self.program.name()).is_empty());
    }
}
