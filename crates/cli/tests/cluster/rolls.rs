//! `decant roll`, from its first node to its last.

use std::time::Duration;

use crate::roll_pool::*;
use crate::support::*;

#[test]
fn each_node_is_emptied_rebooted_and_given_back_with_no_ready_pod_lost() {
    let pool = Pool::new(&[web()]);
    let scene = &pool.scene;
    let observer = scene.observe();
    let exec = format!("echo upgrading; echo 'going \x1b[2Jdown' >&2; {NOTE}; exit 255");
    let running = pool.roll("--reboot -o json", &["--exec", &exec]);

    for (place, node) in NODES.into_iter().enumerate() {
        pool.await_turns(&NODES[..=place]);
        assert_eq!((pool.cordoned(), scene.pods_on(node).len()), (vec![node], 0));
        scene.report_node(node, false, "second");
        running.await_output(&format!("Ready\",\"node\":\"{}", scene.node_name(node)));
        assert_eq!(pool.cordoned(), [node]);
        scene.report_node(node, true, "second");
    }

    let ran = running.finish().exits(0);
    assert_eq!(ran.subjects("rolled"), NODES.map(|node| scene.node_name(node)));
    assert_mentions(&ran.summary()["message"], "Done: 3 of 3 nodes rolled");
    assert_mentions(&ran.stderr, &format!("{0} | upgrading\n{0} | going ", scene.node_name("b")));
    assert!(!ran.stderr.contains('\x1b'));
    assert_eq!(observer.lowest_ready()["web"], 1);
    // After its first move it is on a node that is still to come, and after its second on a finished one.
    assert_eq!(observer.created("web"), 2);
    pool.assert_unmarked();
}

