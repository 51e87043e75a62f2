//! What the last release published and stored, other than the marks of a move, which the model tests.

use std::collections::BTreeMap;

use decant_engine::event::Reason;
use decant_model::objects::Meta;
use decant_model::time::Timestamp;
use decant_model::{keys, marks};
use decant_rules::stranded::{Leadership, Missing, Recovery, recent};
use serde_json::Value;

const EVENT_REASONS: &str = include_str!("../../cli/tests/data/released/event-reasons.json");
const MARKS: &str = include_str!("../../cli/tests/data/released/marks.json");

#[test]
fn every_released_event_reason_is_still_there() {
    let released: Vec<String> = serde_json::from_str(EVENT_REASONS).unwrap();
    let current: Vec<String> = Reason::FIXED.iter().map(Reason::to_string).collect();
    assert!(!released.is_empty());
    for reason in released {
        assert!(current.contains(&reason), "{reason} is gone");
    }
}

#[test]
fn every_released_mark_of_a_volume_recovery_is_written_back_as_it_was_read() {
    let released: BTreeMap<String, String> = serde_json::from_str(MARKS).unwrap();
    let annotations = released.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect();
    let meta = Meta { annotations, ..Meta::default() };
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for (key, rewritten) in [
        (keys::MISSING, marks::encode(&Missing::on(&meta))),
        (keys::LEADERSHIP, marks::encode(&Leadership::on(&meta))),
        (keys::RECOVERY, marks::encode(&Recovery::on(&meta))),
        (keys::RECOVERED, marks::encode(&recent(&meta, Timestamp::UNIX_EPOCH))),
    ] {
        assert_eq!(json(&rewritten), json(&released[key]), "{key}");
    }
}
