//! What version 0.1.0 left in clusters and files, which every later version must still understand.
//!
//! The files in `tests/data/released` hold what that version wrote. Never regenerate them. `marks.json` has the
//! text of each annotation and label, the JSON of the taint and the condition, and nothing for the finalizer.
//! `mark-variants.json` has the other shapes that the operator gives to the marks of a handover and a surge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::*;

const MOVE: &str = "decant.dev/move";
const SCALE: &str = "decant.dev/scale";
const FLOOR: &str = "decant.dev/floor";
const CORDONED: &str = "decant.dev/cordoned";
const EXCLUDED: &str = "decant.dev/excluded-from-load-balancers";
const QUEUED: &str = "decant.dev/queued";
const SCALING_IN: &str = "scaling.decant.dev/";
const EXCLUSION_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

const DEPLOYMENT: &str = "deployments/web";
const HPA: &str = "horizontalpodautoscalers/web";

pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/released").join(name)
}

pub fn fixture(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture_path(name)).unwrap()).unwrap()
}

fn mark(key: &str) -> String {
    fixture("marks.json")[key].as_str().unwrap().to_owned()
}

fn json_mark(key: &str) -> Value {
    serde_json::from_str(&mark(key)).unwrap()
}

/// The mark as the operator writes it when someone else has cordoned the node.
fn operators_mark(key: &str) -> Value {
    let variants: Vec<String> = serde_json::from_value(fixture("mark-variants.json")[key].take()).unwrap();
    let mut marks = variants.iter().map(|text| serde_json::from_str::<Value>(text).unwrap());
    marks.find(|mark| mark["cause"]["marker"].is_string()).unwrap()
}

/// Makes a stored move one that has just begun.
fn restart_clock(mark: &mut Value) {
    let now = time_now();
    mark["deadline"] = time_after(&now, Duration::from_secs(600)).into();
    mark["started"] = now.into();
}

/// Decant undoes only the fields that its own field manager set.
pub fn patch_as_decant(scene: &Scene, path: &str, patch: Value) {
    scene.client.patch(&format!("{path}?fieldManager=decant"), &patch);
}

fn leave_cordon(scene: &Scene, node: &str) {
    let patch = json!({
        "metadata": {"annotations": {CORDONED: mark(CORDONED)}},
        "spec": {"unschedulable": true},
    });
    patch_as_decant(scene, &scene.node_path(node), patch);
}

fn leave_queue_taint(scene: &Scene, node: &str) {
    patch_as_decant(scene, &scene.node_path(node), json!({"spec": {"taints": [json_mark(QUEUED)]}}));
}

/// Hands over the pod of `web`, and waits for its replacement to run on node `b`.
fn leave_handover(scene: &Scene, mut mark: Value) {
    let pod = scene.pods().remove(0);
    let replica_set = &pod["metadata"]["ownerReferences"][0];
    restart_clock(&mut mark);
    mark["replicaSet"]["name"] = replica_set["name"].clone();
    mark["replicaSet"]["uid"] = replica_set["uid"].clone();
    mark["elders"]["until"] = pod["metadata"]["creationTimestamp"].clone();
    mark["elders"]["youngest"][0] = name_of(&pod).into();
    let metadata = json!({
        "ownerReferences": controlled_by(&scene.get(DEPLOYMENT)),
        "annotations": {MOVE: mark.to_string(), SAFE_TO_EVICT: "true"},
    });
    patch_as_decant(scene, &scene.path(&format!("pods/{}", name_of(&pod))), json!({"metadata": metadata}));
    await_pod_on(scene, "b", "web");
}

fn autoscaled_web() -> Scene {
    let scene = on_a(&[web().annotated(SURGE, "scale")]);
    add_hpa(&scene, "web", (1, 4));
    scene
}

