//! How fast `decant roll` goes: looking ahead, `auto`, windows and soaks, and the nodes that it passes.

use std::time::Duration;

use crate::roll_pool::*;
use crate::support::*;

/// Four nodes, with `web` on `b`.
fn with_web_on_b() -> Pool {
    let pool = Pool::new(&[]);
    let scene = &pool.scene;
    ["a", "c"].iter().for_each(|node| scene.cordon(node, true));
    scene.deploy(&[web()]);
    ["a", "c"].iter().for_each(|node| scene.cordon(node, false));
    scene.add_node("d");
    pool
}

#[test]
fn the_next_node_is_emptied_while_the_last_is_down_and_a_killed_roll_takes_it_up() {
    let pool = with_web_on_b();
    let scene = &pool.scene;
    let observer = scene.observe();
    let roll = || Running::start(pool.command("@a @b --reboot -o json", &["--exec", NOTE]));
    let first = roll();
    pool.await_turns(&["a"]);
    wait_until("b to be empty", || is_cordoned(scene, "b") && scene.pods_on("b").is_empty());
    drop(first);

    let second = roll();
    second.await_output("\"type\":\"ahead\"");
    for node in ["a", "b"] {
        wait_until("its command", || pool.turns().last().is_some_and(|last| last == node));
        scene.report_node(node, true, "second");
    }
    second.finish().exits(0);
    assert_eq!((observer.lowest_ready()["web"], observer.created("web")), (1, 1));
    pool.assert_unmarked();
}

#[test]
fn a_node_that_was_emptied_ahead_is_uncordoned_for_a_pod_that_lacks_room() {
    let pool = with_web_on_b();
    let scene = &pool.scene;
    let running = Running::start(pool.command("@a @b", &["--exec", HANGS]));
    wait_until("b to be empty", || is_cordoned(scene, "b") && scene.pods_on("b").is_empty());
    scene.deploy(&[
        App::deployment("picky", 1).pod(json!({"nodeSelector": {HOSTNAME: scene.node_name("b")}}))
    ]);
    allow_time_for(Duration::from_secs(2), || is_cordoned(scene, "b"));
    assert_eq!(pool.cordoned(), ["a"]);

    scene.patch("deployments/picky", json!({"spec": {"replicas": 0}}));
    pool.touch("go");
    running.finish().exits(0);
}

#[test]
fn a_node_that_is_skipped_or_drained_while_it_is_emptied_ahead_is_left_out() {
    for is_skipped in [true, false] {
        let pool = with_web_on_b();
        let scene = &pool.scene;
        for node in ["a", "b"] {
            scene.client.patch(&scene.node_path(node), &json!({"metadata": {"labels": {"due": scene.name}}}));
        }
        let running = Running::start(pool.command("-l due=@ -o json", &["--exec", HANGS]));
        wait_until("b to be empty", || is_cordoned(scene, "b") && scene.pods_on("b").is_empty());
        if is_skipped {
            let skip = json!({"metadata": {"annotations": {"decant.dev/skip": "true"}}});
            scene.client.patch(&scene.node_path("b"), &skip);
        } else {
            run(scene, "drain @b --reason bad-RAM").exits(0);
        }
        running.await_output("\"message\":\"left out\"");
        pool.touch("go");

        running.finish().exits(0).finding("node-left-out", "warning");
        assert_eq!((pool.turns(), is_cordoned(scene, "b")), (vec!["a".to_owned()], !is_skipped));
    }
}

#[test]
fn a_node_whose_before_fails_is_passed_and_has_another_try_at_the_end() {
    let pool = Pool::new(&[]);
    let before = r#"case "$DECANT_NODE" in *-a) grep -q -- -c turns; esac"#;
    pool.roll("", &["--before", before, "--exec", NOTE]).finish().exits(0);
    assert_eq!(pool.turns(), ["b", "c", "a"]);

    let ran = pool.roll("-o json", &["--before", "exit 7", "--exec", NOTE]).finish().exits(3);
    assert_mentions(ran.summary()["findings"].to_string(), "--before exited with status 7");
    assert_eq!(pool.turns().len(), 3);
    pool.assert_unmarked();
}

#[test]
fn status_says_what_limits_a_roll() {
    let pool = Pool::new(&[]);
    let scene = &pool.scene;
    let limit = |flags: &[&str], said: &str| {
        let running = pool.roll("", &[flags, &["--exec", HANGS]].concat());
        running.await_output(said);
        let dump = pool.folder.path().join("nodes.json");
        // The limit changes as the roll goes on, so the list that shows it is the one to keep.
        let nodes = wait_for("the mark", || {
            let nodes = scene.client.get(&format!("/api/v1/nodes?labelSelector=pool={}", scene.name));
            nodes.to_string().contains(said).then_some(nodes)
        });
        std::fs::write(&dump, nodes.to_string()).unwrap();
        assert_mentions(run(scene, &format!("status -f {}", dump.display())).stdout, said);
    };
    limit(&["--window", "TZ=Europe/Berlin 0 0 29 2 *=1m"], "the next window opens at");
    assert!(pool.turns().is_empty() && pool.cordoned().is_empty());
    ["d", "e", "f"].iter().for_each(|node| scene.add_node(node));
    limit(&["--parallel", "auto"], "the limit has grown to 1 node so far");

    let ran = pool.roll("", &["--window", "0 22 * * *"]).finish().exits(2);
    assert_mentions(ran.stderr, "expected CRON=DURATION");
}

#[test]
fn a_selector_that_matches_no_node_is_nothing_to_do() {
    let pool = Pool::new(&[]);
    assert_mentions(run(&pool.scene, "roll -l due=never").exits(0).stdout, "nothing to do");
    assert_eq!(run(&pool.scene, "roll -l due=never -o json").exits(0).summary()["result"], "done");
    run(&pool.scene, "roll -l due=never --dry-run").exits(0);

    Running::start(pool.command("-l due=never --report none.json", &[])).finish().exits(0);
    let report = std::fs::read_to_string(pool.folder.path().join("none.json")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["nodes"], json!([]));
}

#[test]
fn a_report_sets_what_happened_beside_the_forecast() {
    let pool = Pool::new(&[App::stateful_set("db", 1)]);
    let written = |file: &str| {
        pool.roll(&format!("--downtime brief --soak 1s --report {file}"), &[]).finish().exits(0);
        std::fs::read_to_string(pool.folder.path().join(file)).unwrap()
    };
    let report: Value = serde_json::from_str(&written("roll.json")).unwrap();
    for account in [&report["happened"], &report["forecast"]] {
        assert_eq!(
            (&account["outages"][0]["name"], &account["evictions"]),
            (&json!("db"), &json!(2)),
            "{report:#}"
        );
    }
    assert!(report["nodes"][2]["doneAt"].as_u64() >= Some(3), "{report:#}");
    assert_mentions(written("roll.md"), "| workloads that went down | 1 | 1 |");

    assert_mentions(pool.roll("--report roll.pdf", &[]).finish().exits(2).stderr, ".md, .html or .json");
    assert_mentions(
        pool.roll("--report no/such.html", &[]).finish().exits(1).stderr,
        "cannot write the report to no/such.html: No such file",
    );
    pool.assert_unmarked();
}
