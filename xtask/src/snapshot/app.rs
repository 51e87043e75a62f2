//! One workload, with its pods, its budget, its Service and that one's slices.

use decant_model::objects::Kind;
use decant_model::time::Period;
use serde_json::{Value, json};

use super::objects::{CREATED, object};

const HASH: &str = "5d8f7c9b6d";
/// The parts of an app that come before its pods, for their UIDs.
const FIRST_POD: usize = 10;
const ENDPOINTS_PER_SLICE: usize = 100;

pub struct App {
    /// No two apps of a snapshot have the same.
    pub number: usize,
    pub name: String,
    pub namespace: String,
    pub shape: Shape,
    /// Where each of its pods runs.
    pub nodes: Vec<String>,
    pub pod_spec: Value,
    pub start_time: Period,
    /// How many pods its budget lets go, if it has one.
    pub max_unavailable: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Rolling,
    Recreate,
    StatefulSet,
}

impl App {
    pub fn objects(&self) -> Vec<Value> {
        let mut objects = self.workloads();
        let owner = objects.last().map(as_owner).unwrap_or_default();
        objects.extend(self.budget());
        objects.extend(self.service());
        objects.extend((0..self.nodes.len()).map(|replica| self.pod(replica, &owner)));
        objects
    }

    fn uid(&self, part: usize) -> String {
        format!("{:08x}-0000-4000-8000-{part:012x}", self.number)
    }

    fn labels(&self) -> Value {
        json!({"app": self.name, "app.kubernetes.io/part-of": self.namespace, "pod-template-hash": HASH})
    }

    fn metadata(&self, name: &str, part: usize) -> Value {
        json!({"name": name, "namespace": self.namespace, "uid": self.uid(part), "creationTimestamp": CREATED, "labels": self.labels()})
    }

    /// The last one owns the pods.
    fn workloads(&self) -> Vec<Value> {
        let mut spec = json!({"replicas": self.nodes.len(), "selector": selector(&self.name), "template": {"metadata": {"labels": self.labels()}}});
        let metadata = self.metadata(&self.name, 0);
        spec["strategy"]["type"] = match self.shape {
            Shape::StatefulSet => return vec![object(Kind::StatefulSet, metadata, json!({"spec": spec}))],
            Shape::Rolling => "RollingUpdate".into(),
            Shape::Recreate => "Recreate".into(),
        };
        let deployment = object(Kind::Deployment, metadata, json!({"spec": spec}));
        let mut metadata = self.metadata(&format!("{}-{HASH}", self.name), 1);
        metadata["ownerReferences"] = json!([as_owner(&deployment)]);
        vec![deployment, object(Kind::ReplicaSet, metadata, json!({"spec": spec}))]
    }

    fn budget(&self) -> Option<Value> {
        let spare = self.max_unavailable?;
        let pods = self.nodes.len();
        let spec = json!({"selector": selector(&self.name), "maxUnavailable": spare});
        let status = json!({"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": pods - spare, "disruptionsAllowed": spare});
        Some(object(Kind::Budget, self.metadata(&self.name, 2), json!({"spec": spec, "status": status})))
    }

    fn service(&self) -> Vec<Value> {
        let spec = json!({"spec": {"selector": {"app": self.name}}});
        let mut objects = vec![object(Kind::Service, self.metadata(&self.name, 3), spec)];
        let endpoint = |replica| json!({"targetRef": {"uid": self.uid(FIRST_POD + replica)}, "conditions": {"ready": true}});
        let endpoints: Vec<_> = (0..self.nodes.len()).map(endpoint).collect();
        for (number, endpoints) in endpoints.chunks(ENDPOINTS_PER_SLICE).enumerate() {
            let name = format!("{}-{number}", self.name);
            let metadata = json!({"name": name, "namespace": self.namespace, "labels": {"kubernetes.io/service-name": self.name}});
            objects.push(object(Kind::EndpointSlice, metadata, json!({"endpoints": endpoints})));
        }
        objects
    }

    fn pod(&self, replica: usize, owner: &Value) -> Value {
        let name = match self.shape {
            Shape::StatefulSet => format!("{}-{replica}", self.name),
            Shape::Rolling | Shape::Recreate => format!("{}-{HASH}-{replica:05}", self.name),
        };
        let mut metadata = self.metadata(&name, FIRST_POD + replica);
        metadata["ownerReferences"] = json!([owner]);
        if self.shape == Shape::StatefulSet {
            metadata["labels"]["statefulset.kubernetes.io/pod-name"] = name.as_str().into();
        }
        let mut spec = self.pod_spec.clone();
        spec["nodeName"] = self.nodes[replica].as_str().into();
        let ready =
            json!({"type": "Ready", "status": "True", "lastTransitionTime": self.start_time.after(CREATED)});
        object(
            Kind::Pod,
            metadata,
            json!({"spec": spec, "status": {"phase": "Running", "conditions": [ready]}}),
        )
    }
}

pub fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

fn as_owner(workload: &Value) -> Value {
    let metadata = &workload["metadata"];
    json!({"apiVersion": "apps/v1", "kind": workload["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true})
}
