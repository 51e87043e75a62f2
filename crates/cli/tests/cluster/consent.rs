//! What a workload's owner can accept, or forbid, by annotation.

use crate::support::*;

const DOWNTIME: &str = "decant.dev/downtime";
const DISPOSABLE: &str = "decant.dev/disposable-volumes";

fn cart() -> App {
    with_empty_dirs(App::deployment("cart", 1), &[("sockets", "Memory"), ("database", "")])
}

#[test]
fn only_the_empty_dirs_that_the_owner_names_may_go() {
    let scene = on_a(&[cart().annotated(DISPOSABLE, "sockets")]);
    let loss = drain(&scene, "").exits(3).finding("pod-empty-dir", "blocking");
    assert_eq!(
        loss["message"],
        "spec.volumes has the emptyDir database (on disk), whose data goes with the pod"
    );

    scene.patch("deployments/cart", json!({"metadata": {"annotations": {DISPOSABLE: "sockets, database"}}}));
    let accepted = finding(planned(&report(&scene, "plan @a", 0), "cart"), "pod-empty-dir", "info");
    assert_mentions(&accepted["message"], "sockets (in memory)");
    drain(&scene, "").exits(0);
}

#[test]
fn the_owners_downtime_stands_in_place_of_the_flag_short_of_any() {
    let scene = on_a(&[
        App::stateful_set("strict", 1).annotated(DOWNTIME, "never"),
        App::stateful_set("relaxed", 1).annotated(DOWNTIME, "brief"),
        App::stateful_set("garbled", 1).annotated(DOWNTIME, "yes"),
    ]);
    let ran = drain(&scene, "--downtime brief").exits(3);
    assert_eq!(ran.subjects("evicted"), [""; 0]);
    let findings = ran.summary()["findings"].take();
    let refusal = |name| findings.as_array().unwrap().iter().find(|it| it["object"]["name"] == name);
    assert_mentions(&refusal("strict").unwrap()["message"], "allows no outage");
    assert_mentions(&refusal("garbled").unwrap()["message"], "expected never, brief or any");
    assert_eq!(refusal("relaxed"), None);

    let relaxed = drain(&scene, "--downtime never --pod-selector app=relaxed").exits(0);
    assert_eq!(relaxed.subjects("evicted"), ["relaxed-0"]);
    drain(&scene, "--downtime any").exits(0);
}

#[test]
fn a_database_is_never_advised_to_scale_and_is_warned_where_it_asks_to() {
    let scene = Scene::shared();
    scene.add_volume("data", network_disk());
    let database = App::stateful_set("db", 1).with_service().claims(&scene, &["data"]);
    let scene = on_a_in(scene, &[database]);
    for flags in ["", "--downtime never"] {
        let plan = run(&scene, &format!("plan @a -o json {flags}")).stdout;
        assert!(plan.contains("no-second-copy") && !plan.contains("surge=scale"), "{plan}");
    }
    scene.patch("statefulsets/db", json!({"metadata": {"annotations": {SURGE: "scale"}}}));
    scene.add_volume("data", network_disk());
    finding(planned(&report(&scene, "plan @a", 0), "db"), "surge-empty-volume", "warning");
    drain(&scene, "").exits(0).finding("surge-empty-volume", "warning");
}

#[test]
fn a_node_drain_cordons_nothing_until_its_losses_are_accepted() {
    let scene = on_a_in(alone(), &[cart()]);
    scene.add_node("first");
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    let path =
        scene.add_node_drain("pool", json!({"nodeNames": [scene.node_name("first"), scene.node_name("a")]}));

    let blocked = scene.await_condition(&path, "Blocked");
    assert_mentions(&blocked["status"]["conditions"], "LossNotAccepted");
    for node in ["first", "a"] {
        assert_eq!(scene.client.get(&scene.node_path(node))["spec"], json!({}));
    }
    let loss = finding(&blocked["status"]["nodes"][1], "pod-empty-dir", "blocking");
    assert_mentions(&loss["remedy"], "deleteEmptyDirData");
    paste(&scene, &loss);
    scene.await_condition(&path, "Replaced");
}
