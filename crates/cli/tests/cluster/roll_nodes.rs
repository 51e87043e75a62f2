//! Which nodes a roll takes, and what it does when someone else acts on one.

use crate::roll_pool::*;
use crate::support::*;

fn annotate(pool: &Pool, node: &str, annotations: Value) {
    pool.scene.client.patch(&pool.scene.node_path(node), &json!({"metadata": {"annotations": annotations}}));
}

fn register_again(pool: &Pool, node: &str) {
    pool.scene.client.delete(&pool.scene.node_path(node));
    pool.scene.add_node(node);
}

#[test]
fn a_node_that_is_opened_during_its_command_is_closed_again_and_reported() {
    let uncordon: fn(&Pool, &str) = |pool, node| pool.scene.cordon(node, false);
    for open in [uncordon, register_again] {
        let pool = Pool::new(&[]);
        let running = pool.roll("--downtime brief -o json", &["--exec", HANGS]);
        pool.await_turns(&["a"]);
        open(&pool, "a");
        wait_until("the cordon", || pool.cordoned() == ["a"]);
        pool.scene
            .deploy(&[App::stateful_set("late", 1).pod(json!({"nodeName": pool.scene.node_name("a")}))]);
        pool.scene.patch("statefulsets/late", json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}, "template": {"spec": {"nodeName": null}}}}));
        wait_until("the pod that landed to leave", || pool.scene.pods_on("a").is_empty());

        pool.touch("go");
        running.finish().exits(0).finding("node-reopened", "warning");
        assert_eq!(pool.turns(), NODES);
    }
}

#[test]
fn a_node_whose_command_failed_is_not_called_rolled_once_it_has_registered_again() {
    let pool = Pool::new(&[]);
    let running = pool.roll("--reboot -o json", &["--exec", &format!("{HANGS}; exit 1")]);
    pool.await_turns(&["a"]);
    pool.scene.client.delete(&pool.scene.node_path("a"));
    pool.touch("go");
    assert!(running.finish().exits(3).subjects("rolled").is_empty());

    pool.scene.add_node("a");
    pool.roll("", &["--exec", NOTE]).finish().exits(0);
    assert_eq!(pool.turns(), ["a", "a", "b", "c"]);
}

#[test]
fn a_node_that_is_deleted_before_its_turn_is_named_and_not_rolled() {
    let pool = Pool::new(&[]);
    let running = pool.roll("-o json", &["--exec", HANGS]);
    pool.await_turns(&["a"]);
    pool.scene.client.delete(&pool.scene.node_path("b"));
    pool.touch("go");
    let ran = running.finish().exits(0);
    assert_mentions(&ran.finding("node-left-out", "warning")["message"], "it was deleted");
    assert_eq!(ran.subjects("rolled"), ["a", "c"].map(|node| pool.scene.node_name(node)));
}

#[test]
fn nodes_that_someone_else_has_set_aside_are_left_out_unless_they_are_named() {
    let pool = Pool::new(&[]);
    let mut drain = decant(&pool.scene, "drain @a");
    drain.args(["--reason", "bad RAM"]);
    Running::start(drain).finish().exits(0);
    pool.scene.cordon("b", true);
    annotate(&pool, "b", json!({"decant.dev/skip": "true"}));

    let ran = pool.roll("-o wide", &["--exec", NOTE]).finish().exits(0);
    for part in ["node-left-out", "bad RAM", "decant.dev/skip"] {
        assert_mentions(&ran.stdout, part);
    }
    assert_eq!((pool.turns(), pool.cordoned()), (vec!["c".to_owned()], vec!["a", "b"]));

    let ran = Running::start(pool.command("@a -o json", &["--exec", NOTE])).finish().exits(0);
    ran.finding("node-still-cordoned", "warning");
    assert_eq!((pool.turns().len(), pool.cordoned()), (2, vec!["a", "b"]));
}

#[test]
fn a_resume_finds_the_node_whose_label_the_command_has_cleared() {
    let pool = Pool::new(&[]);
    let label = |node, value: Value| {
        let patch = json!({"metadata": {"labels": {"reboot": value}}});
        pool.scene.client.patch(&pool.scene.node_path(node), &patch);
    };
    NODES.into_iter().for_each(|node| label(node, pool.scene.name.clone().into()));
    let roll = || Running::start(pool.command("-l reboot=@ --reboot", &["--exec", NOTE]));
    let killed = roll();
    killed.await_output("waiting for it to come back");
    label("a", Value::Null);
    drop(killed);
    pool.scene.report_node("a", true, "second");

    let _running = roll();
    pool.await_turns(&["a", "b"]);
    assert_eq!(pool.cordoned(), ["b"]);
}

#[test]
fn a_node_whose_drain_fails_is_given_back_and_passed() {
    let pool = Pool::new(&[web()]);
    pool.scene.behave("web", Start::Unready);
    let ran = pool.roll("--ready-timeout 2s -o json", &["--exec", NOTE]).finish().exits(3);
    ran.finding("replacement-not-ready", "blocking");
    assert_eq!((pool.turns(), pool.cordoned().len()), (vec!["b".to_owned(), "c".to_owned()], 0));
    run(&pool.scene, "restore -l pool=@").exits(0);
    pool.assert_unmarked();
}

#[test]
fn no_command_runs_over_a_member_that_tolerates_the_cordon_and_comes_back() {
    let pool = Pool::new(&[]);
    let scene = &pool.scene;
    let on_a =
        json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [scene.node_name("a")]}]});
    let preference = json!([{"weight": 100, "preference": on_a}]);
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preference}});
    scene.deploy(&[App::stateful_set("db", 1)
        .pod(json!({"tolerations": [{"operator": "Exists"}], "affinity": affinity}))]);
    assert_eq!(scene.pods_on("a").len(), 1);

    Running::start(pool.command("@a --downtime brief", &["--exec", NOTE])).finish().exits(3);
    assert!(pool.turns().is_empty());
    run(scene, "drain @a --downtime brief --until replaced").exits(3);
}

#[test]
fn a_node_whose_mark_was_removed_still_has_its_turn() {
    let pool = Pool::new(&[]);
    let exec = format!(r#"{NOTE}; case "$DECANT_NODE" in *-b) test -e go; esac"#);
    pool.roll("", &["--exec", &exec]).finish().exits(3);
    // A roll that does nothing to the machine does not open it either.
    Running::start(pool.command("@b -o json", &[])).finish().finding("node-down", "warning");
    assert_eq!(pool.cordoned(), ["b"]);

    run(&pool.scene, "restore @b @c").exits(0);
    run(&pool.scene, "uncordon @b").exits(0);
    pool.touch("go");
    pool.roll("", &["--exec", &exec]).finish().exits(0);
    assert_eq!(pool.turns(), ["a", "b", "b", "c"]);
}

#[test]
fn a_node_that_someone_drains_during_its_turn_stays_cordoned_even_after_a_resume() {
    for (drain_flags, roll_flags) in [("", ""), ("--reason bad-disk", "--reason patch")] {
        let pool = Pool::new(&[]);
        let roll = || {
            Running::start(pool.command(
                &format!("@a -o json {roll_flags}"),
                &["--exec", &format!("{HANGS}; test -e fixed")],
            ))
        };
        let failing = roll();
        pool.await_turns(&["a"]);
        run(&pool.scene, &format!("drain @a {drain_flags}")).exits(0);
        pool.touch("go");
        failing.finish().exits(3);

        pool.touch("fixed");
        roll().finish().exits(0).finding("node-still-cordoned", "warning");
        assert_eq!(pool.cordoned(), ["a"]);
    }
}
