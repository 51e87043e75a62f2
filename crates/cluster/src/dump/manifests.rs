//! The cluster that some manifests would make: their objects, and the pods of their templates, all ready.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use decant_model::objects::{Kind, Object, ObjectRef, Owner, Phase, Pod, Stored, Workload};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use serde::Serialize;
use serde_json::{Value, json};

use super::contents::Dump;
use super::documents::{Document, Documents};
use super::fault::DumpError;
use super::files;
use super::members::{self, NamedMembers};
use crate::owners;
use crate::wire::Codec;

#[derive(Default)]
pub struct Manifests {
    pub cluster: ClusterState,
    pub origins: BTreeMap<ObjectRef, Origin>,
    /// How many of the objects run pods.
    pub workloads: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    pub file: String,
    pub line: usize,
}

impl Manifests {
    /// `namespace` is for the objects that name none.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self, DumpError> {
        let mut dump = Dump { documents: Some(Documents::default()), ..Dump::default() };
        files::add_files(&mut dump, paths)?;

        // Where an object comes twice, the later one counts.
        let mut written = BTreeMap::new();
        let mut manifests = Self::default();
        for Document { object, file, line } in dump.documents.unwrap_or_default().all {
            if let Some((reference, object)) =
                as_applied(object, namespace).filter(|(_, it)| !is_passing_hook(it))
            {
                manifests.origins.insert(reference.clone(), Origin { file, line });
                written.insert(reference, object);
            }
        }

        // The autoscalers come first, since they say how many pods a workload has.
        for object in written.values().filter_map(|object| decode(kind_of(object)?, object)) {
            manifests.cluster.apply(object);
        }
        let named = NamedMembers::in_budgets_of(&manifests.cluster);
        let referenced: BTreeSet<ObjectRef> = written.iter().filter_map(template_source).collect();
        for entry @ (reference, object) in written.iter().filter(|(it, _)| !referenced.contains(it)) {
            let source = template_source(entry).and_then(|source| written.get(&source)).unwrap_or(object);
            manifests.add_pods(reference, object, source, &named);
        }
        for kind in Kind::ALL.iter().filter(|kind| kind.api().namespaced) {
            manifests.cluster.coverage.record((*kind, Scope::All), Ok(()));
        }
        Ok(manifests)
    }

    /// An autoscaler overrules `spec.replicas`, unless that is 0.
    fn fewest_replicas(&self, workload: &ObjectRef, object: &Value) -> i32 {
        let stated = object["spec"]["replicas"].as_i64().and_then(|replicas| i32::try_from(replicas).ok());
        let kinds = [Kind::ScaledObject, Kind::Hpa].into_iter();
        let mut autoscalers = kinds
            .flat_map(|kind| self.cluster.objects_in(kind, &workload.namespace))
            .filter_map(Object::as_autoscaler);
        match autoscalers.find(|autoscaler| autoscaler.target.names(&workload.kind, &workload.name)) {
            Some(autoscaler) if stated != Some(0) => autoscaler.min.unwrap_or(1).max(1),
            _ => stated.unwrap_or(1),
        }
    }

    /// `source` holds the template. It is the object itself, unless that has a `workloadRef`.
    fn add_pods(&mut self, reference: &ObjectRef, object: &Value, source: &Value, named: &NamedMembers) {
        let (template, owner) = match reference.kind.as_str() {
            "Pod" => (object, None),
            "CronJob" => (&object["spec"]["jobTemplate"]["spec"]["template"], Some(owner_of(object, "Job"))),
            kind => (&source["spec"]["template"], Some(owner_of(object, kind))),
        };
        let Some(mut pod) = ready_pod(template, reference) else {
            return;
        };
        // It is mostly found finished, and must not be counted on as a healthy pod.
        if owner.as_ref().is_some_and(Owner::is_job) {
            pod.phase = Phase::Finished;
            pod.ready_since = None;
        }
        self.workloads += 1;
        let Some(mut owner) = owner else { return drop(self.cluster.apply(pod.into())) };

        let replicas = self.fewest_replicas(reference, object).max(0);
        let built_in = self.cluster.owner(&reference.namespace, &owner).cloned();
        let workload = built_in.or_else(|| custom_owner(&owner, object, &pod));
        if let Some(workload) = workload.map(|it| Workload { replicas: Some(replicas), ..it }) {
            if workload.kind() == Kind::Deployment {
                let replica_set = replica_set_of(&workload);
                owner = replica_set.as_owner();
                self.cluster.apply(replica_set.into());
            }
            self.cluster.apply(workload.into());
        }
        pod.meta.controller = Some(Arc::new(owner));
        for pod in members::of(&self.cluster, reference, &pod, replicas, named) {
            self.cluster.apply(pod.into());
        }
    }
}

