//! Marks outlive the process that wrote them, so those of the last release must keep their meaning.

use std::collections::BTreeMap;

use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{self, Floor, Handover, Requested, RetryAfter, Surge, unreadable_key};
use decant_model::objects::{Meta, Pod};
use serde_json::{Value, json};

const MARKS: &str = include_str!("../../cli/tests/data/released/marks.json");
const VARIANTS: &str = include_str!("../../cli/tests/data/released/mark-variants.json");

const MOVE_MARKS: [&str; 5] =
    [keys::MOVE, keys::SCALE, keys::FLOOR, keys::RETRY_AFTER, keys::EVICTION_REQUESTED];

/// Each key and text in either file.
fn released() -> Vec<(String, String)> {
    let marks: BTreeMap<String, String> = serde_json::from_str(MARKS).unwrap();
    let variants: BTreeMap<String, Vec<String>> = serde_json::from_str(VARIANTS).unwrap();
    let mut all = Vec::from_iter(marks);
    for (key, texts) in variants {
        all.extend(texts.into_iter().map(|text| (key.clone(), text)));
    }
    all
}

fn released_under(key: &str) -> Vec<Value> {
    let texts = released().into_iter().filter(|(other, _)| other == key);
    let marks: Vec<Value> = texts.map(|(_, text)| serde_json::from_str(&text).unwrap()).collect();
    assert!(!marks.is_empty(), "no released mark under {key}");
    marks
}

fn annotated(key: &str, text: &str) -> Meta {
    Meta { annotations: Labels::from_iter([(key, text)]), ..Meta::default() }
}

/// The mark as it is encoded after being decoded, or `null` if it cannot be read.
fn rewritten(key: &str, mark: &Value) -> Value {
    let pod = Pod { meta: annotated(key, &mark.to_string()), ..Pod::default() };
    let text = match key {
        keys::MOVE => marks::encode(&Handover::on(&pod)),
        keys::SCALE => marks::encode(&Surge::on(&pod.meta)),
        keys::FLOOR => marks::encode(&Floor::on(&pod.meta)),
        keys::RETRY_AFTER => marks::encode(&RetryAfter::on(&pod.meta)),
        keys::EVICTION_REQUESTED => marks::encode(&Requested::on(&pod)),
        _ => panic!("{key} is no mark of a move"),
    };
    serde_json::from_str(&text).unwrap()
}

fn with(mark: &Value, pointer: &str, value: Value) -> Value {
    let mut mark = mark.clone();
    *mark.pointer_mut(pointer).unwrap() = value;
    mark
}

#[test]
fn every_released_key_is_still_ours_and_every_record_has_a_test() {
    // The engine's tests read these, since their types are in the rules.
    let volume_marks = [keys::MISSING, keys::LEADERSHIP, keys::RECOVERY, keys::RECOVERED];
    // A taint and a pod condition, in Kubernetes' own formats.
    let not_marks = [keys::QUEUED, keys::VOLUME_UNSCHEDULABLE];
    let records = [&MOVE_MARKS[..], &volume_marks, &not_marks].concat();
    for (key, text) in released() {
        assert!(keys::SET_BY_DECANT.iter().any(|entry| entry.key == key), "{key} is gone");
        assert_eq!(text.starts_with('{'), records.contains(&key.as_str()), "{key}");
    }
}

#[test]
fn every_released_mark_is_written_back_as_it_was_read() {
    for key in MOVE_MARKS {
        for mark in released_under(key) {
            assert_eq!(rewritten(key, &mark), mark, "{key}");
            assert_eq!(unreadable_key(&annotated(key, &mark.to_string())), None, "{mark}");
        }
    }
}

/// The released marks leave most of the policy at its defaults, which would hide a renamed field.
#[test]
fn a_handover_with_few_defaults_is_written_back_as_it_was_read() {
    let mark = json!({
        "cause": {"marker": "x"}, "started": "2026-01-01T00:00:00Z", "deadline": "2026-01-01T00:10:00Z",
        "policy": {
            "downtime": "never", "allowZeroBudgets": true, "settle": "5s", "readyTimeout": "10m",
            "roomTimeout": "30s", "gracePeriod": 3, "disableEviction": false,
        },
        "replicaSet": {
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "u",
            "controller": true, "blockOwnerDeletion": true,
        },
        "elders": {"until": "2025-12-31T00:00:00Z", "youngest": ["a"]},
        "addedSafeToEvict": true, "failures": 2, "returned": {"deletionCost": "7"},
    });
    let mut newer = mark.clone();
    newer["future"] = json!(1);
    assert_eq!(rewritten(keys::MOVE, &newer), mark);
}

#[test]
fn an_unknown_field_is_ignored() {
    for key in MOVE_MARKS {
        for mark in released_under(key) {
            let mut newer = mark.clone();
            newer["future"] = json!({"a": 1});
            if let Some(policy) = newer.get_mut("policy") {
                policy["future"] = json!(true);
            }
            assert_eq!(rewritten(key, &newer), mark, "{key}");
        }
    }
}

#[test]
fn an_unknown_value_is_taken_cautiously_and_the_rest_of_the_mark_is_kept() {
    let anothers_drain = json!({"marker": keys::UNSCHEDULABLE});
    let cases = [
        ("/cause", json!("future"), anothers_drain.clone()),
        ("/cause", json!({"future": "x"}), anothers_drain),
        ("/policy/downtime", json!("future"), json!("never")),
        ("/deadline", json!("soon"), json!("1970-01-01T00:00:00Z")),
    ];
    for key in [keys::MOVE, keys::SCALE] {
        for mark in released_under(key) {
            for (field, unknown, cautious) in cases.clone() {
                let newer = with(&mark, field, unknown);
                assert_eq!(rewritten(key, &newer), with(&mark, field, cautious), "{key}: {newer}");
                assert_eq!(unreadable_key(&annotated(key, &newer.to_string())), None, "{newer}");
            }
        }
    }
}

#[test]
fn a_mark_whose_counts_are_garbled_is_reported() {
    for key in [keys::SCALE, keys::FLOOR] {
        let mark = &released_under(key)[0];
        for text in [
            with(mark, "/original", json!("one")).to_string(),
            with(mark, "/raised", json!({"count": 2})).to_string(),
            "{}".to_owned(),
            "not JSON".to_owned(),
            String::new(),
        ] {
            assert_eq!(unreadable_key(&annotated(key, &text)), Some(key), "{text}");
        }
    }
}

#[test]
fn a_mark_that_lacks_a_count_is_reported() {
    for key in [keys::SCALE, keys::FLOOR] {
        for field in ["raised", "original"] {
            let mut mark = released_under(key).remove(0);
            mark.as_object_mut().unwrap().remove(field).unwrap();
            assert_eq!(unreadable_key(&annotated(key, &mark.to_string())), Some(key), "{mark}");
        }
    }
}

#[test]
fn a_floor_may_say_that_there_was_no_minimum() {
    let mark = with(&released_under(keys::FLOOR)[0], "/original", Value::Null);
    assert_eq!(rewritten(keys::FLOOR, &mark), mark);
}
