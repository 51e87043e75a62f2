//! A surge whose mark was written by a later version, or has been damaged.

use super::helpers::surging_db;
use crate::support::*;

const SCALE: &str = "decant.dev/scale";
const DB: &str = "statefulsets/db";

/// Kills a drain once it has scaled `db` from 1 to 2. Returns the scene, and the mark that was left.
fn abandoned_surge() -> (Scene, Value) {
    let scene = on_a(&[surging_db()]);
    scene.behave("db", Start::Unready);
    let killed = start_drain(&scene, "");
    await_pod_on(&scene, "b", "db");
    drop(killed);
    let mark = serde_json::from_str(stored_mark(&scene).as_str().unwrap()).unwrap();
    (scene, mark)
}

fn stored_mark(scene: &Scene) -> Value {
    scene.get(DB)["metadata"]["annotations"][SCALE].take()
}

fn store_mark(scene: &Scene, text: &str) {
    scene.patch(DB, json!({"metadata": {"annotations": {SCALE: text}}}));
}

#[track_caller]
fn assert_restore_undoes_the_surge(scene: &Scene) {
    run(scene, "restore @a -o json").exits(0);
    assert_eq!(scene.get(DB)["spec"]["replicas"], 1, "the count is still raised");
    await_unscaled(scene, DB, 1);
}

#[test]
fn a_surge_with_an_unknown_cause_is_undone() {
    let (scene, mut mark) = abandoned_surge();
    mark["cause"] = "fromALaterVersion".into();
    store_mark(&scene, &mark.to_string());
    assert_restore_undoes_the_surge(&scene);
}

#[test]
fn a_surge_with_an_unknown_downtime_is_undone() {
    let (scene, mut mark) = abandoned_surge();
    mark["policy"]["downtime"] = "fromALaterVersion".into();
    store_mark(&scene, &mark.to_string());
    assert_restore_undoes_the_surge(&scene);
}

#[test]
fn a_mark_that_is_not_json_is_kept_and_reported() {
    let (scene, _) = abandoned_surge();
    store_mark(&scene, "not JSON");

    let ran = run(&scene, "restore @a -o json");

    assert_eq!(stored_mark(&scene), "not JSON");
    assert_eq!(scene.get(DB)["spec"]["replicas"], 2);
    let finding = ran.exits(3).finding("bad-annotation", "blocking");
    assert_eq!(finding["object"]["name"], "db");
}
