//! A workload's identity in a baseline: SHA-256 of its canonical spec, without its replicas.

use decant_model::Name;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hashable {
    #[serde(default)]
    spec: Value,
    /// A snapshot holds this in place of the whole spec.
    spec_hash: Option<Name>,
}

/// Canonical means compact JSON with sorted keys, and without fields that are `null` or `[]`.
pub(super) fn of(json: &str) -> serde_json::Result<Name> {
    let Hashable { mut spec, spec_hash } = serde_json::from_str(json)?;
    Ok(spec_hash.unwrap_or_else(|| {
        spec.as_object_mut().map(|fields| fields.remove("replicas"));
        super::drop_absent(&mut spec);
        spec.sort_all_objects();
        Sha256::digest(spec.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored baselines depend on this value, which is `printf '{"a":{},"b":[1]}' | sha256sum`.
    #[test]
    fn the_hash_ignores_order_replicas_and_what_is_absent() {
        let json = r#"{"spec": {"replicas": 3, "b": [1], "c": null, "a": {"d": []}}}"#;
        assert_eq!(of(json).unwrap(), "405ec83166f3e9c6e7149a27d398649e1faf60bca8a309943a26d2eecdf3d1c8");
    }
}