/// The workload whose template an Argo Rollout runs. That runs no pods of its own once the Rollout does.
fn template_source((reference, object): (&ObjectRef, &Value)) -> Option<ObjectRef> {
    let source = &object["spec"]["workloadRef"];
    let (kind, name) = (source["kind"].as_str()?.into(), source["name"].as_str()?.into());
    Some(ObjectRef { kind, namespace: reference.namespace.clone(), name }).filter(|it| it != reference)
}

/// A manifest cannot say which kinds have a `/scale`, so `spec.replicas` is taken to be one.
fn custom_owner(owner: &Owner, object: &Value, pod: &Pod) -> Option<Workload> {
    let has_scale = owner.is_a_rollout() || object["spec"]["replicas"].is_i64();
    if owner.workload_kind() != Some(Kind::CustomOwner) || !has_scale {
        return None;
    }
    let stand_in = decode(Kind::CustomOwner, &owners::stand_in(owner, &pod.meta.namespace, None, object))?;
    Some(Workload { template_labels: Some(pod.meta.labels.clone()), ..stand_in.as_workload()?.clone() })
}

/// Helm removes it once it has run, or runs it only for `helm test`.
fn is_passing_hook(object: &Value) -> bool {
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().unwrap_or_default();
    annotation("helm.sh/hook").starts_with("test")
        || annotation("helm.sh/hook-delete-policy").contains("hook-succeeded")
}

fn kind_of(object: &Value) -> Option<Kind> {
    Kind::find(object["apiVersion"].as_str()?, object["kind"].as_str()?)
}

fn decode(kind: Kind, object: &Value) -> Option<Object> {
    (Codec::of(kind).object)(kind, &object.to_string()).ok()
}

/// With its namespace and a UID, and with no status. `None` for what a controller has made.
fn as_applied(mut object: Value, namespace: &str) -> Option<(ObjectRef, Value)> {
    let is_namespaced = kind_of(&object).is_none_or(|kind| kind.api().namespaced);
    let metadata = &object["metadata"];
    let text = |field: &str| metadata[field].as_str().filter(|text| !text.is_empty());
    let reference = ObjectRef {
        kind: object["kind"].as_str()?.into(),
        namespace: if is_namespaced {
            text("namespace").unwrap_or(namespace).into()
        } else {
            Name::default()
        },
        name: text("name").or(text("generateName"))?.into(),
    };
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    if matches!(reference.kind.as_str(), "Pod" | "ReplicaSet" | "Job")
        && owners.any(|it| it["controller"] == true)
    {
        return None;
    }
    object["metadata"] = json!({
        "name": reference.name, "namespace": reference.namespace, "uid": reference.to_string(),
        "labels": metadata["labels"], "annotations": metadata["annotations"],
    });
    object.as_object_mut()?.remove("status");
    Some((reference, object))
}

fn owner_of(object: &Value, kind: &str) -> Owner {
    let text = |value: &Value| Name::from(value.as_str().unwrap_or_default());
    Owner {
        api_version: text(&object["apiVersion"]),
        kind: kind.into(),
        name: text(&object["metadata"]["name"]),
        uid: text(&object["metadata"]["uid"]),
        controller: true,
        block_owner_deletion: None,
    }
}

fn replica_set_of(deployment: &Workload) -> Workload {
    let mut set = Workload { kind_name: Kind::ReplicaSet.name().into(), ..deployment.clone() };
    set.meta.name = format!("{} (deployment)", deployment.meta.name).into();
    set.meta.uid = format!("{}/set", deployment.meta.uid).into();
    set.meta.controller = Some(Arc::new(deployment.as_owner()));
    set
}

/// `None` if this is no pod template.
fn ready_pod(template: &Value, of: &ObjectRef) -> Option<Pod> {
    let mut spec = template["spec"].as_object().filter(|spec| spec.contains_key("containers"))?.clone();
    spec.entry("terminationGracePeriodSeconds").or_insert(json!(30));
    // The API server takes a volume that has no source for an emptyDir.
    for volume in spec.get_mut("volumes").and_then(Value::as_array_mut).into_iter().flatten() {
        if volume.as_object().is_some_and(|it| it.iter().all(|(key, value)| key == "name" || value.is_null()))
        {
            volume["emptyDir"] = json!({});
        }
    }
    let mut metadata = template["metadata"].as_object().cloned().unwrap_or_default();
    // Controllers add these, and `matchLabelKeys` and `mismatchLabelKeys` mostly name them.
    if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
        let key = if of.kind == Kind::StatefulSet.name() { keys::REVISION } else { keys::TEMPLATE_HASH };
        labels.entry(key).or_insert(json!(of.name));
    }
    let object = decode(Kind::Pod, &json!({"metadata": metadata, "spec": spec}))?;
    let mut pod = Pod::within(&object)?.clone();
    pod.meta.namespace = of.namespace.clone();
    Some(Pod { phase: Phase::Running, ready_since: Some(Timestamp::UNIX_EPOCH), ..pod })
}
