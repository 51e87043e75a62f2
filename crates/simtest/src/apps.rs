//! The workloads of a simulated cluster.

use std::fmt;
use std::sync::Arc;

use decant_fixtures::*;
use decant_model::labels::Labels;
use decant_model::objects::{EndpointSlice, Key, Kind, Meta, Needs, Object, Pod, Service, Workload};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::{Name, keys};
use fastrand::Rng;

use crate::hindrance::{Hindrance, Parts};
use crate::placement::Placement;
use crate::primary::Primary;

#[derive(Clone, Debug)]
pub struct App {
    pub name: String,
    pub shape: Shape,
    /// The node of each pod.
    pub nodes: Vec<&'static str>,
    /// As [`Fixture::budget`] takes it.
    pub budget: Option<&'static str>,
    pub has_service: bool,
    pub has_empty_dir: bool,
    /// Its running pods are well, but no new one becomes ready.
    pub is_broken: bool,
    pub hindrance: Option<Hindrance>,
    pub placement: Placement,
    pub primary: Option<Primary>,
    /// The annotations of the hooks that it has.
    pub hooks: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    RollingDeployment,
    RecreateDeployment,
    ScalingDeployment,
    StatefulSet,
    ScalingStatefulSet,
}

impl App {
    pub fn new(name: &str, shape: Shape, nodes: &[&'static str]) -> Self {
        let (name, nodes) = (name.to_owned(), nodes.to_vec());
        Self {
            name,
            shape,
            nodes,
            budget: None,
            has_service: false,
            has_empty_dir: false,
            is_broken: false,
            hindrance: None,
            placement: Placement::Anywhere,
            primary: None,
            hooks: &[],
        }
    }

    pub fn random(name: &str, nodes: &[&'static str], rng: &mut Rng) -> Self {
        let shapes = [
            Shape::RollingDeployment,
            Shape::RollingDeployment,
            Shape::RecreateDeployment,
            Shape::ScalingDeployment,
            Shape::StatefulSet,
            Shape::ScalingStatefulSet,
        ];
        let budgets = ["max 1", "max 1", "max 1", "min 1", "min 50%", "min 2", "max 0"];
        let nodes: Vec<_> = (0..rng.usize(1..=3)).map(|_| nodes[rng.usize(..nodes.len())]).collect();
        Self {
            budget: rng.choice(budgets).filter(|_| rng.bool()),
            has_service: rng.bool(),
            has_empty_dir: rng.u8(..25) == 0,
            is_broken: rng.u8(..12) == 0,
            ..Self::new(name, shapes[rng.usize(..shapes.len())], &nodes)
        }
    }

    /// A StatefulSet that is tied to its nodes in this way.
    pub fn placed(name: &str, placement: Placement, nodes: &[&'static str]) -> Self {
        Self { placement, ..Self::new(name, Shape::StatefulSet, nodes) }
    }

    pub fn randomly_placed(name: &str, nodes: &[&'static str], rng: &mut Rng) -> Self {
        let placement = Placement::ALL[rng.usize(..Placement::ALL.len())];
        let mut nodes = nodes.to_vec();
        rng.shuffle(&mut nodes);
        nodes.truncate(if placement == Placement::InRack { 1 } else { rng.usize(1..=4) });
        Self { has_service: rng.bool(), ..Self::placed(name, placement, &nodes) }
    }

    /// Also gives it the shape that the hindrance calls for.
    pub fn hinder(&mut self, hindrance: Hindrance) {
        self.hindrance = Some(hindrance);
        if hindrance.needs_stateful_set() && !self.is_stateful() {
            self.shape = Shape::StatefulSet;
        }
        // One template pins all its pods to the same node.
        if matches!(hindrance, Hindrance::SharedClaim | Hindrance::PinnedToNode) {
            self.nodes = vec![self.nodes[0]; self.nodes.len()];
        }
    }

    pub fn replicas(&self) -> i32 {
        tally(&self.nodes)
    }

    /// Its `spec.replicas` as it is now.
    pub fn count_in(&self, cluster: &ClusterState) -> i32 {
        cluster.object(&self.key()).and_then(Object::as_workload).map_or(0, Workload::desired)
    }

    pub fn is_stateful(&self) -> bool {
        matches!(self.shape, Shape::StatefulSet | Shape::ScalingStatefulSet)
    }

    pub fn key(&self) -> Key {
        let kind = if self.is_stateful() { Kind::StatefulSet } else { Kind::Deployment };
        Key::new(kind, &meta(&self.name, &self.name))
    }

    /// The UID of its pods' first controller.
    pub fn pod_owner(&self) -> Name {
        if self.is_stateful() { self.name.as_str().into() } else { format!("{}-set", self.name).into() }
    }

    pub fn pods<'a>(&self, cluster: &'a ClusterState) -> Vec<&'a Pod> {
        cluster.all::<Pod>().filter(|pod| self.owns(pod)).collect()
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        pod.meta.labels.is("app", &self.name)
    }

    /// Whether requests reach the pod.
    pub fn is_served_by(&self, cluster: &ClusterState, pod: &Pod) -> bool {
        let is_listed = cluster.all::<EndpointSlice>().any(|slice| slice.serves(&pod.meta.uid));
        pod.has_ready_condition() && (is_listed || !self.has_service)
    }

    pub fn install(&self, cluster: &mut ClusterState) {
        if self.is_stateful() {
            cluster.stateful_set(&self.name, &self.nodes);
        } else {
            cluster.deployment(&self.name, &self.nodes);
        }
        let mut workload =
            cluster.object(&self.key()).and_then(Object::as_workload).expect("it was just put").clone();
        match self.shape {
            Shape::RecreateDeployment => workload.max_surge = None,
            Shape::ScalingDeployment | Shape::ScalingStatefulSet => {
                workload.meta.annotations = Labels::from_iter([(keys::SURGE, "scale")]);
            }
            Shape::RollingDeployment | Shape::StatefulSet => {}
        }
        for key in self.hooks {
            workload.meta.annotations = workload.meta.annotations.with(key, Some(r#"["hook"]"#.into()));
        }
        cluster.put(workload);
        let names: Vec<Name> = self.pods(cluster).iter().map(|pod| pod.meta.name.clone()).collect();
        for name in &names {
            cluster.edit_pod(name, |pod| {
                pod.needs = Arc::new(Needs { requests: cpus(1), ..Needs::default() });
                self.placement.apply(&self.name, pod);
                if self.has_empty_dir {
                    add_empty_dir(pod);
                }
            });
        }
        if let Some(hindrance) = self.hindrance {
            let workload =
                cluster.object(&self.key()).and_then(Object::as_workload).expect("it was just put").clone();
            let pods = self.pods(cluster).into_iter().cloned().collect();
            hindrance.install(Parts { name: self.name.clone(), workload, pods }, cluster);
        }
        if self.has_service {
            let ready = names.into_iter().filter(|name| cluster.pod(name).is_ready()).collect();
            self.install_service(cluster, ready);
        }
        if let Some(primary) = self.primary {
            primary.install(&self.name, &self.key(), cluster);
        }
        if let Some(limit) = self.budget {
            cluster.budget(&self.name, limit);
        }
    }

    fn install_service(&self, cluster: &mut ClusterState, pod_uids: Vec<Name>) {
        let meta = meta(&self.name, &self.name);
        cluster.put(Service {
            meta: meta.clone(),
            selector: Some(labels(&self.name).into()),
            ..Service::default()
        });
        let labels = Labels::from_iter([(keys::SERVICE_NAME, self.name.as_str())]);
        cluster.put(EndpointSlice { meta: Meta { labels, ..meta }, serving: pod_uids.into_iter().collect() });
    }
}

impl fmt::Display for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: a {:?} on {}", self.name, self.shape, self.nodes.join(" "))?;
        if let Some(limit) = self.budget {
            write!(f, ", with a budget of {limit}")?;
        }
        if let Some(hindrance) = self.hindrance {
            write!(f, ", hindered by {hindrance:?}")?;
        }
        if self.placement != Placement::Anywhere {
            write!(f, ", placed as {:?}", self.placement)?;
        }
        if let Some(primary) = self.primary {
            write!(f, ", with a primary that {primary:?}")?;
        }
        if !self.hooks.is_empty() {
            write!(f, ", with {}", self.hooks.join(" and "))?;
        }
        let traits = [
            (self.has_service, "behind a Service"),
            (self.has_empty_dir, "with an emptyDir"),
            (self.is_broken, "whose new pods crash"),
        ];
        traits.iter().filter(|(applies, _)| *applies).try_for_each(|(_, words)| write!(f, ", {words}"))
    }
}