#[test]
fn a_failed_command_stops_the_roll_and_a_mended_one_skips_the_finished_nodes() {
    let pool = Pool::new(&[]);
    let fails_on_b = format!(r#"{NOTE}; case "$DECANT_NODE" in *-b) echo no space left; exit 7; esac"#);
    let ran = pool.roll("", &["--exec", &fails_on_b]).finish().exits(3);
    for part in ["-b | no space left", "command-failed", "status 7", "1 of 3 nodes rolled", "restore --all"] {
        assert_mentions(&ran.stdout, part);
    }
    assert_eq!(pool.cordoned(), ["b"]);

    assert_mentions(pool.roll("", &["--exec", NOTE]).finish().exits(0).stderr, "has rolled 1 node");
    assert_eq!(pool.turns(), ["a", "b", "b", "c"]);
    pool.assert_unmarked();
}

#[test]
fn a_node_that_does_not_come_back_stays_cordoned_through_a_restore_until_it_is_uncordoned() {
    let pool = Pool::new(&[]);
    let ran = pool.roll("--reboot --node-timeout 3s -o json", &["--exec", NOTE]).finish().exits(3);
    assert_mentions(&ran.finding("node-not-back", "blocking")["message"], "waiting for it to reboot");
    assert_eq!((pool.turns(), pool.cordoned()), (vec!["a".to_owned()], vec!["a"]));

    let restored = run(&pool.scene, "restore -l pool=@").exits(0);
    assert_mentions(restored.stdout, &format!("decant uncordon {}", pool.scene.node_name("a")));
    assert_eq!(pool.cordoned(), ["a"]);
    run(&pool.scene, "uncordon @a").exits(0);
    pool.assert_unmarked();
}

#[test]
fn a_reboot_by_hand_does_not_stand_for_a_command_that_could_not_connect() {
    let pool = Pool::new(&[]);
    let exec = format!("{NOTE}; exit 255");
    let ran = pool.roll("--reboot --node-timeout 2s -o json", &["--exec", &exec]).finish().exits(3);
    assert!(!ran.stdout.contains("turns"), "a command may hold secrets");
    pool.scene.report_node("a", true, "second");
    let _running = pool.roll("--reboot", &["--exec", &exec]);
    pool.await_turns(&["a", "a"]);
}

#[test]
fn the_check_is_retried_before_the_first_node_and_after_each() {
    let pool = Pool::new(&[]);
    let check = r#"echo "checking $DECANT_NODE"; test -e healthy"#;
    let running = pool.roll("", &["--exec", &format!("rm healthy; {NOTE}"), "--check", check]);
    running.await_output("is tried again");
    assert_eq!((pool.turns().len(), pool.cordoned().len()), (0, 0));

    for (place, node) in NODES.into_iter().enumerate() {
        pool.touch("healthy");
        pool.await_turns(&NODES[..=place]);
        running.await_output(&format!("{}: --check has started", pool.scene.node_name(node)));
        assert_eq!((pool.turns().len(), pool.cordoned().len()), (place + 1, 0));
    }
    pool.touch("healthy");
    running.finish().exits(0);

    let ran = pool.roll("-o json", &["--check", "./no-such-check"]).finish().exits(3);
    assert_mentions(&ran.finding("command-failed", "blocking")["message"], "127");
    pool.assert_unmarked();
}

#[test]
fn the_next_node_waits_for_a_parked_pod_and_for_the_daemon_sets() {
    let pool = Pool::new(&[]);
    let scene = &pool.scene;
    scene
        .deploy(&[App::stateful_set("db", 1).pod(json!({"nodeSelector": {HOSTNAME: scene.node_name("a")}}))]);
    let labels = json!({"app": "agent"});
    let template = json!({"metadata": {"labels": labels}, "spec": scene.pod_spec(json!({}))});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    scene.create("daemonsets", json!({"metadata": {"name": "agent"}, "spec": spec}));
    scene.await_ready("agent", 3);
    scene.behave("db", Start::Unready);

    let running =
        Running::start(pool.command("@a @b @c --reboot --downtime brief -o json", &["--exec", NOTE]));
    pool.await_turns(&["a"]);
    let agent = await_pod_on(scene, "a", "agent");
    scene.set_ready(&agent, false);
    scene.report_node("a", true, "second");
    let member = await_pod_on(scene, "a", "db");
    running.await_output("{\"kind\":\"StatefulSet\",\"name\":\"db\"");
    scene.set_ready(&member, true);
    allow_time_for(Duration::from_secs(2), || pool.turns().len() > 1);
    assert_eq!(pool.turns(), ["a"]);

    scene.set_ready(&agent, true);
    pool.await_turns(&["a", "b"]);
}

#[test]
fn nodes_go_together_only_within_a_zone_and_after_the_first() {
    let pool = Pool::new(&[]);
    let scene = &pool.scene;
    scene.add_node("d");
    for (node, zone) in [("a", "west"), ("b", "east"), ("c", "east"), ("d", "east")] {
        scene.client.patch(&scene.node_path(node), &json!({"metadata": {"labels": {"zone": zone}}}));
    }
    assert_mentions(
        pool.roll("--by zoen", &[]).finish().exits(1).stderr,
        "none of the nodes has the label zoen",
    );

    let running = pool.roll("--by zone --parallel 75% --reboot", &["--exec", NOTE]);
    pool.await_turns(&["b"]);
    running.await_output("waiting for it to reboot");
    assert!(pool.cordoned() == ["b"] && !is_cordoned(scene, "d"));
    scene.report_node("b", true, "second");
    wait_until("the rest of the zone", || pool.turns().len() == 3);
    assert!(pool.cordoned() == ["c"] && is_cordoned(scene, "d"));
    scene.report_node("c", true, "second");
    running.await_output(&format!("{}: rolled", scene.node_name("c")));
    assert!(!is_cordoned(scene, "a"));
    scene.report_node("d", true, "second");
    wait_until("the next zone", || pool.turns().ends_with(&["a".to_owned()]));
}

#[test]
fn a_roll_that_would_block_halfway_is_refused_before_any_write() {
    let pool = Pool::new(&[]);
    let scene = &pool.scene;
    let on_c = json!({"nodeSelector": {HOSTNAME: scene.node_name("c")}});
    scene.deploy(&[App::stateful_set("db", 1).min_available(1).pod(on_c)]);

    let rehearsal = report(scene, "roll -l pool=@ --dry-run", 3);
    let results: Vec<_> = rehearsal["nodes"].as_array().unwrap().iter().map(|node| &node["result"]).collect();
    assert_eq!(results, ["rolled", "rolled", "blocked"]);
    assert_mentions(
        run(scene, "roll -l pool=@ --dry-run").stdout,
        &format!("would block at {}", scene.node_name("c")),
    );

    let ran = pool.roll("-o json", &["--exec", NOTE]).finish().exits(3);
    assert_mentions(&ran.summary()["message"], "nothing was changed");
    assert_eq!(ran.summary()["findings"][0]["code"], rehearsal["findings"][0]["code"]);
    assert!(pool.turns().is_empty());
    pool.assert_unmarked();
}

#[test]
fn other_nodes_go_on_while_one_waits_for_a_marked_job() {
    let pool = Pool::new(&[]);
    let job =
        add_job(&pool.scene, "backup", "b", json!({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}));
    let running = pool.roll("--parallel 2", &["--exec", NOTE]);
    pool.await_turns(&["a", "c"]);
    assert!(is_running(&pool.scene, &job));
    finish_pod(&pool.scene, &job);
    running.finish().exits(0);
    assert_eq!(pool.turns(), ["a", "c", "b"]);
}

#[test]
fn a_second_run_takes_the_roll_over_and_the_first_stops() {
    let pool = Pool::new(&[]);
    let first = pool.roll("--reboot -o json", &["--exec", NOTE]);
    first.await_output("waiting for it to reboot");
    let _second = pool.roll("--reboot -o json", &["--exec", NOTE]);
    first.finish().exits(3).finding("roll-taken-over", "blocking");
    pool.scene.report_node("a", true, "second");
    pool.await_turns(&["a", "b"]);
}
