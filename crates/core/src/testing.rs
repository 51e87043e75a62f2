//! Small clusters for the core's tests.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};

use crate::cluster::{Cluster, Scope};
use crate::labels::Labels;
use crate::model::*;
use crate::quantity::{Amount, Quantity, Resources};
use crate::time::Timestamp;
use crate::{budget, keys};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The same cases in every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn meta(name: &str, app: &str) -> Meta {
    Meta {
        name: name.into(),
        namespace: "shop".into(),
        uid: name.into(),
        labels: labels(app),
        ..Meta::default()
    }
}

pub fn labels(app: &str) -> Labels {
    Labels::from_iter([("app", app)])
}

pub fn cpus(count: i64) -> Resources {
    Resources([("cpu".into(), Quantity(count * 1000))].into())
}

pub fn node(name: &str) -> Node {
    let mut allocatable = cpus(4);
    allocatable.0.insert("pods".into(), Quantity(110_000));
    let labels = Labels::from_iter([(keys::HOSTNAME, name), ("zone", &name[..1])]);
    let meta = Meta { name: name.into(), uid: name.into(), labels, ..Meta::default() };
    Node { meta, ready: true, allocatable, ..Node::default() }
}

pub fn workload(kind: &str, name: &str, app: &str, replicas: i32) -> Workload {
    Workload {
        meta: meta(name, app),
        api_version: "apps/v1".into(),
        kind_name: kind.into(),
        replicas: Some(replicas),
        selector: labels(app).into(),
        template_labels: Some(labels(app)),
        observed: true,
        max_surge: (kind == "Deployment").then_some(Amount::Percent(25)),
        ..Workload::default()
    }
}

pub fn replica_set(name: &str, app: &str, replicas: i32) -> Workload {
    let mut set = workload("ReplicaSet", name, app, replicas);
    set.meta.controller = Some(Arc::new(workload("Deployment", app, app, 0).as_owner()));
    set
}

pub fn ready_pod(name: &str, node: &str, owner: &Workload) -> Pod {
    let (labels, controller) = (owner.meta.labels.clone(), Some(Arc::new(owner.as_owner())));
    let meta = Meta { labels, controller, ..meta(name, "") };
    Pod {
        meta,
        node: Some(node.into()),
        phase: Phase::Running,
        ready_since: Some(Timestamp::UNIX_EPOCH),
        ..Pod::default()
    }
}

/// Every kind has been read, and there are these nodes. A node's zone is its first letter.
pub fn cluster(nodes: &[&str]) -> Cluster {
    let mut cluster = Cluster::default();
    Kind::ALL.iter().for_each(|kind| _ = cluster.coverage.record((*kind, Scope::All), Ok(())));
    nodes.iter().for_each(|name| cluster.put(node(name)));
    cluster
}

impl Cluster {
    pub fn put(&mut self, object: impl Into<Object>) {
        self.apply(object.into());
    }

    pub fn pod(&self, name: &str) -> &Pod {
        self.get("shop", name).unwrap()
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.pod(name).clone();
        edit(&mut pod);
        self.put(pod);
    }

    /// A settled Deployment with a ready pod `APP-N` on each of these nodes.
    pub fn deployment(&mut self, app: &str, nodes: &[&str]) {
        let replicas = nodes.len().try_into().unwrap();
        self.put(workload("Deployment", app, app, replicas));
        self.with_pods(replica_set(&format!("{app}-set"), app, replicas), app, nodes);
    }

    pub fn stateful_set(&mut self, app: &str, nodes: &[&str]) {
        self.with_pods(workload("StatefulSet", app, app, nodes.len().try_into().unwrap()), app, nodes);
    }

    fn with_pods(&mut self, owner: Workload, app: &str, nodes: &[&str]) {
        nodes
            .iter()
            .enumerate()
            .for_each(|(number, node)| self.put(ready_pod(&format!("{app}-{number}"), node, &owner)));
        self.put(owner);
    }

    /// A budget over an app, such as `min 2` or `max 10%`, whose stored status is current.
    pub fn budget(&mut self, app: &str, limit: &str) -> Budget {
        let limit = match limit.split_once(' ') {
            Some(("min", amount)) => Limit::MinAvailable(amount.parse().unwrap()),
            Some((_, amount)) => Limit::MaxUnavailable(amount.parse().unwrap()),
            None => Limit::Neither,
        };
        let mut budget =
            Budget { meta: meta(app, app), selector: Some(labels(app).into()), limit, ..Budget::default() };
        let computed = budget::compute(self, &budget, &self.pods_covered_by(&budget), NOW);
        budget.stored = computed.map(|computed| computed.status).unwrap_or_default();
        self.put(budget.clone());
        budget
    }
}
