use decant_fixtures::*;
use decant_model::marks;
use decant_model::objects::AgentReport;
use serde_json::{Value, json};

use super::*;

fn spec(fields: Value) -> PolicySpec {
    serde_json::from_value(fields).unwrap()
}

fn ago(minutes: u64) -> Timestamp {
    Period::seconds(minutes * 60).before(NOW)
}

fn having(name: &str, condition: &str, status: &str, minutes: u64) -> Node {
    let conditions =
        vec![NodeCondition { name: condition.into(), status: status.into(), since: ago(minutes) }];
    Node { conditions, boot_id: "second".into(), ..node(name) }
}

fn annotated(mut node: Node, key: &str, value: &str) -> Node {
    node.meta.annotations = node.meta.annotations.with(key, Some(value.into()));
    node
}

fn rebooted(node: Node, minutes: &[u64]) -> Node {
    let history = History { reboots: minutes.iter().copied().map(ago).collect(), ..History::default() };
    annotated(node, keys::HISTORY, &marks::encode(&history))
}

#[test]
fn a_node_is_due_once_for_each_request() {
    let spec = spec(
        json!({"action": "Reboot", "when": [{"condition": "RebootRequired"}, {"condition": "Hung", "for": "10m"}]}),
    );
    let asking = |minutes| having("a", "RebootRequired", "True", minutes);
    let last_boot = Some(AgentReport { boot_id: "first".into(), is_rebooting: false });
    let order = json!({"uid": "a", "bootId": "first", "time": ago(30)}).to_string();
    for (case, node, expected) in [
        ("no condition", node("a"), "none"),
        ("it is false", having("a", "RebootRequired", "False", 5), "none"),
        ("it is true", asking(0), "due"),
        ("not for long enough", having("a", "Hung", "True", 9), "later"),
        ("for long enough", having("a", "Hung", "True", 10), "due"),
        ("skipped", annotated(asking(5), keys::SKIP, "true"), "none"),
        ("reported before this boot", Node { agent: last_boot, ..asking(5) }, "none"),
        ("its detector may lag", rebooted(asking(60), &[5]), "later"),
        ("it has outlasted a reboot", rebooted(asking(60), &[30]), "recurring"),
        ("and a week", rebooted(asking(20_000), &[10_080]), "recurring"),
        ("the order is not in the history yet", annotated(asking(60), keys::REBOOT, &order), "recurring"),
        ("a new request", rebooted(asking(5), &[60, 30]), "due"),
        ("the fourth in a day", rebooted(asking(5), &[1_400, 60, 30]), "recurring"),
        ("the fourth in two", rebooted(asking(5), &[1_500, 60, 30]), "due"),
        ("a history that cannot be read", annotated(asking(5), keys::HISTORY, "["), "due"),
    ] {
        let found = match need(&spec, &node, NOW) {
            Need::None => "none",
            Need::NotBefore(_) => "later",
            Need::Due { .. } => "due",
            Need::Recurring { .. } => "recurring",
        };
        assert_eq!(found, expected, "{case}");
    }
}

#[test]
fn a_detector_that_blames_too_many_nodes_stops_the_policy() {
    for (action, limit, bad, all, stops) in [
        ("Drain", Value::Null, 1, 3, false),
        ("Drain", Value::Null, 2, 3, true),
        ("Drain", Value::Null, 2, 6, false),
        ("Drain", Value::Null, 3, 10, true),
        ("Drain", json!(3), 3, 10, false),
        ("Reboot", Value::Null, 10, 10, false),
        ("Reboot", json!("50%"), 6, 10, true),
    ] {
        // They count before they are due, since a fault may reach them one after another.
        let spec = spec(
            json!({"action": action, "maxAffected": limit, "when": [{"condition": "Hung", "for": "1h"}]}),
        );
        let mut cluster = cluster(&[]);
        for number in 0..all {
            cluster.apply(
                having(&format!("n{number}"), "Hung", if number < bad { "True" } else { "False" }, 1).into(),
            );
        }
        assert_eq!(stop(&cluster, &spec).is_some(), stops, "{action} {limit}: {bad} of {all}");
    }
}

#[test]
fn a_node_that_fails_soon_after_its_reboot_stops_the_policy() {
    let spec = spec(json!({"action": "Reboot", "when": [{"condition": "RebootRequired"}]}));
    let failed = |minutes| Node { ready: false, ..having("a", "Ready", "Unknown", minutes) };
    for (case, node, stops) in [
        ("within the day", rebooted(failed(10), &[60]), true),
        ("and has stayed down for a week", rebooted(failed(10_000), &[10_060]), true),
        ("days later", rebooted(failed(10), &[5_000]), false),
        ("it was never rebooted", failed(10), false),
        ("a person has written it off", annotated(rebooted(failed(10), &[60]), keys::SKIP, "true"), false),
    ] {
        let mut cluster = cluster(&["b"]);
        cluster.apply(node.into());
        assert_eq!(stop(&cluster, &spec).is_some(), stops, "{case}");
    }
}