/// Raises `web` and its HPA's minimum from 1 to 2, and waits for the extra pod to run on node `b`.
fn leave_surge(scene: &Scene, mut surge: Value) {
    let pointer = json!({format!("{SCALING_IN}{}", scene.name): mark(SCALING_IN)});
    patch_as_decant(scene, &scene.node_path("a"), json!({"metadata": {"annotations": pointer}}));

    restart_clock(&mut surge);
    surge["node"] = scene.node_name("a").into();
    surge["pods"][0] = scene.pods()[0]["metadata"]["uid"].clone();
    let patch = json!({"metadata": {"annotations": {SCALE: surge.to_string()}}, "spec": {"replicas": 2}});
    patch_as_decant(scene, &scene.path(DEPLOYMENT), patch);

    let mut floor = json_mark(FLOOR);
    floor["since"] = time_now().into();
    let patch = json!({"metadata": {"annotations": {FLOOR: floor.to_string()}}, "spec": {"minReplicas": 2}});
    patch_as_decant(scene, &scene.path(HPA), patch);
    await_pod_on(scene, "b", "web");
}

#[track_caller]
fn assert_surge_is_over(scene: &Scene) {
    assert_eq!(scene.get(HPA)["spec"]["minReplicas"], 1);
    await_unscaled(scene, DEPLOYMENT, 1);
    let annotations = scene.client.get(&scene.node_path("a"))["metadata"]["annotations"].to_string();
    assert!(!annotations.contains(SCALING_IN), "{annotations}");
}

/// Runs a `baseline` command on the stored baseline and the workloads that it was recorded from.
fn baseline_report(subcommand: &str) -> Value {
    let mut command = Command::new(DECANT);
    command.args(["baseline", subcommand, "-o", "json"]);
    command.arg("--baseline").arg(fixture_path("baseline.json"));
    command.arg("-f").arg(fixture_path("baseline-workloads.json"));
    serde_json::from_str(&Running::start(command).finish().exits(0).stdout).unwrap()
}

#[test]
fn the_baseline_opens_whole_and_its_hashes_still_match() {
    let shown = baseline_report("show");
    for (field, stored) in fixture("baseline.json").as_object().unwrap() {
        assert_eq!(&shown[field], stored, "{field}");
    }
    assert_eq!(baseline_report("diff")["items"], json!([]));
}

#[test]
fn every_finding_code_is_still_documented() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/findings.md");
    let page = fs::read_to_string(page).unwrap();
    let codes: Vec<String> = serde_json::from_value(fixture("finding-codes.json")).unwrap();
    for code in codes {
        assert!(
            page.contains(&format!("# `{code}`\n")),
            "{code} has no heading in docs/reference/findings.md"
        );
    }
}

#[test]
fn restore_lifts_the_cordon_the_exclusion_and_the_queue_taint() {
    let scene = on_a(&[]);
    leave_cordon(&scene, "a");
    let metadata = json!({"labels": {EXCLUSION_LABEL: "true"}, "annotations": {EXCLUDED: mark(EXCLUDED)}});
    patch_as_decant(&scene, &scene.node_path("a"), json!({"metadata": metadata}));
    leave_queue_taint(&scene, "b");

    run(&scene, "restore @a @b").exits(0);

    assert!(!is_cordoned(&scene, "a"));
    for name in ["a", "b"] {
        let node = scene.client.get(&scene.node_path(name));
        assert!(node["metadata"]["labels"][EXCLUSION_LABEL].is_null());
        let marks = json!([node["metadata"]["annotations"], node["spec"]["taints"]]).to_string();
        assert!(!marks.contains("decant.dev"), "{marks}");
    }
}

#[test]
fn restore_undoes_a_handover() {
    for mark in [json_mark(MOVE), operators_mark(MOVE)] {
        let scene = on_a(&[web()]);
        let before = scene.pods();
        scene.behave("web", Start::Unready);
        leave_cordon(&scene, "a");
        leave_handover(&scene, mark);

        run(&scene, "restore @a").exits(0);

        assert_as_before(&scene, &before);
    }
}

