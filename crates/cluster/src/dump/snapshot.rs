//! Writes a snapshot: one JSON document, with one object a line, holding only what decisions read.

use std::io::{self, Write};

use decant_model::objects::Kind;
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::{self, Api, ApiError};
use crate::read;
use crate::wire::{Codec, Page};

pub(super) const VERSION: &str = "decant.dev/v1alpha1";
pub(super) const KIND: &str = "Snapshot";

/// What the other reports read.
const BESIDE_PLANS: [Kind; 2] = [Kind::StorageClass, Kind::ConfigMap];

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot write the snapshot: {0}")]
    Write(#[from] io::Error),
}

/// Returns the kinds that were forbidden, which the snapshot does not claim to hold.
pub async fn write_snapshot(api: &Api, out: &mut impl Write) -> Result<Vec<Kind>, SnapshotError> {
    let (mut forbidden, mut kinds_read) = (Vec::new(), Vec::new());
    // Only to learn which custom owners there are.
    let mut owned = ClusterState::default();
    let mut opening =
        format!(r#"{{"apiVersion":"{VERSION}","kind":"{KIND}","takenAt":"{}","items":["#, Timestamp::now());
    let mut separator = "";
    for kind in BESIDE_PLANS.into_iter().chain(read::PLANNED) {
        let codec = Codec::of(kind);
        let mut written = Ok(());
        let mut write = |mut item: Value| {
            (item["apiVersion"], item["kind"]) = (kind.api().version.into(), kind.name().into());
            if written.is_ok() {
                written = write!(out, "{}{separator}\n{item}", std::mem::take(&mut opening));
            }
            separator = ",";
        };
        let result = if kind == Kind::CustomOwner {
            let (found, result) = read::custom_owners(api, &owned, &Scope::All).await;
            found.into_iter().for_each(write);
            result
        } else {
            let on_page = |json: &str| {
                let Page::<&RawValue> { metadata, items } = serde_json::from_str(json)?;
                for item in items {
                    let slim = (codec.slim)(kind, item.get())?;
                    if slim["metadata"]["ownerReferences"]
                        .as_array()
                        .is_some_and(|it| it.iter().any(is_custom))
                    {
                        owned.apply((codec.object)(kind, item.get())?);
                    }
                    write(slim);
                }
                Ok(metadata)
            };
            api.pages(&api::query(&(kind, Scope::All)), on_page).await.map(drop)
        };
        written?;
        match read::tolerate_denial(result)? {
            Ok(()) => kinds_read.push(kind.to_string()),
            Err(_) => forbidden.push(kind),
        }
    }
    writeln!(out, "{opening}\n],\"read\":{}}}", json!(kinds_read))?;
    out.flush()?;
    Ok(forbidden)
}

fn is_custom(owner: &Value) -> bool {
    owner["apiVersion"] != "apps/v1"
}
