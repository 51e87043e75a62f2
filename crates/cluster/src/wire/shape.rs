//! What the wire types of all kinds have in common.

use decant_model::Name;
use decant_model::objects::{Kind, Object};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub(super) trait Wire: DeserializeOwned + Serialize {
    fn project(self, kind: Kind) -> Object;

    /// Drops what was decoded only to be looked through.
    fn trim(&mut self) {}

    fn spec_hash(&mut self) -> Option<&mut Name> {
        None
    }
}

pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Removes what is `null`, and fields that are `[]`. `{}` and `""` stay: as a selector or a label they mean something.
pub(crate) fn drop_absent(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty())
            });
            fields.values_mut().for_each(drop_absent);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_absent);
        }
        _ => {}
    }
}

/// Declares structs whose fields are camelCase on the wire, and may each be absent or `null`.
macro_rules! shapes {
    ($($(#[$outer:meta])* $visibility:vis struct $name:ident { $($(#[$inner:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$outer])*
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name {
            $($(#[$inner])* #[serde(deserialize_with = "super::shape::or_default")] pub $field: $type),*
        }
    )*};
}

pub(super) use shapes;
