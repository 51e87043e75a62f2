//! Collects the objects of a dump, and which kinds it shows to have been read.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::objects::{Budget, Kind, Object, Owner};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;

use super::documents::Documents;
use super::fault::Fault;
use super::snapshot;
use crate::customs::CustomKind;
use crate::owners;
use crate::wire::Codec;

#[derive(Default)]
pub struct Dump {
    pub cluster: ClusterState,
    /// When the newest snapshot in it was taken.
    pub taken_at: Option<Timestamp>,
    /// Objects of other kinds that have replicas, and so may be what some pod's budget counts.
    pub(super) scalable: Vec<Object>,
    /// The objects of the custom kinds that were asked for.
    pub customs: Vec<(CustomKind, Vec<serde_json::Value>)>,
    /// The objects as they were written, if they are to be linted.
    pub(super) documents: Option<Documents>,
}

impl Dump {
    /// Notes what a list says about itself, and returns the type of its items if they do not say.
    pub(super) fn open_list(&mut self, list: &Header) -> Result<Header, Fault> {
        if list.kind == snapshot::KIND && list.api_version.starts_with("decant.dev/") {
            if list.api_version != snapshot::VERSION {
                return Err(Fault::new(format!(
                    "this snapshot is {}, which needs a newer Decant",
                    list.api_version
                )));
            }
            self.taken_at = self.taken_at.max(list.taken_at);
            Kind::ALL
                .iter()
                .filter(|kind| list.read.contains(&kind.to_string()))
                .for_each(|kind| self.cover(*kind));
            return Ok(Header::default());
        }
        let kind = list.kind.strip_suffix("List").unwrap_or_default().to_owned();
        Kind::find(&list.api_version, &kind).into_iter().for_each(|kind| self.cover(kind));
        Ok(Header { api_version: list.api_version.clone(), kind, ..Header::default() })
    }

    /// Says on which line the object that was just added begins.
    pub(super) fn place_last(&mut self, line: impl FnOnce() -> usize) {
        if let Some(document) = self.documents.as_mut().and_then(|documents| documents.all.last_mut()) {
            document.line = line();
        }
    }

    fn cover(&mut self, kind: Kind) {
        self.cluster.coverage.record((kind, Scope::All), Ok(()));
    }

    /// kubectl's output does not say which namespaces it leaves out, but a budget that counts pods gives them away.
    pub(super) fn note_left_out_pods(&mut self) {
        let with_pods: BTreeSet<Name> = self.cluster.namespaces_with(Kind::Pod).cloned().collect();
        let counts_missing_pods = |budget: &Budget| {
            budget.stored.current_healthy > 0 && !with_pods.contains(&budget.meta.namespace)
        };
        let is_snapshot = self.taken_at.is_some();
        if is_snapshot || !self.cluster.all::<Budget>().any(counts_missing_pods) {
            return;
        }
        let cause = "the dump leaves out the pods of some namespaces".to_owned();
        self.cluster.coverage.record((Kind::Pod, Scope::All), Err(cause));
        for namespace in with_pods {
            self.cluster.coverage.record((Kind::Pod, Scope::Namespace(namespace)), Ok(()));
        }
    }

    /// Takes one object. An error's position is within `json`.
    pub(super) fn add_object(&mut self, header: &Header, implied: &Header, json: &str) -> Result<(), Fault> {
        let header = header.or(implied);
        let Header { api_version, kind: name, .. } = header;
        if name.is_empty() || api_version.is_empty() {
            return Err(Fault::new("this is not a Kubernetes object: it needs an apiVersion and a kind"));
        }
        if let Some(documents) = &mut self.documents {
            return documents.add(api_version, name, json);
        }
        let Some(kind) = header.stored_kind() else {
            self.scalable.extend(scalable(api_version, name, json));
            for (_, objects) in self.customs.iter_mut().filter(|(kind, _)| kind.names(api_version, name)) {
                objects.extend(serde_json::from_str(json).ok());
            }
            return Ok(());
        };
        self.store(decode(kind, json)?);
        Ok(())
    }

    pub(super) fn store(&mut self, object: Object) {
        let kind = object.key().kind;
        // A few custom owners do not show that all were read.
        if kind != Kind::CustomOwner && !self.cluster.coverage.has(kind, &Scope::All) {
            self.cover(kind);
        }
        self.cluster.apply(object);
    }
}

/// An error's position is within `json`.
pub(super) fn decode(kind: Kind, json: &str) -> Result<Object, Fault> {
    let name = kind.name();
    let object = (Codec::of(kind).object)(kind, json)
        .map_err(|error| Fault::of_json(&error, &format!("in this {name}: ")))?;
    if object.meta().name.is_empty() {
        return Err(Fault::new(format!("this {name} has no metadata.name")));
    }
    Ok(object)
}

/// What a document says about itself.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Header {
    pub(super) api_version: String,
    pub(super) kind: String,
    taken_at: Option<Timestamp>,
    read: BTreeSet<String>,
}

impl Header {
    /// The items of a typed list do not say what they are.
    pub(super) fn or<'h>(&'h self, implied: &'h Self) -> &'h Self {
        if self.kind.is_empty() { implied } else { self }
    }

    /// Its kind, if that is one that a dump's cluster holds.
    pub(super) fn stored_kind(&self) -> Option<Kind> {
        let kind = Kind::find(&self.api_version, &self.kind).filter(|_| !self.api_version.is_empty());
        kind.filter(|kind| !matches!(kind, Kind::ScaleUp | Kind::Scaler))
    }

    pub(super) fn is_list(&self) -> bool {
        self.kind.ends_with("List") || self.kind == snapshot::KIND
    }
}

/// A dump cannot say which kinds have a `/scale`, so `spec.replicas` is taken to be one.
fn scalable(api_version: &str, kind: &str, json: &str) -> Option<Object> {
    let object: serde_json::Value =
        serde_json::from_str(json).ok().filter(|_| json.contains("\"replicas\""))?;
    let text = |field: &str| object["metadata"][field].as_str();
    let (name, uid) = (text("name")?.into(), text("uid")?.into());
    let owner = Owner { api_version: api_version.into(), kind: kind.into(), name, uid, ..Owner::default() };
    let stand_in =
        owners::stand_in(&owner, text("namespace")?, Some(object["spec"]["replicas"].as_i64()?), &object);
    (Codec::of(Kind::CustomOwner).object)(Kind::CustomOwner, &stand_in.to_string()).ok()
}
