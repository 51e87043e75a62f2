//! Finds out who keeps undoing a write. The mirror keeps no field managers, since they are large and seldom needed.

use decant_engine::action::Write;
use decant_engine::fights::Fight;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use serde_json::Value;

use crate::api::{Api, collection_path, escape};

const TIME_TO_UNDO: Period = Period::seconds(1);
/// Whoever has not written for longer is not the one.
const RECENT: Period = Period::seconds(60);

/// A controller that only removes a field, or the object, owns nothing afterwards, and so cannot be named.
pub(crate) async fn name(api: Api, fight: Fight) -> Fight {
    let undone_since = RECENT.before(Timestamp::now());
    // The write that made it a fight has yet to be undone, and we own its fields until then.
    tokio::time::sleep(TIME_TO_UNDO.0).await;
    let key = &fight.action.key;
    let collection = collection_path(key.kind.api().version, key.kind.api().resource, &key.namespace);
    // As a list, which a role may allow without a get.
    let path = format!("{collection}?fieldSelector={}", escape(&format!("metadata.name={}", key.name)));
    let list = api.get_if_present(&path).await.unwrap_or_default();
    let is_about_a_status = matches!(fight.action.write, Write::Status(_));
    let entries = list["items"][0]["metadata"]["managedFields"].as_array().into_iter().flatten();
    let written_at = |entry: &Value| entry["time"].as_str()?.parse::<Timestamp>().ok();
    let others = entries.filter(|entry| {
        entry["manager"] != keys::FIELD_MANAGER
            && (entry["subresource"] == "status") == is_about_a_status
            && written_at(entry) >= Some(undone_since)
    });
    // Times are in whole seconds, and so may be equal.
    let owns_our_field = |entry: &Value| match &fight.action.write {
        Write::Patch(patch) | Write::Status(patch) => owns_any(&entry["fieldsV1"], patch),
        _ => false,
    };
    let latest = others.max_by_key(|entry| (written_at(entry), owns_our_field(entry)));
    Fight { rival: latest.and_then(|entry| entry["manager"].as_str()).map(Name::from), ..fight }
}

fn owns_any(owned: &Value, patch: &Value) -> bool {
    let Some(fields) = patch.as_object() else { return true };
    fields.iter().any(|(name, value)| owned.get(format!("f:{name}")).is_some_and(|it| owns_any(it, value)))
}
