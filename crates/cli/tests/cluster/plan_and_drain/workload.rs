//! One workload of a round, and the objects that make it.

use crate::support::*;

pub const ZONE: &str = "topology.kubernetes.io/zone";
/// More room than any surge takes.
pub const AMPLE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A Deployment, with its `maxSurge`.
    Rolling(&'static str),
    Recreate,
    StatefulSet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    None,
    Min(&'static str),
    Max(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trait {
    /// A value of `decant.dev/surge`.
    Surge(&'static str),
    MaxSurge(&'static str),
    Service,
    EmptyDir,
    /// Its pods are anti-affine by this node label.
    Apart(&'static str),
    /// Its quota admits this many more pods.
    Quota(usize),
    SecondBudget,
    /// Its pods have begun to crash, as new ones will.
    Crashing,
    /// Pod Security's `baseline` refuses its pods.
    HostPid,
    /// Its template names node `a`.
    NodeName,
}

/// Each workload asks for a resource of its own. That puts its pods on the nodes intended, and keeps two
/// workloads from racing for the same room, whose winner no plan could tell.
#[derive(Clone, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub shape: Shape,
    pub budget: Budget,
    pub on_a: usize,
    pub on_b: usize,
    /// How many of its pods the empty node `c` could take.
    pub room: usize,
    pub traits: Vec<Trait>,
}

impl Workload {
    pub fn new(name: &'static str, shape: Shape, on_a: usize, budget: Budget) -> Self {
        Self { name, shape, budget, on_a, on_b: 0, room: AMPLE, traits: Vec::new() }
    }

    /// A StatefulSet that has opted in to a scale surge.
    pub fn scaled(name: &'static str, on_a: usize, budget: Budget) -> Self {
        Self::new(name, Shape::StatefulSet, on_a, budget).with(Trait::Surge("scale"))
    }

    pub fn with(mut self, addition: Trait) -> Self {
        self.traits.push(addition);
        self
    }

    pub fn with_room(self, room: usize) -> Self {
        Self { room, ..self }
    }

    pub fn resource(&self) -> String {
        format!("example.com/{}", self.name)
    }

    fn replicas(&self) -> usize {
        self.on_a + self.on_b
    }

    pub fn app(&self, scene: &Scene) -> App {
        let app = match self.shape {
            Shape::Rolling(surge) => App::deployment(self.name, self.replicas()).max_surge(amount(surge)),
            Shape::Recreate => App::deployment(self.name, self.replicas()).recreate(),
            Shape::StatefulSet => App::stateful_set(self.name, self.replicas()),
        };
        let app = match self.budget {
            Budget::None => app,
            Budget::Min(least) => app.min_available(amount(least)),
            Budget::Max(most) => app.max_unavailable(amount(most)),
        };
        let app = app
            .pod(json!({"terminationGracePeriodSeconds": 5}))
            .container(json!({"resources": {"limits": {self.resource(): 1}}}));
        self.traits.iter().fold(app, |app, it| match *it {
            Trait::Surge(method) => app.annotated(SURGE, method),
            Trait::MaxSurge(most) => app.annotated("decant.dev/max-surge", most),
            Trait::Service => app.with_service(),
            Trait::EmptyDir => app.pod(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]})),
            Trait::Apart(label) => app.apart_by(label),
            Trait::HostPid => app.pod(json!({"hostPID": true})),
            Trait::NodeName => app.pod(json!({"nodeName": scene.node_name("a")})),
            Trait::Quota(_) | Trait::SecondBudget | Trait::Crashing => app,
        })
    }

    /// Adds the traits that would have kept it from coming up.
    pub fn constrain(&self, scene: &Scene) {
        for it in &self.traits {
            match *it {
                Trait::Quota(spare) => self.add_quota(scene, spare),
                Trait::SecondBudget => {
                    let name = format!("{}-too", self.name);
                    scene.add_budget(&name, self.name, json!({"maxUnavailable": 1}));
                    wait_until("the budget to be counted", || {
                        scene.budget_status(&name)["currentHealthy"] == self.replicas()
                    });
                }
                Trait::Crashing => self.crash(scene),
                _ => {}
            }
        }
    }

    fn crash(&self, scene: &Scene) {
        scene.behave(self.name, Start::Crashes);
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let container = json!({"name": "main", "image": "app:1", "imageID": "", "state": state});
        for pod in scene.pods_of(self.name) {
            scene.set_ready(&pod, false);
            let status = json!({"status": {"containerStatuses": [container]}});
            scene.patch(&format!("pods/{}/status", name_of(&pod)), status);
        }
        wait_until("the budget to close", || {
            self.budget == Budget::None || scene.budget_status(self.name)["currentHealthy"] == 0
        });
    }

    fn add_quota(&self, scene: &Scene, spare: usize) {
        let resource = format!("requests.{}", self.resource());
        let spec = json!({"hard": {&resource: self.replicas() + spare}});
        scene.create("resourcequotas", json!({"metadata": {"name": self.name}, "spec": spec}));
        let used = json!(self.replicas().to_string());
        wait_until("the quota to be counted", || {
            scene.get(&format!("resourcequotas/{}", self.name))["status"]["used"][&resource] == used
        });
    }
}

/// A count or a percentage.
fn amount(text: &str) -> Value {
    text.parse::<u32>().map_or_else(|_| text.into(), Value::from)
}
