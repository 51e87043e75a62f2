//! Clusters in files: whatever kubectl writes, and Decant's own snapshots.

mod json;
mod snapshot;
mod text;
mod yaml;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use decant_core::cluster::{Cluster, Scope};
use decant_core::model::{Kind, Object, Owner};
use decant_core::time::Timestamp;

pub use self::snapshot::{SnapshotError, write_snapshot};
use crate::customs::CustomKind;
use crate::owners;
use crate::wire::Codec;

/// Above a 150,000-pod cluster as kubectl prints it.
pub const MOST_BYTES: u64 = 4 << 30;
pub const DEEPEST_NESTING: usize = 128;

#[derive(Default)]
pub struct Dump {
    pub cluster: Cluster,
    /// When the newest snapshot in it was taken.
    pub taken_at: Option<Timestamp>,
    /// Objects of other kinds that have replicas, and so may be what some pod's budget counts.
    scalable: Vec<Object>,
    /// The objects of the custom kinds that were asked for.
    pub customs: Vec<(CustomKind, Vec<serde_json::Value>)>,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {}", fault.position.map(|position| position.to_string()).unwrap_or_default(), fault.message)]
pub struct DumpError {
    file: String,
    fault: Fault,
}

#[derive(Debug)]
struct Fault {
    position: Option<Position>,
    message: String,
}

#[derive(Clone, Copy, Debug)]
struct Position {
    line: usize,
    column: usize,
}

impl Fault {
    fn new(message: impl ToString) -> Self {
        Self { position: None, message: message.to_string() }
    }

    fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }
}

impl Position {
    fn of(text: &[u8], offset: usize) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line_start = before.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        Self {
            line: before.iter().filter(|byte| **byte == b'\n').count() + 1,
            column: before.len() - line_start + 1,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ":{}:{}", self.line, self.column)
    }
}

/// Each path is a file, a folder or `-`. Where an object comes twice, the later one counts.
pub fn read(paths: &[PathBuf], customs: &[CustomKind]) -> Result<Dump, DumpError> {
    let mut dump =
        Dump { customs: customs.iter().map(|kind| (kind.clone(), Vec::new())).collect(), ..Dump::default() };
    for path in paths {
        let name =
            |path: &Path| if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let in_file = |path: &Path, fault| DumpError { file: name(path), fault };
        let mut documents = 0;
        for file in text::files_in(path).map_err(|fault| in_file(path, fault))? {
            documents += text::load(&file)
                .and_then(|text| dump.add_text(&text))
                .map_err(|fault| in_file(&file, fault))?;
        }
        if documents == 0 {
            return Err(in_file(path, Fault::new("holds no Kubernetes objects")));
        }
    }
    let referenced = owners::referenced(&dump.cluster, &Scope::All);
    for owner in
        std::mem::take(&mut dump.scalable).into_iter().filter(|it| referenced.contains_key(&it.meta().uid))
    {
        dump.cluster.apply(owner);
    }
    Ok(dump)
}

/// A text file, however an editor or a shell saved it.
pub fn read_text(path: &Path) -> Result<String, DumpError> {
    text::load(path).map_err(|fault| DumpError { file: path.display().to_string(), fault })
}

impl Dump {
    /// Returns how many documents it held.
    fn add_text(&mut self, text: &str) -> Result<usize, Fault> {
        if text.trim_start().starts_with(['{', '[']) {
            json::read(self, text)
        } else {
            yaml::read(self, text)
        }
    }

    /// Notes what a list says about itself, and returns the type of its items if they do not say.
    fn open_list(&mut self, list: &Header) -> Result<Header, Fault> {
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

    fn cover(&mut self, kind: Kind) {
        self.cluster.coverage.record((kind, Scope::All), Ok(()));
    }

    /// Takes one object. An error's position is within `json`.
    fn add_object(&mut self, header: &Header, implied: &Header, json: &str) -> Result<(), Fault> {
        let Header { api_version, kind: name, .. } = if header.kind.is_empty() { implied } else { header };
        if name.is_empty() || api_version.is_empty() {
            return Err(Fault::new("this is not a Kubernetes object: it needs an apiVersion and a kind"));
        }
        let Some(kind) = Kind::find(api_version, name)
            .filter(|kind| !matches!(kind, Kind::ScaleUp | Kind::Scaler | Kind::NodeDrain))
        else {
            self.scalable.extend(scalable(api_version, name, json));
            for (_, objects) in self.customs.iter_mut().filter(|(kind, _)| kind.names(api_version, name)) {
                objects.extend(serde_json::from_str(json).ok());
            }
            return Ok(());
        };
        let object = (Codec::of(kind).object)(kind, json)
            .map_err(|error| json::fault(&error, &format!("in this {name}: ")))?;
        if object.meta().name.is_empty() {
            return Err(Fault::new(format!("this {name} has no metadata.name")));
        }
        // A few custom owners do not show that all were read.
        if kind != Kind::CustomOwner && !self.cluster.coverage.has(kind, &Scope::All) {
            self.cover(kind);
        }
        self.cluster.apply(object);
        Ok(())
    }
}

/// What a document says about itself.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
    taken_at: Option<Timestamp>,
    read: BTreeSet<String>,
}

impl Header {
    fn is_list(&self) -> bool {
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

#[cfg(test)]
mod tests;