#[test]
fn drain_finishes_a_handover() {
    let scene = on_a(&[web()]);
    let observer = scene.observe();
    leave_cordon(&scene, "a");
    leave_handover(&scene, json_mark(MOVE));

    let ran = drain(&scene, "").exits(0);

    assert!(scene.pods_on("a").is_empty());
    assert!(ran.subjects("handed-over").is_empty(), "the move was begun again");
    assert_eq!(observer.created("web"), 1);
    assert_eq!(observer.lowest_ready()["web"], 1);
}

#[test]
fn restore_undoes_a_surge_and_its_floor() {
    in_parallel(&[json_mark(SCALE), operators_mark(SCALE)], 2, |mark| {
        let scene = autoscaled_web();
        let before = scene.pods();
        scene.behave("web", Start::Unready);
        leave_cordon(&scene, "a");
        leave_surge(&scene, mark.clone());

        run(&scene, "restore @a").exits(0);

        assert_surge_is_over(&scene);
        assert_as_before(&scene, &before);
    });
}

#[test]
fn drain_finishes_a_surge_and_lowers_its_floor() {
    let scene = autoscaled_web();
    let observer = scene.observe();
    leave_cordon(&scene, "a");
    leave_surge(&scene, json_mark(SCALE));

    drain(&scene, "").exits(0);

    assert!(scene.pods_on("a").is_empty());
    assert_surge_is_over(&scene);
    assert_eq!(observer.most_pods("web"), 2);
    assert_eq!(observer.lowest_ready()["web"], 1);
}

/// Creates a stored custom resource with its status, checks that the CRD kept every field, and returns its path.
#[track_caller]
pub fn create_whole(scene: &Scene, collection: &str, stored: &Value) -> String {
    let mut object = stored.clone();
    object["metadata"] = json!({
        "name": name_of(stored),
        "annotations": stored["metadata"]["annotations"],
        "finalizers": stored["metadata"]["finalizers"],
    });
    scene.client.post(&format!("{collection}?fieldValidation=Strict"), &object);
    let path = format!("{collection}/{}", name_of(stored));
    let status = json!({"status": stored["status"]});
    let created = scene.client.patch(&format!("{path}/status?fieldValidation=Strict"), &status);

    // A later CRD may add defaults. Merging in what is already there changes nothing.
    for part in ["spec", "status"] {
        let mut merged = created[part].clone();
        merge(&mut merged, stored[part].clone());
        assert_eq!(created[part], merged);
    }
    path
}

/// The stored NodeDrain has drained `old-0`, is blocked on `old-1`, and has `old-2` queued.
#[test]
fn the_custom_resources_are_accepted_whole_and_the_node_drain_goes_on() {
    let scene = alone();
    scene.add_pools(3, &[App::deployment("web", 3).apart_by(HOSTNAME)]);
    // It matches the selector, but the nodes were chosen before it came.
    scene.add_node_with("late", json!({"metadata": {"labels": {"retiring": scene.name}}}));
    leave_cordon(&scene, "old-0");
    leave_cordon(&scene, "old-1");
    leave_queue_taint(&scene, "old-2");
    let on_drained_node = scene.pods_on("old-0");
    let release = Release::install(scene.sandbox.clone(), &["controllers={drains}"]);

    create_whole(&scene, &scene.path("evictionautoscalers"), &fixture("eviction-autoscaler.json"));
    let stored = fixture("node-drain.json");
    let path = create_whole(&scene, NODE_DRAINS, &stored);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);

    let status = scene.await_condition(&path, "Drained")["status"].take();
    assert_eq!(status["startedAt"], stored["status"]["startedAt"]);
    assert_eq!(status["progress"], "3/3");
    assert!(scene.pods_on("old-1").is_empty());
    assert!(scene.pods_on("old-2").is_empty());
    assert_eq!(uids(&scene.pods_on("old-0")), uids(&on_drained_node), "old-0 was drained again");
    assert!(!is_cordoned(&scene, "late"));

    scene.client.delete(&path);
    wait_until("the finalizer to be removed", || scene.client.try_get(&path).is_err());
    for node in ["old-0", "old-1", "old-2"] {
        assert!(!is_cordoned(&scene, node));
    }
}
