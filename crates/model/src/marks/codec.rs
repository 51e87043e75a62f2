//! Marks as the text of annotations. A newer Decant, or a person, may have written what we cannot read.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::objects::Meta;

pub trait Mark: DeserializeOwned + Serialize + Clone + Send + Sync + 'static {}

impl<T: DeserializeOwned + Serialize + Clone + Send + Sync + 'static> Mark for T {}

pub fn encode(mark: &impl Serialize) -> String {
    serde_json::to_string(mark).unwrap_or_default()
}

/// The mark under this key. A field that cannot be read has its default.
pub fn decode<T: Mark + Default>(meta: &Meta, key: &str) -> Option<T> {
    decode_over(meta, key, T::default, &[])
}

/// The mark under this key. A field that cannot be read has the value that it has in `cautious`, unless it
/// is `essential`: there is then no mark to go by.
pub(super) fn decode_over<T: Mark>(
    meta: &Meta,
    key: &str,
    cautious: impl Fn() -> T,
    essential: &[&str],
) -> Option<T> {
    meta.annotations.decoded(key, |text| read(text, &cautious, essential))?
}

fn read<T: Mark>(text: &str, cautious: impl Fn() -> T, essential: &[&str]) -> Option<T> {
    if let Ok(mark) = serde_json::from_str(text) {
        return Some(mark);
    }
    let stored: serde_json::Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
    let mut mark = json!(cautious());
    let mut read = Vec::new();
    for (field, value) in &stored {
        if set_if_valid::<T>(&mut mark, &[field], value) {
            read.push(field.as_str());
            continue;
        }
        // The fault may be in only one field of a nested object, such as the policy.
        for (inner, value) in value.as_object().into_iter().flatten() {
            set_if_valid::<T>(&mut mark, &[field, inner], value);
        }
    }
    let has_essentials = essential.iter().all(|field| read.contains(field));
    T::deserialize(mark).ok().filter(|_| has_essentials)
}

/// Sets one field of the mark, if that leaves it a valid `T`. Returns whether it did.
fn set_if_valid<T: DeserializeOwned>(mark: &mut Value, path: &[&String], value: &Value) -> bool {
    let mut changed = mark.clone();
    let mut field = &mut changed;
    for name in path {
        let Some(object) = field.as_object_mut() else { return false };
        field = object.entry(*name).or_insert(Value::Null);
    }
    *field = value.clone();
    let is_valid = T::deserialize(&changed).is_ok();
    if is_valid {
        *mark = changed;
    }
    is_valid
}
