//! What a drain leaves for whoever comes after.

use crate::support::*;

const REASON: &str = r#"CVE-1:"<b>"&$(x)"#;

fn node_events(scene: &Scene) -> Vec<String> {
    let selector = format!("fieldSelector=source%3Ddecant,involvedObject.name%3D{}", scene.node_name("a"));
    let events = scene.client.list(&format!("/api/v1/namespaces/default/events?{selector}"));
    let mut lines: Vec<_> = events
        .iter()
        .map(|it| format!("{} {}", it["reason"].as_str().unwrap(), it["message"].as_str().unwrap()))
        .collect();
    lines.sort();
    lines
}

fn in_status(scene: &Scene) -> (Value, Value) {
    let status: Value = serde_json::from_str(&run(scene, "status -o json").stdout).unwrap();
    let node =
        status["nodes"].as_array().unwrap().iter().find(|it| it["name"] == scene.node_name("a")).unwrap();
    (node["user"].clone(), node["reason"].clone())
}

#[test]
fn a_drain_leaves_its_user_and_reason_on_the_node_and_in_events() {
    let scene = on_a(&[web()]);
    let alice = "--as alice --as-group system:masters";
    drain(&scene, &format!("--reason {REASON} {alice}")).exits(0);
    assert_eq!(in_status(&scene), (json!("alice"), json!(REASON)));
    let signature = format!("(by alice: {REASON})");
    assert_eq!(
        node_events(&scene),
        [
            format!("NodeDrained it is drained {signature}"),
            format!("NodeDraining its drain has begun {signature}")
        ]
    );
    let evicted = await_event(&scene, "Evicted");
    assert_eq!(evicted["involvedObject"]["kind"], "Deployment");
    assert!(evicted["message"].as_str().unwrap().ends_with(&signature), "{evicted}");

    run(&scene, &format!("restore @a {alice}")).exits(0);
    assert_eq!(node_events(&scene)[2], "NodeReturned uncordoned (by alice)");
    assert!(
        !scene.client.get(&scene.node_path("a"))["metadata"]["annotations"].to_string().contains("decant")
    );
}

#[test]
fn a_reason_is_added_to_another_persons_cordon_and_does_not_outlive_it() {
    let scene = on_a(&[]);
    scene.cordon("a", true);
    drain(&scene, "--reason disks").exits(0);
    assert_eq!(in_status(&scene).1, "disks");

    scene.cordon("a", false);
    // The API server dates a cordon to the second.
    await_age(&scene.add_pod("clock", json!({})), 2);
    scene.cordon("a", true);
    assert_eq!(in_status(&scene), (Value::Null, Value::Null));
}

#[test]
fn the_event_of_a_blocked_node_names_its_blocker() {
    let scene = on_a(&[App::deployment("frozen", 1).max_unavailable(0)]);
    drain(&scene, "--timeout 3s").exits(3);
    assert_mentions(
        &node_events(&scene)[0],
        &format!("NodeBlocked blocked by budget-zero: pdb {}/frozen", scene.name),
    );
}

#[test]
fn a_user_who_may_not_create_events_is_told_so_once_and_the_drain_goes_on() {
    let scene = on_a(&[web()]);
    let user = format!("{}-quiet", scene.name);
    grant(&scene, &user, &["list", "watch", "get", "patch", "delete"], &["*"]);
    grant(&scene, &user, &["create"], &["pods/eviction"]);
    let ran = drain(&scene, &format!("--as {user}")).exits(0);
    assert_eq!(ran.stderr.matches("not every step leaves an Event").count(), 1, "{}", ran.stderr);
    assert_eq!((node_events(&scene).len(), in_status(&scene).0), (0, json!(user)));
}
