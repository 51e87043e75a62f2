//! The file, and what its objects share.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use decant_model::keys;
use decant_model::objects::Kind;
use decant_model::time::Timestamp;
use serde_json::{Value, json};

pub const CREATED: Timestamp = Timestamp::constant(1_767_225_600, 0);
const TAKEN: &str = "2026-01-09T09:00:00Z";

pub fn write(path: &Path, objects: impl Iterator<Item = Value>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let read = json!(Kind::ALL.iter().map(ToString::to_string).collect::<Vec<_>>());
    write!(
        out,
        r#"{{"apiVersion":"decant.dev/v1alpha1","kind":"Snapshot","takenAt":"{TAKEN}","read":{read},"items":["#
    )?;
    for (position, object) in objects.enumerate() {
        write!(out, "{}\n{object}", if position == 0 { "" } else { "," })?;
    }
    writeln!(out, "]}}")?;
    Ok(out.flush()?)
}

pub fn object(kind: Kind, metadata: Value, mut rest: Value) -> Value {
    rest["apiVersion"] = kind.api().version.into();
    rest["kind"] = kind.name().into();
    rest["metadata"] = metadata;
    rest
}

pub fn node(name: &str, zone: &str) -> Value {
    let labels = json!({keys::HOSTNAME: name, keys::ZONE: zone});
    let allocatable = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    object(Kind::Node, json!({"name": name, "uid": name, "labels": labels}), json!({"status": status}))
}
