//! Reads owners of kinds that Decant does not know, through their `/scale` subresource.

use std::collections::{BTreeMap, HashMap};

use decant_model::objects::Owner;
use decant_model::state::{ClusterState, Scope};
use decant_model::{Name, keys};
use serde_json::{Value, json};

use crate::api::{Api, ApiError, collection_path, escape};

/// The custom owners of the pods and ReplicaSets in a scope, by UID, each with its namespace.
pub fn referenced(cluster: &ClusterState, scope: &Scope) -> BTreeMap<Name, (Name, Owner)> {
    cluster
        .custom_owners()
        .filter(|(namespace, _)| *scope == Scope::All || *scope == Scope::namespace(namespace))
        .map(|(namespace, owner)| (owner.uid.clone(), (namespace.clone(), owner.clone())))
        .collect()
}

/// The JSON of a `CustomOwner`. No `replicas` says that it has no scale, or is gone.
pub fn stand_in(owner: &Owner, namespace: &str, replicas: Option<i64>, object: &Value) -> Value {
    let (metadata, observed) = (&object["metadata"], &object["status"]["observedGeneration"]);
    // An Argo Rollout writes it as a string, and some kinds not at all.
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    let all = metadata["annotations"].as_object().into_iter().flatten();
    let annotations: BTreeMap<_, _> =
        all.filter(|(key, value)| keys::is_read(key) && value.is_string()).collect();
    // Other kinds give these fields meanings of their own.
    let health = if owner.is("argoproj.io", "Rollout") { &object["status"] } else { &Value::Null };
    json!({
        "metadata": {
            "name": owner.name, "namespace": namespace, "uid": owner.uid, "annotations": annotations,
            "resourceVersion": metadata["resourceVersion"], "generation": observed.and(metadata["generation"].as_i64()),
        },
        "standsFor": {"apiVersion": owner.api_version, "kind": owner.kind},
        "spec": {"replicas": replicas},
        "status": {"observedGeneration": observed, "abort": health["abort"].as_bool(), "phase": health["phase"].as_str()},
    })
}

#[derive(Default)]
pub struct Resolver {
    /// Discovery documents, by `apiVersion`.
    groups: HashMap<Name, Value>,
}

impl Resolver {
    pub async fn resolve(&mut self, api: &Api, namespace: &str, owner: &Owner) -> Result<Value, ApiError> {
        let Some(resource) = self.scalable_resource(api, owner).await? else {
            return Ok(stand_in(owner, namespace, None, &Value::Null));
        };
        let path =
            format!("{}/{}", collection_path(&owner.api_version, &resource, namespace), escape(&owner.name));
        let scale = match api.get_if_present(&format!("{path}/scale")).await {
            // The object has not set the field that holds its count, so the disruption controller finds none either.
            Err(ApiError::Refused { code: 500, message, .. }) if message.contains("spec replicas field") => {
                Value::Null
            }
            scale => scale?,
        };
        let replicas = (scale["metadata"]["uid"] == owner.uid.as_str())
            .then(|| scale["spec"]["replicas"].as_i64().unwrap_or(0));
        // Budgets need only the scale. The object itself says whether it may be scaled, if we may read it.
        let object = match api.get_if_present(&path).await {
            Err(error) if error.is_denial() => Value::Null,
            object => object?,
        };
        let mut found = stand_in(owner, namespace, replicas, &object);
        found["standsFor"]["resource"] = resource.into();
        Ok(found)
    }

    async fn scalable_resource(&mut self, api: &Api, owner: &Owner) -> Result<Option<String>, ApiError> {
        let version = &owner.api_version;
        // Anyone who can create a pod chooses this text, and it becomes part of a path.
        if version.contains("..") || !version.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c))
        {
            return Ok(None);
        }
        if !self.groups.contains_key(version) {
            let group = api.get_if_present(collection_path(version, "", "").trim_end_matches('/')).await?;
            self.groups.insert(version.clone(), group);
        }
        let resources =
            || self.groups.get(version).and_then(|group| group["resources"].as_array()).into_iter().flatten();
        let names = resources().filter(|it| it["kind"] == owner.kind.as_str() && it["namespaced"] == true);
        let has_scale = |name: &&str| resources().any(|it| it["name"] == format!("{name}/scale"));
        Ok(names.filter_map(|it| it["name"].as_str()).find(has_scale).map(str::to_owned))
    }
}
